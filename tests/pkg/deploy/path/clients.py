"""Traffic and Guards along the whole path: the clients of each site, and whether a step has lost one."""

from tests.harness.journeys import Accelerator, Address, Lost, targets_reached
from tests.pkg.deploy.path.sites import CLIENT, STRANGER

KEEP_OLD_RULES = 20


class Clients:
    """A client that has been served must stay so, while every version of its site since the last rest has its port."""

    def __init__(self, world):
        self._world = world
        self.versions = {}  # by a site's name, oldest first
        self.backends = {}  # by a target's address
        self.accelerated = None  # a site's name
        self.consumers = {}  # by a site's name
        self._accelerator = Accelerator()
        self._shown_at = {}  # by a site's name, a label and an address: when it was last shown
        self._served = set()

    def forget(self):
        """Call it when the test itself has broken something."""
        self._served.clear()

    def check(self):
        """Returns what has gone wrong since the last call."""
        faults, served = [], set()
        with self._world.sandbox.locked() as account:
            self._accelerator.look(account)
            for versions, label, entrance, port in self._promises(account.now):
                client = f"{versions[-1].name} by its {label} on port {port}"
                if not (loss := self._loss(account, versions, entrance, port, CLIENT)):
                    served.add(client)
                elif client in self._served:
                    faults.append(f"a client no longer reaches {client}: {loss}")
                is_guarded = all(version.shuts_out_strangers for version in versions)
                if is_guarded and not self._loss(account, versions, entrance, port, STRANGER):
                    faults.append(f"a stranger reaches {client}")
        self._served = served
        return faults

    def _promises(self, now):
        for versions in self.versions.values():
            for label, entrance in self._entrances(versions, now).items():
                for port in set.intersection(*(version.ports for version in versions)):
                    yield versions, label, entrance, port

    def check_rest(self, site):
        """For a site that is applied. Each of its entrances serves those whom it asks for."""
        with self._world.sandbox.locked() as account:
            entrances = self._entrances([site], account.now)
            assert "address" in entrances and ("frontend" in entrances) == site.frontend
            for label, entrance in entrances.items():
                for port in site.ports:
                    loss = self._loss(account, [site], entrance, port, CLIENT)
                    assert not loss, f"{site.name} is applied, and not served by its {label} on port {port}: {loss}"

    def admits_strangers(self, site):
        with self._world.sandbox.locked() as account:
            address = self._entrances([site], account.now)["address"]
            return not self._loss(account, [site], address, min(site.ports), STRANGER)

    def _entrances(self, versions, now):
        site, entrances = versions[-1], {}
        # The address of one that is handed over ends in time, whatever its next controller does.
        if all(version.state != "handed over" for version in versions):
            labels = ["address", "frontend"] if all(version.frontend for version in versions) else ["address"]
            shown = site.addresses(self._world.cluster.stored(site.kind, site.name))
            for label, name in zip(labels, shown, strict=False):
                entrances[label] = Address(name)
                self._shown_at[site.name, label, name] = now
            for (owner, label, name), last in self._shown_at.items():
                if owner == site.name and label in labels and now < last + KEEP_OLD_RULES - 2:
                    entrances[f"{label} {name}"] = Address(name)
        if self.accelerated == site.name:
            entrances["accelerator"] = self._accelerator
        if site.name in self.consumers and all(version.published for version in versions):
            entrances["consumer"] = self.consumers[site.name]
        return entrances

    def _loss(self, account, versions, entrance, port, source):
        """Says why the request reaches none of the site's backends, if it does not."""
        try:
            targets = targets_reached(account, entrance, versions[-1].host, port, source)
        except Lost as lost:
            return str(lost)
        reached = {self.backends[target] for target in targets if target in self.backends}
        return "" if reached <= {version.backend for version in versions} else f"it reaches {reached}"
