import pytest

from pkg.backend.conclude import FIRST_DEBOUNCE, KEEP_POLL, LONGEST_DEBOUNCE, PassContext, conclude, conclude_failure
from pkg.backend.memory import BindingMemory
from pkg.backend.observed import Wanted
from pkg.backend.old_targets import KeepClock
from pkg.backend.outcome import Failure, Outcome, Write
from pkg.backend.plan import TargetPlan
from pkg.backend.resolver import BackendMissing, Resolution
from pkg.k8s.meta import Condition, seconds_of
from pkg.k8s.pods import GATE_PREFIX
from pkg.model.problems import ConfigError, Undetermined
from pkg.model.settings import Settings
from tests.pkg.backend.values import binding, error, letters, placed, pod, target, targets, wanting

NOW = 1000.0
WALL_TIME = seconds_of("2001-01-01T00:01:00Z")
NO_SERVICE = Wanted(binding(), Resolution(), BackendMissing("there is no Service", "Create it"))
REGISTERED_A = [Write("register", [target("a")], at=NOW)]
KEEPS_OLD = TargetPlan(kept_old_targets=targets("o"))
REJECTED_A = {target("a"): error("InvalidTarget")}
OPEN = (Condition(type=GATE_PREFIX + "web", status="True"),)


def context(of=None, memory=None, gated=(), has_served=True):
    return PassContext(
        of or binding(), memory or BindingMemory(), gated, Settings("test"), 0.25, NOW, WALL_TIME, has_served
    )


def concluded(wanted=None, plan=None, *, memory=None, gated=(), registered="a", **outcome):
    wanted = wanted or wanting("a")
    outcome = Outcome(registered=None if registered is None else placed(registered), **outcome)
    return conclude(context(wanted.binding, memory, gated), wanted, plan or TargetPlan(), outcome)


@pytest.mark.parametrize(
    ("facts", "reason", "is_retried"),
    [
        ({}, "SuccessfullyReconciled", False),
        ({"wanted": NO_SERVICE}, "BackendNotFound", False),
        ({"wanted": NO_SERVICE, "failures": [Failure(error("Throttling"))]}, "BackendNotFound", True),
        ({"wanted": wanting("a", without_server_id={target("a"): pod("a")})}, "FailedReconcile", False),
        ({"failures": [Failure(error("Throttling"))]}, "FailedReconcile", True),
        ({"failures": [Failure(error("AccessDenied"), of_node_rules=True)]}, "FailedNetworkReconcile", True),
        ({"rejected": REJECTED_A}, "TargetRejected", True),
        ({"aborted_by": error("Throttling"), "registered": None}, "FailedReconcile", True),
        ({"plan": TargetPlan(left_out=[target("b")])}, "FailedReconcile", False),
        ({"plan": TargetPlan(left_out=[target("b")], kept_old_targets=targets("o"))}, "SuccessfullyReconciled", False),
        ({"plan": TargetPlan(keep_timed_out=True)}, "SuccessfullyReconciled", False),
    ],
)
def test_the_first_fault_is_the_reason_of_ready(facts, reason, is_retried):
    verdict = concluded(**facts)
    assert verdict.ready[:2] == (reason == "SuccessfullyReconciled", reason)
    assert verdict.failed is is_retried


@pytest.mark.parametrize(
    ("facts", "reasons"),
    [
        ({"writes": REGISTERED_A}, []),
        ({"plan": TargetPlan(keep_timed_out=True)}, ["HoldTimedOut"]),
        ({"wanted": Wanted(binding(), Resolution(without_pod=targets("x")))}, ["CheckSetting"]),
    ],
)
def test_warnings(facts, reasons):
    assert [reason for reason, _ in concluded(**facts).warnings] == reasons


def test_a_potentially_ready_endpoint_brings_the_binding_back_ever_later_until_its_pod_is_known():
    memory, delays = None, []
    for potentially_ready in [True] * 9 + [False, True]:
        verdict = concluded(wanting("a", potentially_ready=potentially_ready), memory=memory)
        memory = verdict.memory
        delays.append(verdict.requeue_after)
    assert delays == [0.25, 0.5, 1, 2, 4, 8, 16, 20, 20, None, 0.25]


@pytest.mark.parametrize(
    ("facts", "seconds"),
    [
        ({}, None),
        ({"reread_in": 5, "node_rule_expires_in": 300}, 5),
        ({"node_rule_expires_in": 300}, 300),
        ({"plan": KEEPS_OLD, "reread_in": 5}, KEEP_POLL),
        ({"plan": KEEPS_OLD, "attempted": False, "registered": None}, None),
    ],
)
def test_when_to_come_back(facts, seconds):
    assert concluded(**facts).requeue_after == seconds


@pytest.mark.parametrize(
    ("writes", "seconds_since_last", "last_debounce", "debounce"),
    [
        ([], 0.5, 0.2, 0),
        (REGISTERED_A, 1, 0.4, FIRST_DEBOUNCE),
        (REGISTERED_A, 0.5, 0.1, 0.2),
        (REGISTERED_A, 0.5, 0.4, LONGEST_DEBOUNCE),
    ],
)
def test_the_pause_after_a_write_grows_within_a_burst(writes, seconds_since_last, last_debounce, debounce):
    memory = BindingMemory(last_write_at=NOW - seconds_since_last, debounce=last_debounce)
    verdict = concluded(memory=memory, writes=writes)
    assert (verdict.debounce, verdict.memory.last_write_at == NOW) == (debounce, bool(writes))


