"""What the state machines of the guarantees share: a simulation in which calls fail, and the controller is killed."""

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from pkg.sandbox.account import AwsFault
from tests.harness.simulation import Crash, Simulation

SWITCH_TIMEOUT = 20
LAGS = st.sampled_from([0, 0, 1, 8])
FAULTS = st.sampled_from(["restart", "restart", "throttled", "lost answer"])
# Each stands for the operations that have it in their names.
READS = st.sampled_from(
    ["", "Certificate", "Listeners", "Rules", "Health", "Attributes", "SecurityGroups", "Tags", "End"]
)
SETTINGS = settings(
    stateful_step_count=25,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
    report_multiple_bugs=False,
    phases=[Phase.generate, Phase.shrink],
)


class Bench(RuleBasedStateMachine):
    """A subclass has `check_write`, which adds to `violations`."""

    steps = 0

    def __init__(self, world=None, **settings):
        super().__init__()
        self.world = world or Simulation(**{"switch_timeout": SWITCH_TIMEOUT} | settings)
        self.world.sandbox.before_call.append(self._before_call)
        self.world.sandbox.after_call.append(self._after_call)
        self.faults = []  # each is what happens to one of the next writes
        self.outages = {}  # by whether it is of writes, and a part of the operations' names: when it ends
        self.violations = []

    def plan_fault(self, after, fault):
        self.faults = [None] * after + [fault]

    def fail_reads(self, operations, seconds):
        self.outages[False, operations] = self.world.clock.monotonic() + seconds

    def fail_writes(self, operations, seconds):
        self.outages[True, operations] = self.world.clock.monotonic() + seconds

    @invariant()
    def count_step(self):
        Bench.steps += 1

    def teardown(self):
        self.world.pipeline.stop()

    def run(self, seconds):
        self.world.run(seconds)
        assert not self.violations, self.violations[0]

    def simulations(self):
        return [self.world]

    def resync(self, number):
        """Gives one object of each cluster a new `lbc/resync`. Whatever is under way must go on as before."""
        for cluster in (simulation.cluster for simulation in self.simulations()):
            ours = [(cache.kind, obj) for cache in cluster.caches for obj in cache.all() if obj.metadata.finalizers]
            if ours:
                kind, obj = ours[number % len(ours)]
                annotations = {"lbc/resync": obj.metadata.resource_version}
                cluster.patch(kind, obj.object_name, {"metadata": {"annotations": annotations}})

    def is_going(self, kind, name):
        return "deletionTimestamp" in (self.world.cluster.stored(kind, name) or {"metadata": {}})["metadata"]

    def check_that_a_restart_writes_nothing(self):
        count = len(self.world.writes())
        self.world.restart()
        self.run(1)
        assert self.world.writes()[count:] == []

    def _before_call(self, call):
        for (of_writes, operations), until in self.outages.items():
            if call.at < until and call.is_write == of_writes and operations in call.operation:
                raise AwsFault("ServiceUnavailable", "refused by the test")
        if call.is_write and self.faults[:1] == ["throttled"]:
            self.faults.pop(0)
            raise AwsFault("Throttling")

    def _after_call(self, call):
        if not call.is_write:
            return
        self.check_write(call)
        fault = self.faults.pop(0) if self.faults and self.faults[0] != "throttled" else None
        if fault == "restart":
            raise Crash
        if fault == "lost answer":
            raise AwsFault("InternalFailure")


class Machine(Bench):
    """One in which troubles and waits are steps of their own."""

    @rule(after=st.integers(0, 6), fault=FAULTS)
    def plan_fault(self, after, fault):
        super().plan_fault(after, fault)

    @rule(seconds=st.sampled_from([0, 1, 5]))
    def wait(self, seconds):
        if seconds:
            self.resync(seconds)
        self.run(seconds)
