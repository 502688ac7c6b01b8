"""After a round of writes for the members A and B."""

from dataclasses import replace

import pytest

from pkg.deploy.change import Verb
from pkg.deploy.conclude.rounds import NextStep, conclude_round
from pkg.deploy.execute.outcomes import Outcomes
from pkg.deploy.observe.observed import Freshness
from pkg.deploy.plan.decision import Decision
from pkg.deploy.quotas import Allowance, Limit, Quota
from pkg.k8s.api import ApiError
from pkg.model.problems import ConfigError
from pkg.model.stack import Stack
from tests.pkg.deploy.values import OURS, STACK, A, B, aws_error, build, change, failures_after, paths

REFUSAL = aws_error("ValidationError")
OF_B = change(B)


def after(outcomes, *, was_read=True, is_stale=False, **fields):
    decision = replace(Decision(build(paths(1, 1)), OURS, live=Stack(STACK)), **fields)
    return conclude_round(decision, outcomes, Freshness(was_read, is_stale, monotonic=77))


@pytest.mark.parametrize(
    ("outcomes", "given", "step"),
    [
        pytest.param(Outcomes(), {}, NextStep.FINISH, id="nothing to do"),
        pytest.param(Outcomes(waiting={OF_B: "health"}), {}, NextStep.FINISH, id="a wait"),
        pytest.param(Outcomes(failed={OF_B: REFUSAL}), {}, NextStep.FINISH, id="a failure"),
        pytest.param(Outcomes(made=[OF_B], needs_plan=True), {}, NextStep.REPLAN, id="a write"),
        pytest.param(Outcomes(made=[OF_B]), {}, NextStep.FINISH, id="a dry run"),
        pytest.param(Outcomes(needs_plan=True, needs_build=True), {}, NextStep.REBUILD, id="a write that builders see"),
        pytest.param(Outcomes(), {"is_stale": True}, NextStep.REPLAN, id="our copy is stale"),
        pytest.param(Outcomes(), {"is_stale": True, "live": None}, NextStep.FINISH, id="and nothing was compared"),
    ],
)
def test_whether_the_pass_goes_on(outcomes, given, step):
    assert after(outcomes, **given).step is step


def test_nobody_is_blamed_for_an_unexplained_failure_before_a_fresh_read():
    before_read = after(Outcomes(failed={OF_B: REFUSAL}), was_read=False)
    assert (before_read.step, before_read.doubts_reads) == (NextStep.REBUILD, True)
    assert not before_read.history.failures
    after_read = after(Outcomes(failed={OF_B: REFUSAL}), was_read=True)
    assert after_read.doubts_reads
    assert [failure.owners_to_tell for failure in after_read.history.failures] == [(B,)]


@pytest.mark.parametrize(
    ("failed", "error", "history"),
    [
        pytest.param(OF_B, aws_error("Throttling"), OURS, id="throttling"),
        pytest.param(OF_B, aws_error("Timeout", answered=False), OURS, id="a lost answer"),
        pytest.param(change(B, verb=Verb.DELETE, cleanup=True), aws_error("ResourceInUse"), OURS, id="still in use"),
        pytest.param(change(B, fault=REFUSAL), REFUSAL, OURS, id="foreseen by the planner"),
        pytest.param(OF_B, ConfigError("wrong", "Mend it"), OURS, id="not from AWS"),
        pytest.param(OF_B, REFUSAL, replace(OURS, failures=failures_after(OF_B, REFUSAL)), id="met before"),
    ],
)
def test_a_failure_that_we_can_explain_costs_no_read(failed, error, history):
    result = after(Outcomes(failed={failed: error}), was_read=False, history=history)
    assert not result.doubts_reads
    assert [failure.error for failure in result.history.failures] == [error]


@pytest.mark.parametrize(
    ("failed", "error", "blocked", "is_short_of_room", "is_set_aside"),
    [
        pytest.param(OF_B, REFUSAL, [], False, False, id="it blocks nothing"),
        pytest.param(OF_B, REFUSAL, [change(B)], False, False, id="it blocks its owner"),
        pytest.param(OF_B, REFUSAL, [change(A)], False, True, id="it blocks another member"),
        pytest.param(OF_B, REFUSAL, [change(A, B)], False, True, id="it blocks a shared write"),
        pytest.param(OF_B, REFUSAL, [change()], False, True, id="it blocks a write of no known owner"),
        pytest.param(OF_B, REFUSAL, [], True, True, id="room is scarce"),
        pytest.param(OF_B, aws_error("TooManyRules"), [], False, True, id="a quota"),
        pytest.param(change(B, optional=True), REFUSAL, [], True, False, id="it is optional"),
        pytest.param(change(B, cleanup=True), REFUSAL, [], True, False, id="it only cleans up"),
    ],
)
def test_a_member_is_set_aside_only_if_it_is_in_the_way(failed, error, blocked, is_short_of_room, is_set_aside):
    outcomes = Outcomes(failed={failed: error}, blocked=dict.fromkeys(blocked, failed))
    result = after(outcomes, is_short_of_room=is_short_of_room)
    assert list(result.history.failures.set_aside) == [B] * is_set_aside
    assert result.step is (NextStep.REBUILD if is_set_aside else NextStep.FINISH)


@pytest.mark.parametrize(("separable", "step"), [((A, B), NextStep.REBUILD), ((), NextStep.FINISH)])
def test_an_object_that_is_refused_the_finalizer_is_set_aside(separable, step):
    outcomes = Outcomes(refused_finalizers={B: ApiError(403, "denied")})
    result = after(outcomes, build=build(paths(1, 1), separable=separable))
    assert (result.step, list(result.history.failures.set_aside)) == (step, [B])


def test_what_was_made_and_learnt_adds_to_the_earlier_rounds():
    earlier, rules, listeners = change(A), Allowance(Quota.RULES), Allowance(Quota.LISTENERS)
    history = replace(OURS, limits={listeners: Limit(2)}).with_progress(made=(earlier,))
    history = after(Outcomes(made=[OF_B], limits={rules: Limit(5)}), history=history).history
    assert history.progress.made == (earlier, OF_B)
    assert (history.limits, history.limits_learnt_at) == ({listeners: Limit(2), rules: Limit(5)}, 77)
