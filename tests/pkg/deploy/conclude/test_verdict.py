"""At the end of a pass over the members A and B. Failures happen at the time 1000."""

from dataclasses import replace

import pytest

from pkg.building.context import Standing
from pkg.deploy.change import Verb
from pkg.deploy.conclude.verdict import Status, conclude
from pkg.deploy.execute.outcomes import Outcomes
from pkg.deploy.failures import Failures
from pkg.deploy.history import History, Hold, Progress
from pkg.deploy.observe.observed import Aftermath
from pkg.deploy.plan.decision import Decision
from pkg.k8s.api import ApiError
from pkg.model.owner import UNKNOWN_OWNER
from pkg.model.problems import Problem
from pkg.model.stack import Stack
from tests.pkg.deploy.values import OURS, STACK, A, B, aws_error, build, change, failures_after, paths

START = 1000
REFUSAL, DENIAL, THROTTLING = aws_error("ValidationError"), aws_error("AccessDenied"), aws_error("Throttling")
IN_USE = aws_error("ResourceInUse", "DeleteTargetGroup")
BOTH = build(paths(1, 1))
B_LEAVES = build(paths(1), {B: Standing.LEAVING})
ALL_LEAVE = build({}, {B: Standing.LEAVING}, stack=Stack(STACK))
CLEANUP = change(B, verb=Verb.DELETE, cleanup=True)
HOLD = Hold([change(A)], "it would create rule x")


def verdict_of(built=BOTH, *, failed=None, history=OURS, outcomes=None, aftermath=None, seconds=0, **of_decision):
    """`failed` is a change and its error."""
    outcomes = outcomes or Outcomes()
    if failed:
        history = replace(history, failures=failures_after(*failed, now=START))
        outcomes = replace(outcomes, failed=dict([failed]))
    decision = Decision(built, history, live=Stack(STACK), **of_decision)
    return conclude(decision, outcomes, history, Aftermath(Stack(STACK), START + seconds, **aftermath or {}))


def waiting(awaited, **more):
    return {"outcomes": Outcomes(waiting={awaited: "AWS"}, **more)}


def refs(objects):
    return [obj.ref for obj in objects]


@pytest.mark.parametrize(
    ("given", "of_a", "of_b", "addressed"),
    [
        pytest.param({}, "Applied", "Applied", [A, B], id="at rest"),
        pytest.param({"delayed": {B: "health"}}, "Applied", "Switching", [A, B], id="a delayed switch"),
        pytest.param({"not_arrived": {B: "a target"}}, "Applied", "Switching", [A], id="not arrived"),
        pytest.param(waiting(change(B)), "Applied", "Switching", [A], id="a creation waits"),
        pytest.param(waiting(change(B, verb=Verb.UPDATE)), "Applied", "Switching", [A, B], id="an update waits"),
        pytest.param(waiting(change(B, optional=True)), "Applied", "Switching", [A, B], id="an option waits"),
        pytest.param(waiting(CLEANUP), "Applied", "Applied", [A, B], id="a cleanup waits"),
        pytest.param({"failed": (change(B), REFUSAL)}, "Applied", "Invalid", [A], id="refused"),
        pytest.param({"failed": (change(B), DENIAL)}, "Applied", "Failed", [A], id="denied"),
        pytest.param({"failed": (change(B, optional=True), DENIAL)}, "Applied", "Failed", [A, B], id="an option fails"),
        pytest.param({"failed": (CLEANUP, DENIAL)}, "Applied", "Applied", [A, B], id="a cleanup fails"),
        pytest.param({"failed": (change(), DENIAL)}, "Failed", "Failed", [A, B], id="no known owner"),
    ],
)
def test_each_members_status_and_address(given, of_a, of_b, addressed):
    verdict = verdict_of(**given)
    assert {owner: status.reason for owner, status in verdict.statuses.items()} == {A: of_a, B: of_b}
    assert refs(verdict.addressed) == addressed
    assert verdict.is_applied == (not given)
    assert verdict.settled == (None if given else BOTH.stack)


def test_a_member_that_is_blocked_by_anothers_failure_waits_and_is_not_blamed():
    cause = change(B)
    verdict = verdict_of(failed=(cause, REFUSAL), outcomes=Outcomes(blocked={change(A): cause}))
    assert verdict.statuses[A] == Status("Switching", "waiting for another try to create rule x")
    assert list(verdict.unserved) == [B]


