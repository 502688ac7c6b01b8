"""Carries out a decision. Each change is made once its predecessors are, so a failure stops only what depends on it.

A dry run is the same walk through the graph with `Recorder`, which writes nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from pkg.aws.client import Aws
from pkg.aws.errors import AwsError
from pkg.aws.targets import TargetInventory
from pkg.building.context import Build
from pkg.deploy.change import Change
from pkg.deploy.execute.outcomes import Outcomes
from pkg.deploy.execute.session import ApplySession, PlanAgain
from pkg.deploy.kind import StackType
from pkg.deploy.plan.decision import Decision, Finalizer
from pkg.deploy.quotas import Allowance, Limit, Limits, Quota, usage
from pkg.deploy.state_store import StateStore
from pkg.k8s.api import ApiError
from pkg.k8s.meta import Object
from pkg.model.owner import Owner
from pkg.model.problems import Obstacle
from pkg.model.settings import Settings
from pkg.model.stack import Stack, StackId, TargetGroup
from pkg.runtime.clock import Clock
from pkg.runtime.priority import RequeueAfter
from pkg.runtime.workers import soonest
from pkg.runtime.writer import Writer

_ROOM = "room at one of AWS's quotas"


class ObjectWriter(Protocol):
    """The writes to a stack's own objects, which differ with their kind. The reconciler supplies them."""

    def add_finalizer(self, finalizer: Finalizer) -> None:
        """Adds it, unless the object has it. Raises ApiError."""

    def leave_record(self, objects: Sequence[Object]) -> None:
        """Sees that one of them says that the stack is ours, so that the next leader does not take it for another's."""

    def report_change(self, change: Change) -> None:
        """Is told of each change as soon as it is made."""


@dataclass(frozen=True)
class Clients:
    """What all passes write with."""

    aws: Aws
    writer: Writer
    states: StateStore
    targets: TargetInventory
    settings: Settings
    clock: Clock


class Executor:
    """For one pass over one stack."""

    def __init__(self, clients: Clients, stack_id: StackId, stack_type: StackType, objects: ObjectWriter) -> None:
        self._clients = clients
        self._stack_id = stack_id
        self._stack_type = stack_type
        self._objects = objects
        self._build_with_finalizers: Build | None = None
        self._postponed: dict[str, RequeueAfter] = {}  # by a change's text; it is not tried again in this pass

    def start(self, *, is_audit: bool) -> None:
        if is_audit:
            self._clients.states.restore(self._stack_id)

    def execute(self, decision: Decision) -> Outcomes:
        outcomes = Outcomes()
        self._prepare(decision, outcomes)
        if outcomes.refused_finalizers:
            return outcomes
        clients, inventory = self._clients, self._stack_type.inventory
        session = ApplySession(
            aws=clients.aws,
            writer=clients.writer,
            settings=clients.settings,
            clock=clients.clock,
            inventory=inventory,
            targets=clients.targets,
            live=inventory.peek(self._stack_id),
        )
        try:
            for change in decision.graph.changes:
                self._visit(change, decision, session, outcomes)
        except BaseException:
            session.live.stale = True
            raise
        return outcomes

    def clean_up(self, stack: Stack, *, changed: bool) -> None:
        """Has each kind delete what stacks share and none needs any more."""
        for kind in self._stack_type.kinds:
            kind.clean_up(stack, changed=changed)

    def _prepare(self, decision: Decision, outcomes: Outcomes) -> None:
        """Writes to the cluster what the next leader needs, should we be stopped after any write to AWS."""
        if decision.build is not self._build_with_finalizers:
            outcomes.refused_finalizers = self._add_finalizers(decision)
            if outcomes.refused_finalizers:
                return
            self._build_with_finalizers = decision.build
        if decision.recorded_on:
            self._objects.leave_record(decision.recorded_on)
        self._clients.states.put(self._stack_id, decision.state)

    def _add_finalizers(self, decision: Decision) -> dict[Owner, ApiError]:
        """Returns the errors of those that are required, and were refused."""
        refused = {}
        for finalizer in decision.finalizers:
            try:
                self._objects.add_finalizer(finalizer)
            except ApiError as error:
                if error.transient and len(decision.build.standings) == 1:
                    raise  # there is nobody else to go on for
                if finalizer.is_required:
                    refused[finalizer.object.ref] = error
        return refused

    def _visit(self, change: Change, decision: Decision, session: ApplySession, outcomes: Outcomes) -> None:
        predecessors = decision.graph.predecessors[change]
        if cause := _failed_cause(predecessors, outcomes):
            outcomes.blocked[change] = cause
        elif reason := _first_wait(predecessors, outcomes) or self._own_wait(change):
            outcomes.waiting[change] = reason
        elif error := change.fault or decision.not_due.get(change):
            outcomes.failed[change] = error
        elif any(_in_aws(allowance, session) in outcomes.limits for allowance in change.takes):
            outcomes.waiting[change] = _ROOM
        elif self._make(change, decision.history.limits, session, outcomes):
            outcomes.made.append(change)
            if not change.hidden:
                self._objects.report_change(change)

    def _own_wait(self, change: Change) -> str:
        return change.waits_for

    def _make(self, change: Change, limits: Limits, session: ApplySession, outcomes: Outcomes) -> bool:
        """Returns whether the change was made. If not, `outcomes` says why."""
        try:
            if str(change) in self._postponed:
                raise self._postponed[str(change)]
            change.apply(session)
        except PlanAgain:
            outcomes.waiting[change] = "another plan"
            outcomes.needs_plan = True
        except RequeueAfter as later:
            self._postponed[str(change)] = later
            outcomes.waiting[change] = str(later).removeprefix("waiting for ")
            outcomes.requeue_after = soonest(outcomes.requeue_after, later.seconds)
        except AwsError as error:
            if learnt := _learnt_limit(change, error, limits, session):
                outcomes.limits |= learnt
                outcomes.waiting[change] = _ROOM
                outcomes.needs_plan = True
            else:
                outcomes.failed[change] = error
            if error.outcome_unknown:
                session.live.doubt()
        except (ApiError, Obstacle) as error:
            outcomes.failed[change] = error
        else:
            outcomes.needs_plan |= not change.is_first_half
            outcomes.needs_build |= change.alters_facts
            return True
        return False


