"""The table in the header of `lag`. The account is surveyed at LOADED, and has nothing in it."""

import pytest

from pkg.aws.inventory import Inventory
from pkg.aws.recent import LONGEST_LAG
from pkg.deploy.failures import Failures
from pkg.deploy.kind import ResourceKind, StackType
from pkg.deploy.observe import lag
from pkg.deploy.observe.lag import Handover, Trigger
from pkg.model.settings import Settings
from tests.harness.simulation import ManualClock
from tests.pkg.deploy.values import STACK, A, aws_error, change, failures_after, observed

LOADED = ManualClock().monotonic()
SETTLED = LOADED + LONGEST_LAG
NOT_FOUND, DENIAL = aws_error("TargetGroupNotFound"), aws_error("AccessDenied")
BALANCER = observed({}).live.balancer()


class ListeningKind(ResourceKind):
    def __init__(self):
        self.heard = []

    def survey(self, aws, vpc_id):
        self.heard.append("survey")
        return ()

    def doubt_reads(self):
        self.heard.append("doubt")

    def await_unseen_write(self):
        self.heard.append("unseen write")


class Scene:
    def __init__(self):
        self.clock, self.kind = ManualClock(), ListeningKind()
        self.inventory = Inventory(None, Settings("demo", "vpc-1"), self.clock, [self.kind])
        self.live = self.inventory.peek(STACK)
        self.kind.heard.clear()

    def start_pass(self, *, seconds=0, handover=None, failures=None, is_guest=False, **trigger):
        self.clock.skip(seconds)
        stack_type = StackType([self.kind], self.inventory, is_guest)
        trigger = Trigger(handover or Handover(), **trigger)
        lag.at_start_of_pass(self.live, stack_type, trigger, failures or Failures(), self.clock.monotonic())


@pytest.fixture
def scene():
    return Scene()


def failed(code, **options):
    return failures_after(change(A, **options), aws_error(code), now=LOADED)


@pytest.mark.parametrize(
    ("given", "is_read"),
    [
        pytest.param({}, False, id="an ordinary pass"),
        pytest.param({"audit": True}, True, id="the audit"),
        pytest.param({"drifted": True}, True, id="drift"),
        pytest.param({"is_guest": True}, True, id="somebody else's load balancer"),
        pytest.param({"failures": failed("PriorityInUse"), "seconds": 1}, True, id="a retry is due"),
        pytest.param({"failures": failed("PriorityInUse")}, False, id="it is not due"),
        pytest.param({"failures": failed("Throttling"), "seconds": 1}, False, id="throttling"),
        pytest.param({"failures": failed("ValidationError"), "seconds": 60}, False, id="a refusal"),
        pytest.param({"failures": failed("ResourceInUse", cleanup=True), "seconds": 1}, False, id="a cleanup"),
    ],
)
def test_when_a_pass_starts_with_a_read(scene, given, is_read):
    scene.start_pass(**given)
    assert scene.live.stale == is_read


@pytest.mark.parametrize(
    ("seconds", "had_earlier_leader", "heard"),
    [
        (LONGEST_LAG - 1, True, []),
        (LONGEST_LAG, False, ["unseen write"]),
        (LONGEST_LAG, True, ["unseen write", "survey"]),
    ],
)
def test_a_lost_answer_is_looked_for_once_it_would_show(scene, seconds, had_earlier_leader, heard):
    scene.live.doubt()
    handover = Handover(had_earlier_leader=had_earlier_leader)
    scene.start_pass(seconds=seconds, handover=handover)
    assert (scene.live.stale, scene.kind.heard) == (bool(heard), heard)
    assert handover.had_earlier_leader == (not heard)


@pytest.mark.parametrize(("seconds", "reread_at"), [(LONGEST_LAG - 1, SETTLED), (LONGEST_LAG, None)])
def test_an_interrupted_change_is_read_again_after_the_lag(scene, seconds, reread_at):
    handover = Handover(was_interrupted=True)
    scene.start_pass(seconds=seconds, handover=handover)
    assert (scene.live.reread_at, handover.was_interrupted) == (reread_at, False)


@pytest.mark.parametrize(
    ("had_earlier_leader", "has_balancer", "now", "is_in_doubt"),
    [
        pytest.param(False, False, LOADED, False, id="we are its first leader"),
        pytest.param(True, True, SETTLED - 1, True, id="just after the survey"),
        pytest.param(True, True, SETTLED, False, id="later"),
        pytest.param(True, False, SETTLED + 600, True, id="a teardown, however late"),
    ],
)
def test_before_letting_go(scene, had_earlier_leader, has_balancer, now, is_in_doubt):
    if has_balancer:
        scene.live.put(BALANCER)
    lag.before_letting_go(scene.live, StackType([], scene.inventory), Handover(had_earlier_leader), now)
    assert scene.live.incomplete == is_in_doubt


@pytest.mark.parametrize("is_fresh", [False, True])
def test_an_unexplained_failure_costs_at_most_one_read_in_a_pass(scene, is_fresh):
    lag.after_unexplained_failure(scene.live, [scene.kind], is_fresh=is_fresh)
    assert (scene.live.stale, scene.kind.heard) == (not is_fresh, ["doubt"])


@pytest.mark.parametrize(
    ("error", "is_ours", "age", "is_read"),
    [
        pytest.param(NOT_FOUND, True, 600, True, id="it has gone"),
        pytest.param(NOT_FOUND, True, 1, False, id="it is too new to show"),
        pytest.param(NOT_FOUND, False, 600, False, id="a user's ARN"),
        pytest.param(DENIAL, True, 600, False, id="another error"),
    ],
)
def test_after_a_failed_read_of_health(scene, error, is_ours, age, is_read):
    (group,) = observed({"/": (A, "web")}).live.target_groups
    if is_ours:
        scene.live.put(group)
    scene.clock.skip(age)
    lag.after_failed_health_read(scene.live, group.arn, error)
    assert scene.live.stale == is_read


@pytest.mark.parametrize(
    ("error", "is_fresh", "is_read"), [(NOT_FOUND, False, True), (NOT_FOUND, True, False), (DENIAL, False, False)]
)
def test_after_a_failed_read_of_a_detail(scene, error, is_fresh, is_read):
    lag.after_failed_detail_read(scene.live, error, is_fresh=is_fresh)
    assert scene.live.stale == is_read
