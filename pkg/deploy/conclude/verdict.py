"""At the end of a pass: who is told what, who is `Applied`, which finalizers go, and when to come back."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pkg.aws.errors import AwsError
from pkg.aws.operations import is_write
from pkg.building.context import STAYING, WORKING, Build, Standing
from pkg.building.dependents import STILL_IN_USE
from pkg.deploy.conclude.remainder import Remainder, remainder_of
from pkg.deploy.execute.outcomes import Outcomes
from pkg.deploy.failures import Failure, Failures, is_transient
from pkg.deploy.history import History, Hold, Progress
from pkg.deploy.observe.observed import Aftermath
from pkg.deploy.plan import takeover
from pkg.deploy.plan.decision import Decision
from pkg.deploy.plan.retries import asked_by_each
from pkg.k8s.meta import Json, Object, timestamp
from pkg.model.judge.case import UNGUARDED
from pkg.model.owner import UNKNOWN_OWNER, Owner, Owners
from pkg.model.problems import Obstacle, Problem
from pkg.model.stack import Stack
from pkg.runtime.workers import MAX_BACKOFF, soonest

_LONGEST_POLL = 10.0


class Status(NamedTuple):
    """What an object's `lbc/status` is to say."""

    reason: str
    message: str = ""
    event: str = ""  # the reason of an event that says the same
    moving_until: str = ""  # a time, if all that is left is for its old rules to go


class FailureNotice(NamedTuple):
    owners: Owners  # with none, it goes to the log
    fault: Obstacle


@dataclass(frozen=True)
class Verdict:
    build: Build
    history: History  # for the next pass
    live: Stack  # what exists now
    observed_live: Stack | None = None  # as the last plan saw it, with what the kinds read for themselves

    is_applied: bool = False  # AWS has all of the stack, and nothing that it should not
    statuses: Mapping[Owner, Status] = field(default_factory=dict)
    status_details: Json = field(default_factory=dict)
    addressed: Sequence[Object] = ()  # they are to show the live addresses; the others keep what they show
    released: Sequence[Object] = ()  # they are to lose the finalizer
    changed: frozenset[Owner] = frozenset()  # the pass has written for them
    may_have_freed_something: bool = False

    problems: Sequence[Problem] = ()  # the builder's, and those that deploying met
    notices: Sequence[FailureNotice] = ()
    breaches: Sequence[Problem] = ()  # what the judge has found and not held, as when it already serves
    warnings: Sequence[Problem] = ()  # the planner's
    unserved: Mapping[Owner, Obstacle] = field(default_factory=dict)  # the failure that keeps its routes back
    delayed: Mapping[Owner, str] = field(default_factory=dict)  # what each owner's delayed switch waits for
    overdue: Sequence[tuple[Owner, str]] = ()
    hold: Hold | None = None
    held_objects: Sequence[Object] = ()

    poll_after: float | None = None  # to see whether what the objects wait for has come
    retry_after: float | None = None  # to try a failed write again, or to repeat a read that may have lagged
    has_failed: bool = False
    backs_off: bool = False  # a failure should pass by itself, so the queue's growing delay suits it

    @property
    def settled(self) -> Stack | None:
        """The stack as it was built, if AWS has all of it and it is the whole of what is asked for."""
        return self.build.stack if self.is_applied and not self.build.only_prerequisites else None

    @property
    def held(self) -> Obstacle | None:
        """Why the takeover guard leaves the stack as it is."""
        return takeover.explained(self.hold) if self.hold else None


