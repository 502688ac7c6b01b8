"""One pass over one stack: has it deployed, and hands the verdict to the reporter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from controller.reconcilers import metrics
from controller.reconcilers.reporting import Reporter
from controller.reconcilers.source import Source
from pkg.aws.errors import AwsError
from pkg.building.context import WORKING, Build, Context, Standing
from pkg.building.loans import add_loans
from pkg.deploy.change import Change
from pkg.deploy.conclude.verdict import Verdict
from pkg.deploy.environment import Pass
from pkg.deploy.history import History
from pkg.deploy.loop import Deployer, DeployRequest
from pkg.deploy.observe.lag import Handover, Trigger
from pkg.deploy.plan.decision import Finalizer
from pkg.journal.journal import Journal
from pkg.journal.stacks import StackJournal
from pkg.k8s.api import ApiError
from pkg.k8s.meta import Object, Ref
from pkg.k8s.status_annotation import first_status, is_our_record
from pkg.model.owner import Owner
from pkg.model.problems import Obstacle, Problem, Undetermined
from pkg.model.stack import StackId
from pkg.runtime.failures import UNEXPECTED, contained
from pkg.runtime.fence import NotLeader
from pkg.runtime.priority import RequeueAfter
from pkg.runtime.view import View
from pkg.runtime.workers import MAX_BACKOFF, Result
from pkg.runtime.writer import Writer


@dataclass
class TrackedStack:
    """What the reconciler keeps between a stack's passes. It is lost with the leadership."""

    id: StackId
    handover: Handover
    journal: StackJournal
    history: History = field(default_factory=History)
    audit_due: bool = False
    resync_due: bool = False
    drifted: bool = False
    edited: bool = False
    concluded: bool = False  # one of its passes has come to a verdict
    objects: set[Ref] = field(default_factory=set)  # those that have been reported on
    group_owners: dict[str, Owner] = field(default_factory=dict)  # by a target group's id


@dataclass(frozen=True)
class StackServices:
    source: Source
    deployer: Deployer
    writer: Writer
    reporter: Reporter
    journal: Journal
    on_pass: Callable[[Pass], None]
    on_resync: Callable[[StackId], None]  # has what the stack shares with others read afresh too


class StackPass:
    """It is also the deployer's `ObjectWriter`."""

    def __init__(self, services: StackServices, stack: TrackedStack, view: View) -> None:
        self._services = services
        self._source = services.source
        self._reporter = services.reporter
        self._stack = stack
        self._view = view
        # What is known so far, should the pass end early.
        self._build: Build | None = None
        self._reported_build: Build | None = None
        self._changes: list[Change] = []
        self._problems: list[Problem] = []
        self._request = DeployRequest(
            stack_id=stack.id,
            view=view,
            trigger=Trigger(stack.handover, audit=stack.audit_due, drifted=stack.drifted, edited=stack.edited),
            build=self._build_stack,
            on_decided=self._report_build,
            objects=self,
            has_our_status=stack.history.is_ours or any(map(is_our_record, self._source.objects(stack.id, view))),
            history=stack.history,
        )
        stack.audit_due = stack.drifted = stack.edited = False

    def run(self) -> Result:
        stack = self._stack
        verdict: Verdict | None = None
        stack.journal.pass_began()
        try:
            with metrics.stage(self._source.name, "deploy_model"):
                verdict = self._services.deployer.deploy(self._request)
            stack.concluded = True
            stack.journal.pass_ended(verdict)
            self._problems = list(verdict.problems)
            return self._reporter.concluded(stack.id, verdict, self._changes)
        except (AwsError, ApiError, Obstacle) as error:
            self._report_failure(error)
            return Result(requeue_after=MAX_BACKOFF) if isinstance(error, Obstacle) else Result(failed=True)
        except (RequeueAfter, NotLeader):
            raise
        except Exception:
            self._report_failure(UNEXPECTED)
            raise
        finally:
            if verdict is None:
                stack.journal.pass_ended(None)
            if self._request.trigger.drifted and not self._build:  # it may not have come as far as the read
                stack.drifted = True
            stack.history = self._request.history
            self._services.on_pass(Pass(stack.id, self._build, self._changes, self._problems, verdict is not None))

    def add_finalizer(self, finalizer: Finalizer) -> None:
        obj, source = finalizer.object, self._source
        if not source.has_finalizer(obj, self._stack.id):
            gets_status = finalizer.with_first_status and self._reporter.annotates and not is_our_record(obj)
            source.add_finalizer(self._services.writer, obj, self._stack.id, first_status(obj) if gets_status else {})

    def leave_record(self, objects: Sequence[Object]) -> None:
        self._reporter.leave_record(objects)

    def report_change(self, change: Change) -> None:
        self._changes.append(change)
        with contained("journal", self._stack.id):  # a change must not be left half made for the sake of its record
            if self._stack.journal.changed(change):
                metrics.REPAIRS.labels(change.noun).inc()

    @property
    def _is_inherited(self) -> bool:
        return not self._request.history.is_ours

    def _build_stack(self, context: Context) -> Build:
        with metrics.stage(self._source.name, "build_model"):
            self._build = add_loans(self._source.build(self._stack.id, context), self._stack.id, context)
        self._problems = list(self._build.problems)
        return self._build

    def _report_build(self, build: Build) -> None:
        if build is self._reported_build:
            return
        self._reported_build, stack = build, self._stack
        stack.journal.built(build)
        self._reporter.built(stack.id, build, stack.objects, inherited=self._is_inherited)
        stack.objects = set(build.standings)
        if build.stack:
            built = {group.id: group.owner for group in build.stack.target_groups}
            frozen = {*build.members, *build.standings} - set(built.values())
            kept = {group: owner for group, owner in stack.group_owners.items() if owner in frozen}
            stack.group_owners = kept | built

    def _report_failure(self, error: Exception) -> None:
        """Tells all the stack's objects of what is no one member's failure, such as a read of the whole stack."""
        build = self._build
        metrics.reconcile_failed(self._source.name, "deploy_model_error" if build else "build_model_error")
        if build:
            self._report_build(build)
            self._reporter.prepare_statuses(self._stack.id, build.objects(*WORKING))
            objects = build.objects(*WORKING, Standing.LEAVING)
        else:
            objects = self._source.objects(self._stack.id, self._view)
        self._reporter.failed(objects, error, inherited=self._is_inherited)
        self._stack.objects |= {obj.ref for obj in objects}
        fault = error if isinstance(error, Obstacle) else Undetermined(str(error), "It is tried again")
        was_a_read = isinstance(fault, Undetermined)
        for obj in objects:
            self._problems.append(Problem(obj.ref, "deployment", fault.wrong, fault.remedy, undetermined=was_a_read))
