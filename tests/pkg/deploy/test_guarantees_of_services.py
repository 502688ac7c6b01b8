"""The three guarantees for Services that share NLBs, move between them and are published, and for accelerators."""

from dataclasses import dataclass, replace

from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule, run_state_machine_as_test

from pkg.model.evaluation import Request
from tests.harness import manifests, requests
from tests.pkg.deploy.machine import LAGS, SETTINGS, SWITCH_TIMEOUT, Machine

NAMES = ("red", "green", "blue")
PORTS = (7001, 7002, 7003, 7004)
SOURCES = {"10.0.0.0/8": "10.1.0.1", "172.16.0.0/12": "172.16.0.1"}
PUBLISHED = "published"  # the group that has an endpoint service


@dataclass(frozen=True)
class Member:
    name: str
    group: str = "edge"
    ports: frozenset = frozenset()
    source: str = "10.0.0.0/8"
    broken: bool = False
    paused: bool = False

    def manifest(self):
        annotations = {"lbc/paused": self.paused, "lbc/endpoint-service": self.group == PUBLISHED}
        annotations |= {"lbc/group": self.group} if self.group else {}
        annotations |= {"healthcheck-interval": "soon"} if self.broken else {}
        ports = [{"name": f"p{port}", "port": port} for port in sorted(self.ports)]
        return manifests.nlb(self.name, annotations=annotations, ports=ports, loadBalancerSourceRanges=[self.source])


EDITS = st.fixed_dictionaries(
    {},
    optional={
        "group": st.sampled_from(["edge", "edge", "", PUBLISHED]),
        "ports": st.frozensets(st.sampled_from(PORTS), min_size=1, max_size=2),
        "source": st.sampled_from(list(SOURCES)),
        "broken": st.sampled_from([False, False, True]),
        "paused": st.sampled_from([False, False, True]),
    },
)


@st.composite
def accelerator_listeners(draw):
    """No two share a port, or the endpoint port of an override."""
    ports = draw(st.permutations([81, 82, 83, 84, 85, 86]))
    listeners = []
    for _ in range(draw(st.integers(1, 2))):
        own = [ports.pop() for _ in range(draw(st.integers(1, 2)))]
        endpoints = [f"Service/{name}" for name in draw(st.lists(st.sampled_from(NAMES), max_size=2, unique=True))]
        listeners.append((sorted(own), endpoints, [(own[0], ports.pop())] if draw(st.booleans()) else []))
    return listeners


class Guarantees(Machine):
    def __init__(self):
        super().__init__(feature_gates={"GlobalAcceleratorController": True})
        self.world.sandbox.seconds_to_deploy = 2
        self.members = {}
        self.versions = {name: set() for name in NAMES}  # what each has been since AWS last had all of it
        self.listeners = None  # of the accelerator
        self.served = set()  # just before the present write

    @initialize(lag=LAGS)
    def deploy(self, lag):
        self.world.lag = lag
        self.edit("red", {}, 0)
        self.edit("green", {}, 15)

    @rule(name=st.sampled_from(NAMES), edit=EDITS, seconds=st.sampled_from([0, 1, 4, 30]))
    def edit(self, name, edit, seconds):
        if not self.is_going("Service", name):
            first = Member(name, ports=frozenset([PORTS[NAMES.index(name)]]))
            self.members[name] = member = replace(self.members.get(name, first), **edit)
            self.versions[name].add(member)
            self.world.add_backend(name, service=member.manifest())
            self.run(seconds)

    @rule(name=st.sampled_from(NAMES))
    def delete(self, name):
        if name in self.members:
            self.world.add_backend(name, service=replace(self.members.pop(name), paused=False).manifest())
            self.world.cluster.remove("Service", name)

    @rule(listeners=st.none() | accelerator_listeners(), seconds=st.sampled_from([0, 1, 10]))
    def accelerate(self, listeners, seconds):
        if self.is_going("GlobalAccelerator", "fast"):
            return
        self.listeners = listeners
        if listeners:
            self.world.cluster.apply(manifests.accelerator(*listeners))
        else:
            self.world.cluster.remove("GlobalAccelerator", "fast")
        self.run(seconds)

    @rule()
    def settle(self):
        self.faults = []
        self.run(SWITCH_TIMEOUT * 3 + 30)
        answers = self._answers()
        for name, member in self.members.items():
            if member.broken or member.paused or self._has_rival(member):
                continue
            assert self.world.cluster.status(name, "Service").get("reason") == "Applied", name
            asked = {(name, port, member.source) for port in member.ports}
            assert {answer for answer in answers if answer[0] == name} == asked
            self.versions[name] = {member}
        for name in set(NAMES) - self.members.keys():
            assert not self.world.cluster.stored("Service", name), f"{name} still has its finalizer"
            self.versions[name] = set()
        self._check_accelerator()
        self.check_that_a_restart_writes_nothing()

    @rule()
    def delete_everything(self):
        for name in NAMES:
            self.delete(name)
        self.accelerate(None, 0)
        self.run(90)
        assert self.world.leftovers() == []
        assert not [name for name in NAMES if self.world.cluster.stored("Service", name)]

    def _has_rival(self, member):
        others = (other for name, versions in self.versions.items() if name != member.name for other in versions)
        return member.group and any(
            other.group == member.group and other.ports & member.ports and other.name in self.members
            for other in others
        )

    def _answers(self):
        """Each Service, port and source range for which a client reaches that Service at the address that it shows."""
        answers = set()
        with self.world.sandbox.locked() as account:
            for balancer in account.load_balancers.values():
                for port, source in ((port, source) for port in balancer.listeners for source in SOURCES):
                    request = Request("", source=SOURCES[source], scheme="tcp", port=port)
                    if requests.is_served(account, balancer, request):
                        name = requests.answer(account, balancer, request)[1][0][0].split("/")[1].partition(":")[0]
                        if not self._may_reach(name, port, source):
                            self.violations.append(f"{source} reaches {name} on port {port}")
                        if balancer.description["DNSName"] in str(self.world.cluster.stored("Service", name)):
                            answers.add((name, port, source))
        return answers

    def _may_reach(self, name, port, source):
        """During a change, one version's port may be open to another version's source."""
        versions = self.versions[name]
        has_port = any(port in version.ports for version in versions)
        return has_port and any(source == version.source for version in versions)

    def _before_call(self, call):
        # A target turns healthy, and a Service shows its address, with no write to AWS.
        if call.is_write:
            self.served = self._answers()
        super()._before_call(call)

    def check_write(self, call):
        served = self._answers()
        for name, port, source in self.served - served:
            versions = self.versions[name] if name in self.members else ()
            if versions and all(port in version.ports and source == version.source for version in versions):
                self.violations.append(f"after {call}, {source} no longer reaches {name} on port {port}")

    def _check_accelerator(self):
        call = self.world.sandbox.call
        accelerators = call("globalaccelerator", "ListAccelerators")["Accelerators"]
        assert len(accelerators) == bool(self.listeners)
        for accelerator in accelerators:
            arn = accelerator["AcceleratorArn"]
            listeners = call("globalaccelerator", "ListListeners", AcceleratorArn=arn)["Listeners"]
            ports = [sorted(span["FromPort"] for span in listener["PortRanges"]) for listener in listeners]
            assert sorted(ports) == sorted(listener[0] for listener in self.listeners)
            assert self.world.cluster.stored("GlobalAccelerator", "fast")["status"]["conditions"][0]["status"] == "True"


def test_the_guarantees_hold_after_every_write(number=1):
    run_state_machine_as_test(seed(number)(Guarantees), settings=settings(SETTINGS, max_examples=30))