def conclude(decision: Decision, outcomes: Outcomes, history: History, aftermath: Aftermath) -> Verdict:
    build, progress = decision.build, history.progress
    if decision.is_held:
        return _while_held(decision, history, aftermath)
    if outcomes.refused_finalizers:
        build = replace(build, stack=None)
        remainder = Remainder(incomplete=set(build.standings))
    else:
        remainder = remainder_of(decision, outcomes)
    leaving = build.objects(Standing.LEAVING)
    if leaving and aftermath.may_be_incomplete:
        remainder.has_leftovers = True  # they may yet come to light

    failures = history.failures.at_end_of_pass()
    is_applied = not (remainder.waiting or failures or remainder.has_leftovers or progress.hold)
    is_applied = is_applied and decision.state.replacing is None
    notices, problems = _failure_notices(build, failures, aftermath)
    essential = [failure for failure in failures if not failure.optional and not failure.cleanup]
    unserved = {owner: failure.explained() for failure in essential for owner in failure.owners_to_tell}
    # An object whose switch is delayed is served meanwhile. One that has nothing in place yet shows no address.
    without_address = decision.not_arrived.keys() | remainder.not_created | unserved.keys()
    breaches = [breach.problem(blocking=False) for breach in (*decision.breaches, *progress.revoked)]
    made = [change for change in progress.made if not change.hidden]
    polling_since, poll_after = _poll(decision, outcomes, history, aftermath.monotonic)
    return Verdict(
        build=build,
        history=_for_next_pass(replace(history, polling_since=polling_since), failures, build, is_applied),
        live=aftermath.live,
        observed_live=decision.live,
        is_applied=is_applied,
        statuses=dict(_statuses(build, failures, remainder, outcomes, breaches, decision.moving))
        if history.is_ours
        else {},
        status_details=aftermath.status,
        addressed=[obj for obj in build.objects(*WORKING) if obj.ref not in without_address],
        released=[obj for obj in leaving if _may_release(obj.ref, build, progress.hold, remainder, is_applied)],
        changed=frozenset(owner for change in made for owner in change.owners),
        may_have_freed_something=bool(made or leaving),
        problems=[*build.problems, *problems, *breaches, *decision.warnings, *_hold_problems(build, progress.hold)],
        notices=notices,
        breaches=breaches,
        warnings=decision.warnings,
        unserved=unserved,
        delayed=decision.delayed,
        overdue=progress.overdue if history.is_ours else (),
        hold=progress.hold,
        held_objects=_held_objects(build, progress.hold),
        poll_after=soonest(poll_after, _wait_of_build(decision)),
        retry_after=soonest(failures.seconds_until_retry(aftermath.monotonic), aftermath.seconds_until_reread),
        has_failed=any(not failure.cleanup for failure in failures),
        backs_off=any(is_transient(failure.error) and not failure.cleanup for failure in failures),
    )


def _while_held(decision: Decision, history: History, aftermath: Aftermath) -> Verdict:
    build, hold = decision.build, history.progress.hold
    # What could not be read may prove to be no difference.
    has_unread = hold is not None and any(change.fault for change in hold.changes)
    return Verdict(
        build=build,
        history=replace(history, progress=Progress()),
        live=aftermath.live,
        is_applied=hold is None,
        released=[] if build.stack else build.objects(Standing.LEAVING),
        problems=[*build.problems, *_hold_problems(build, hold)],
        breaches=[breach.problem(blocking=False) for breach in history.progress.revoked],
        backs_off=bool(decision.graph.changes),  # a withdrawal has failed
        hold=hold,
        held_objects=_held_objects(build, hold),
        poll_after=soonest(_wait_of_build(decision), MAX_BACKOFF if has_unread else None),
    )


def _held_objects(build: Build, hold: Hold | None) -> list[Object]:
    return build.objects(*WORKING, Standing.WAITING, Standing.LEAVING) if hold else []


def _hold_problems(build: Build, hold: Hold | None) -> list[Problem]:
    if hold is None:
        return []
    fault = takeover.explained(hold)
    return [
        Problem(obj.ref, "takeover", fault.wrong, fault.remedy, blocking=False) for obj in _held_objects(build, hold)
    ]


def _failure_notices(
    build: Build, failures: Failures, aftermath: Aftermath
) -> tuple[list[FailureNotice], list[Problem]]:
    """Returns each failure that is worth a warning: for events, and as problems for statuses and `lbc plan`."""
    notices, problems = [], []
    for failure in failures:
        if not failure.is_worth_a_warning(aftermath.monotonic):
            continue
        owners = tuple(owner for owner in failure.owners_to_tell if owner not in aftermath.gone)
        if not owners and not failure.cleanup:
            owners = tuple(obj.ref for obj in build.objects(*WORKING))
        fault = failure.explained()
        notices.append(FailureNotice(owners, fault))
        field_name = "spec" if failure.is_refusal else "deployment"
        was_a_read = isinstance(failure.error, AwsError) and not is_write(failure.error.operation)
        problems += [Problem(owner, field_name, fault.wrong, fault.remedy, undetermined=was_a_read) for owner in owners]
    return notices, problems