class Recorder(Executor):
    """The executor of a dry run. It takes each change to succeed at once, unless the planner knows that it cannot."""

    def start(self, *, is_audit: bool) -> None:
        return

    def clean_up(self, stack: Stack, *, changed: bool) -> None:
        return

    def _prepare(self, decision: Decision, outcomes: Outcomes) -> None:
        return

    def _own_wait(self, change: Change) -> str:
        return ""

    def _make(self, change: Change, limits: Limits, session: ApplySession, outcomes: Outcomes) -> bool:
        return True


def _failed_cause(predecessors: Sequence[Change], outcomes: Outcomes) -> Change | None:
    """Returns the failed change that one of these is, or is blocked by."""
    for predecessor in predecessors:
        if predecessor in outcomes.blocked:
            return outcomes.blocked[predecessor]
        if predecessor in outcomes.failed:
            return predecessor
    return None


def _first_wait(predecessors: Sequence[Change], outcomes: Outcomes) -> str:
    return next((outcomes.waiting[change] for change in predecessors if change in outcomes.waiting), "")


def _in_aws(allowance: Allowance, session: ApplySession) -> Allowance:
    return allowance._replace(arn=session.arn(allowance.arn))


def _learnt_limit(change: Change, error: AwsError, known: Limits, session: ApplySession) -> Limits:
    """Returns the limit that a refusal shows. It is empty if that is no news, so that planning again would not help."""
    asked = {
        _in_aws(allowance, session): count
        for allowance, count in change.takes.items()
        if allowance.quota.is_met_by(error)
    }
    if not asked:
        return {}
    stack = session.live.snapshot()
    # Of two address families, the fuller one is the likelier to have met the limit.
    allowance = max(asked, key=lambda allowance: usage(stack, allowance) + asked[allowance])
    at_most = usage(stack, allowance) + asked[allowance] - 1
    if allowance.quota is Quota.TARGET_GROUPS:
        at_most += sum(isinstance(answer, TargetGroup) for answer in session.unconfirmed.values())
    if allowance in known and known[allowance].at_most <= at_most:
        return {}
    return {allowance: Limit(at_most, error)}
