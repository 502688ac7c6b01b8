"""After a round of writes: whose fault each failure is, and whether the pass goes on."""

from dataclasses import dataclass, replace
from enum import Enum, auto

from pkg.aws.errors import AwsError
from pkg.deploy.change import Change
from pkg.deploy.execute.outcomes import Outcomes
from pkg.deploy.failures import Failures
from pkg.deploy.history import History
from pkg.deploy.observe.observed import Freshness
from pkg.deploy.plan.decision import Decision
from pkg.deploy.plan.retries import separable


class NextStep(Enum):
    REBUILD = auto()  # build again, then plan
    REPLAN = auto()
    FINISH = auto()


@dataclass(frozen=True)
class RoundResult:
    step: NextStep
    history: History
    doubts_reads: bool = False  # a failure suggests that AWS is not as we last read it


def conclude_round(decision: Decision, outcomes: Outcomes, freshness: Freshness) -> RoundResult:
    if outcomes.refused_finalizers:
        return _after_refused_finalizers(decision, outcomes)
    history = _with_successes(decision.history, outcomes, freshness.monotonic)
    doubts_reads = any(_is_unexplained(change, error, history.failures) for change, error in outcomes.failed.items())
    if doubts_reads and not freshness.was_read_in_this_pass:
        # Our own copy of AWS may be at fault, so nobody is blamed before a fresh read.
        return RoundResult(NextStep.REBUILD, history, doubts_reads)

    failures, needs_build = history.failures, outcomes.needs_build
    in_the_way = _in_the_way_of_others(decision, outcomes)
    for change, error in outcomes.failed.items():
        failures, sets_aside = failures.after_failure(
            change, error, is_in_the_way=change in in_the_way, separable=separable(decision.build)
        )
        needs_build |= sets_aside

    if needs_build:
        step = NextStep.REBUILD
    elif outcomes.needs_plan or (freshness.is_stale and decision.live):
        step = NextStep.REPLAN
    else:
        step = NextStep.FINISH
    return RoundResult(step, replace(history, failures=failures), doubts_reads)


def _after_refused_finalizers(decision: Decision, outcomes: Outcomes) -> RoundResult:
    """Nothing is made for an object that could vanish without our knowing. Other members go on without it."""
    failures = decision.history.failures
    for owner, error in outcomes.refused_finalizers.items():
        failures = failures.after_refusal(owner, "add the finalizer", error)
    step = NextStep.REBUILD if decision.build.separable else NextStep.FINISH
    return RoundResult(step, replace(decision.history, failures=failures).with_progress(overdue=()))


def _with_successes(history: History, outcomes: Outcomes, now: float) -> History:
    failures = history.failures
    for change in outcomes.made:
        if not change.hidden:
            failures = failures.after_success(change)
    history = replace(history, failures=failures)
    if outcomes.limits:
        history = replace(history, limits={**history.limits, **outcomes.limits}, limits_learnt_at=now)
    return history.with_progress(made=(*history.progress.made, *outcomes.made))


def _is_unexplained(change: Change, error: Exception, failures: Failures) -> bool:
    """Whether AWS has refused a change for the first time, and for none of the reasons that we expect."""
    if not isinstance(error, AwsError) or change.fault or failures.knows(change):
        return False
    return not (error.throttled or error.outcome_unknown or (change.cleanup and error.in_use))


def _in_the_way_of_others(decision: Decision, outcomes: Outcomes) -> set[Change]:
    """Returns the failed changes that block another owner's, or whose owners have room that others may need."""
    in_the_way = set()
    for blocked, cause in outcomes.blocked.items():
        if not blocked.owners or set(blocked.owners) - set(cause.owners):
            in_the_way.add(cause)
    for change, error in outcomes.failed.items():
        is_room_scarce = decision.is_short_of_room or (isinstance(error, AwsError) and error.over_quota)
        if is_room_scarce and not change.optional and not change.cleanup:
            in_the_way.add(change)
    return in_the_way