def _statuses(
    build: Build,
    failures: Failures,
    remainder: Remainder,
    outcomes: Outcomes,
    breaches: Sequence[Problem],
    moving: Mapping[Owner, float],
) -> Iterator[tuple[Owner, Status]]:
    """An object that is invalid or paused has had its status from the build."""
    events = {change.waits_for: change.wait_event for change in outcomes.waiting if change.wait_event}
    kept = {problem.object: problem.wrong for problem in build.problems if problem.reason == STILL_IN_USE}
    for owner, (_, standing) in build.standings.items():
        if standing not in (*WORKING, Standing.SET_ASIDE, Standing.WAITING, Standing.LEAVING):
            continue
        if own_failures := [failure for failure in failures if _counts_against(failure, owner)]:
            reason = "Invalid" if own_failures[0].is_refusal else "Failed"
            yield owner, Status(reason, " ".join(str(failure.explained()) for failure in own_failures))
        elif standing is Standing.LEAVING:
            continue
        elif awaited := remainder.waiting.get(owner):
            yield owner, Status("Switching", f"waiting for {awaited}", events.get(awaited, ""))
        elif owner in moving:
            yield owner, _moving(moving[owner])
        elif own_breaches := [breach.detail for breach in breaches if breach.object == owner]:
            yield owner, Status(UNGUARDED, " ".join(own_breaches))
        elif owner in kept:
            yield owner, Status("Switching", kept[owner])
        else:
            yield owner, Status("Applied")
    for owner in build.departing.keys() & moving.keys():
        yield owner, _moving(moving[owner])
    for owner in build.handed_over.keys() & kept.keys():
        yield owner, Status("Switching", kept[owner])


def _moving(until: float) -> Status:
    time = timestamp(until)
    return Status("Switching", f"a move is under way, and the old address serves until {time}", moving_until=time)


def _counts_against(failure: Failure, owner: Owner) -> bool:
    """A failure with no known owner may be anybody's. One to clean up keeps nobody from being `Applied`."""
    return not failure.cleanup and (owner in failure.owners_to_tell or not failure.owners_to_tell)


def _may_release(owner: Owner, build: Build, hold: Hold | None, remainder: Remainder, is_applied: bool) -> bool:
    """Whether a leaving object may lose the finalizer."""
    if build.stack is None:
        return True
    if hold:
        return False
    if not build.objects(*STAYING):
        return is_applied
    # A working member sees the last deletions through. Once only frozen ones are left, nothing more is written.
    undone = remainder.incomplete if build.objects(*WORKING) else remainder.incomplete | remainder.with_leftovers
    return undone.isdisjoint((owner, UNKNOWN_OWNER))


def _poll(decision: Decision, outcomes: Outcomes, history: History, now: float) -> tuple[float | None, float | None]:
    """Returns since when the stack has been polled, and when to look next. The longer a wait, the rarer the looks."""
    if decision.live is None or outcomes.refused_finalizers:
        return history.polling_since, None
    has_delay_that_can_end = bool(decision.delayed) and not decision.can_never_fit
    if not (outcomes.waiting or decision.not_arrived or has_delay_that_can_end):
        return None, outcomes.requeue_after
    if outcomes.requeue_after:
        return history.polling_since, outcomes.requeue_after
    since = history.polling_since or now
    return since, min(_LONGEST_POLL, 1 + (now - since) / 30)


def _wait_of_build(decision: Decision) -> float | None:
    """An invalid object is built again now and then, since what it lacks may appear in AWS, which tells nobody."""
    build = decision.build
    retry = MAX_BACKOFF if any(problem.blocking for problem in build.problems) else None
    return soonest(decision.requeue_after, build.requeue_after, retry)


def _for_next_pass(history: History, failures: Failures, build: Build, is_applied: bool) -> History:
    if failures and not failures.asked and history.progress.first_build:
        failures = replace(failures, asked=asked_by_each(history.progress.first_build))
    has_come_to_rest = is_applied and not build.objects(Standing.WAITING)
    had_waiting_member = history.had_waiting_member and not has_come_to_rest
    return replace(history, failures=failures, had_waiting_member=had_waiting_member, progress=Progress())