@pytest.mark.parametrize(
    ("plan", "clock"),
    [
        (KEEPS_OLD, KeepClock(NOW, NOW)),
        (TargetPlan(kept_old_targets=targets("o"), keep_clock=KeepClock(1, 2)), KeepClock(1, 2)),
        (TargetPlan(), None),
    ],
)
def test_the_clock_runs_while_old_targets_are_kept(plan, clock):
    assert concluded(plan=plan, memory=BindingMemory(keep_clock=KeepClock(1, 1))).memory.keep_clock == clock


@pytest.mark.parametrize(
    ("facts", "in_sync"),
    [({}, True), ({"plan": KEEPS_OLD}, False), ({"rejected": REJECTED_A}, False), ({"aborted_by": error("X")}, False)],
)
def test_a_group_is_in_sync_only_after_a_pass_that_left_nothing_undone(facts, in_sync):
    assert concluded(**facts).memory.in_sync_with == (targets("a") if in_sync else None)


@pytest.mark.parametrize(
    ("gated", "facts", "state"),
    [
        (pod("a"), {}, "polled"),
        (pod("a"), {"failures": [Failure(error("Throttling"))]}, "polled"),
        (pod("a", gate_conditions=OPEN), {"wanted": wanting([pod("a", gate_conditions=OPEN)])}, None),
        (pod("a"), {"registered": ""}, None),
        (pod("a"), {"registered": "", "rejected": REJECTED_A}, "RegistrationFailed"),
        (pod("a"), {"aborted_by": error("Throttling")}, "RegistrationFailed"),
        (pod("a"), {"wanted": NO_SERVICE}, "RegistrationFailed"),
        (pod("a"), {"attempted": False, "registered": None}, None),
        (pod("b"), {}, "NoEndpoint"),
        (pod("b"), {"rejected": REJECTED_A}, "NoEndpoint"),
        (pod("b", app="other"), {}, "NotSelected"),
        (pod("b", containers_ready=False), {}, None),
    ],
)
def test_why_a_gate_stays_shut(gated, facts, state):
    verdict = concluded(gated=[gated], **facts)
    states = [gate.reason for _, gate in verdict.gates if not gate.is_open]
    states += ["polled"] * (gated.name in letters(verdict.awaiting_health or ()))
    assert states == ([state] if state else [])


@pytest.mark.parametrize(
    ("metadata", "code", "reason", "has_drifted"),
    [
        ({}, "TargetGroupNotFound", "FailedReconcile", False),
        ({"labels": {"ingress.k8s.aws/stack": "shop"}}, "TargetGroupNotFound", "FailedReconcile", True),
        ({"labels": {"ingress.k8s.aws/stack": "shop"}}, "Throttling", "FailedReconcile", False),
        ({"deletion_timestamp": "2000-01-01T00:00:00Z"}, "Throttling", "FailedCleanup", False),
    ],
)
def test_a_pass_that_ends_with_no_plan(metadata, code, reason, has_drifted):
    memory = BindingMemory(keep_clock=KeepClock(1, 1), rejected=REJECTED_A)
    verdict = conclude_failure(context(binding(**metadata), memory), None, error(code))
    assert (verdict.ready[1], verdict.failed, verdict.stack_has_drifted) == (reason, True, has_drifted)
    assert verdict.memory == memory and verdict.awaiting_health is None


@pytest.mark.parametrize(
    ("bound_in", "is_repair", "seconds"), [(2000, False, [3]), (2002, False, []), (2000, True, [])]
)
def test_only_a_pod_that_waited_for_us_is_measured(bound_in, is_repair, seconds):
    ready = "2001-01-01T00:00:00Z"
    wanted = wanting([pod("a", ready_since=ready)], by=binding(creation_timestamp=f"{bound_in}-01-01T00:00:00Z"))
    writes = [Write("register", [target("a")], at=seconds_of(ready) + 3)]
    assert concluded(wanted, TargetPlan(repairs_drift=is_repair), writes=writes).seconds_to_register == seconds


@pytest.mark.parametrize(
    ("failure", "has_served", "ready_for", "reason", "requeue_after"),
    [
        (error("TargetGroupNotFound"), False, 30, "NeverHealthy", None),
        (error("TargetGroupNotFound"), False, 20, "RegistrationFailed", 10),
        (error("TargetGroupNotFound"), True, 30, "RegistrationFailed", None),
        (ConfigError("a rival has it", "Delete one"), False, 30, "NeverHealthy", None),
        (Undetermined("it cannot be read", "Correct it"), False, 30, "RegistrationFailed", None),
        (error("Throttling"), False, 30, "RegistrationFailed", None),
    ],
)
def test_a_binding_that_has_never_worked_stalls_no_pod(failure, has_served, ready_for, reason, requeue_after):
    gated = pod("a", ready_since=f"2001-01-01T00:00:{60 - ready_for}Z")
    verdict = conclude_failure(context(gated=[gated], has_served=has_served), None, failure)
    assert [(state.is_open, state.reason) for _, state in verdict.gates] == [(reason == "NeverHealthy", reason)]
    assert verdict.requeue_after == requeue_after
