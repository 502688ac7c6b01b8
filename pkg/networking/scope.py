"""What a controller under --watch-namespace can be sure of. Other namespaces may have controllers of their own."""

from pkg.aws.inventory import Inventory
from pkg.aws.live import LiveStack
from pkg.model.settings import Settings
from pkg.model.stack import LoadBalancer, TargetGroup
from pkg.networking.backend_group import BackendGroup


class Scope:
    def __init__(self, inventory: Inventory, backend_group: BackendGroup, settings: Settings) -> None:
        self._inventory = inventory
        self._backend_group = backend_group
        self._namespace = settings.watch_namespace

    def sees(self, live: LiveStack) -> bool:
        """Returns whether all of the stack is in the watched namespace.

        An Ingress group has no namespace, but the ids of its target groups have.
        """
        names = [live.id.name] if "/" in live.id.name else [group.id for group in live.of(TargetGroup)]
        return not self._namespace or all(name.startswith(f"{self._namespace}/") for name in names if "/" in name)

    def sees_all_users_of(self, source: str) -> bool:
        """Returns whether we see every binding that may need a node rule for this source."""
        if not self._namespace:
            return True
        stacks = self._inventory.stacks()
        if source == self._backend_group.id():
            return all(self.sees(live) for live in stacks if live.of(LoadBalancer))
        return any(source in live and self.sees(live) for live in stacks)