def test_a_long_wait_names_its_event():
    slow = change(B, waits_for="AWS", wait_event="WaitingForCertificate")
    assert verdict_of(**waiting(slow)).statuses[B] == Status("Switching", "waiting for AWS", "WaitingForCertificate")


@pytest.mark.parametrize("standing", [Standing.BROKEN, Standing.REJECTED, Standing.PAUSED, Standing.LEAVING])
def test_an_object_that_is_not_deployed_is_never_called_applied(standing):
    verdict = verdict_of(build(paths(1), {B: standing}))
    assert (list(verdict.statuses), refs(verdict.addressed)) == ([A], [A])


@pytest.mark.parametrize(
    ("given", "told"),
    [
        pytest.param({"failed": (change(B), REFUSAL)}, [(B,)], id="its owner"),
        pytest.param({"failed": (change(), REFUSAL)}, [(A, B)], id="with no owner, everybody"),
        pytest.param({"failed": (change(B), REFUSAL), "aftermath": {"gone": {B}}}, [(A, B)], id="its owner has gone"),
        pytest.param({"failed": (CLEANUP, DENIAL)}, [(B,)], id="a cleanup"),
        pytest.param({"failed": (CLEANUP, DENIAL), "aftermath": {"gone": {B}}}, [()], id="only the log"),
        pytest.param({"failed": (change(B), THROTTLING)}, [], id="throttling"),
        pytest.param({"failed": (CLEANUP, IN_USE), "seconds": 120}, [], id="in use, as is usual"),
        pytest.param({"failed": (CLEANUP, IN_USE), "seconds": 121}, [(B,)], id="in use for too long"),
    ],
)
def test_who_is_warned(given, told):
    verdict = verdict_of(**given)
    assert [notice.owners for notice in verdict.notices] == told
    assert [problem.object for problem in verdict.problems] == [owner for owners in told for owner in owners]


@pytest.mark.parametrize(
    ("error", "field", "undetermined"),
    [
        (REFUSAL, "spec", False),
        (DENIAL, "deployment", False),
        (aws_error("AccessDenied", "DescribeRules"), "deployment", True),
    ],
)
def test_a_failure_as_a_problem(error, field, undetermined):
    (problem,) = verdict_of(failed=(change(B), error)).problems
    assert (problem.field, problem.undetermined) == (field, undetermined)


@pytest.mark.parametrize(
    ("built", "given", "is_released"),
    [
        pytest.param(B_LEAVES, {}, True, id="its part has gone"),
        pytest.param(B_LEAVES, waiting(CLEANUP), True, id="others see the cleanup through"),
        pytest.param(B_LEAVES, {"failed": (change(A), REFUSAL)}, True, id="another member fails"),
        pytest.param(B_LEAVES, {"failed": (change(B, verb=Verb.DELETE), DENIAL)}, False, id="its rule is still there"),
        pytest.param(B_LEAVES, waiting(change(verb=Verb.DELETE)), False, id="a rule that may be its own"),
        pytest.param(B_LEAVES, {"delayed": {UNKNOWN_OWNER: "health"}}, False, id="a delay that may be its own"),
        pytest.param(B_LEAVES, {"history": History().with_progress(hold=HOLD), "is_held": True}, False, id="held"),
        pytest.param(ALL_LEAVE, {}, True, id="the last, and all has gone"),
        pytest.param(ALL_LEAVE, waiting(CLEANUP), False, id="the last, and a cleanup waits"),
        pytest.param(ALL_LEAVE, {"failed": (CLEANUP, DENIAL)}, False, id="the last, and a cleanup fails"),
        pytest.param(ALL_LEAVE, {"aftermath": {"may_be_incomplete": True}}, False, id="the last, and reads may lag"),
        pytest.param(replace(B_LEAVES, stack=None), {}, True, id="the builder says to leave AWS alone"),
    ],
)
def test_when_a_leaving_object_loses_the_finalizer(built, given, is_released):
    assert refs(verdict_of(built, **given).released) == [B] * is_released


def polled_for(seconds):
    return {"history": replace(OURS, polling_since=START), "seconds": seconds, "delayed": {B: "health"}}


@pytest.mark.parametrize(
    ("given", "poll_after", "retry_after"),
    [
        pytest.param({}, None, None, id="at rest"),
        pytest.param({"delayed": {B: "health"}}, 1, None, id="a new wait"),
        pytest.param(polled_for(60), 3, None, id="an older wait"),
        pytest.param(polled_for(3600), 10, None, id="a very old wait"),
        pytest.param({"not_arrived": {B: "a target"}}, 1, None, id="an arrival"),
        pytest.param({"delayed": {B: "room"}, "can_never_fit": True}, None, None, id="a wait that cannot end"),
        pytest.param(waiting(CLEANUP, requeue_after=30), 30, None, id="a write names its own time"),
        pytest.param({"requeue_after": 45}, 45, None, id="the planner names one"),
        pytest.param({"built": replace(BOTH, requeue_after=50)}, 50, None, id="the builder names one"),
        pytest.param({"built": replace(BOTH, problems=[Problem(B, "f", "w", "r")])}, 20, None, id="an invalid member"),
        pytest.param({"failed": (change(B), REFUSAL), "seconds": 5}, None, 15, id="a retry"),
        pytest.param({"failed": (change(B), REFUSAL), "aftermath": {"seconds_until_reread": 4}}, None, 4, id="a read"),
    ],
)
def test_when_to_come_back(given, poll_after, retry_after):
    verdict = verdict_of(**given)
    assert (verdict.poll_after, verdict.retry_after) == (poll_after, retry_after)


@pytest.mark.parametrize(
    ("failed", "has_failed", "backs_off"),
    [((change(B), REFUSAL), True, False), ((change(B), THROTTLING), True, True), ((CLEANUP, IN_USE), False, False)],
)
def test_what_counts_as_a_failed_pass(failed, has_failed, backs_off):
    verdict = verdict_of(failed=failed)
    assert (verdict.has_failed, verdict.backs_off) == (has_failed, backs_off)


def test_a_held_stack_gets_no_status_that_would_pass_for_our_record():
    verdict = verdict_of(history=History().with_progress(hold=HOLD), is_held=True)
    assert (verdict.statuses, verdict.is_applied, verdict.poll_after) == ({}, False, None)
    assert (refs(verdict.held_objects), refs(verdict.addressed)) == ([A, B], [])
    assert [(problem.field, problem.blocking) for problem in verdict.problems] == [("takeover", False)] * 2


def test_a_hold_for_what_could_not_be_read_is_looked_at_again():
    hold = Hold([change(A, fault=DENIAL)], "it would create rule x")
    assert verdict_of(history=History().with_progress(hold=hold), is_held=True).poll_after == 20


def test_an_object_that_is_refused_the_finalizer_is_told_and_nothing_counts_as_deployed():
    error = ApiError(403, "denied")
    history = replace(OURS, failures=Failures(now=START).after_refusal(A, "add the finalizer", error))
    verdict = verdict_of(build(paths(1)), history=history, outcomes=Outcomes(refused_finalizers={A: error}))
    assert "refused to add the finalizer" in verdict.statuses[A].message
    assert (verdict.build.stack, verdict.is_applied, refs(verdict.addressed)) == (None, False, [])


def test_a_hidden_step_is_no_change_to_tell_of():
    history = OURS.with_progress(made=(change(A), change(B, hidden=True)))
    assert verdict_of(history=history).changed == {A}


def test_a_pass_at_rest_leaves_nothing_of_its_troubles_to_the_next():
    not_met_again = failures_after(change(B), REFUSAL).at_start_of_pass({}, START)
    history = replace(OURS, failures=not_met_again, polling_since=1, had_waiting_member=True)
    verdict = verdict_of(history=history.with_progress(made=(change(A),)))
    assert verdict.is_applied
    after = verdict.history
    assert (list(after.failures), after.polling_since, after.had_waiting_member) == ([], None, False)
    assert after.progress == Progress()


def test_the_next_pass_knows_what_was_asked_for_when_something_failed():
    verdict = verdict_of(failed=(change(B), REFUSAL), history=OURS.with_progress(first_build=BOTH))
    assert set(verdict.history.failures.asked) == {A, B}
