"""One pass over one stack: take the finalizers, deploy, report, let go."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from controller.reconcilers import metrics
from controller.reconcilers.reporting import Reporter
from controller.reconcilers.source import Outcome, Source
from pkg.aws.errors import AwsError
from pkg.building.context import STAYING, WORKING, Build, Context, Standing
from pkg.deploy.environment import Pass
from pkg.deploy.failures import is_transient
from pkg.deploy.loop import Deployer, Deployment, DeployRequest, StackHistory
from pkg.deploy.plan.change import Change
from pkg.k8s.api import ApiError
from pkg.k8s.meta import Object, Ref
from pkg.k8s.status_annotation import first_status, is_our_record
from pkg.model.owner import Owner
from pkg.model.problems import ConfigError, Problem, Undetermined
from pkg.model.stack import Stack, StackId
from pkg.runtime.failures import UNEXPECTED
from pkg.runtime.fence import NotLeader
from pkg.runtime.log import Log
from pkg.runtime.priority import RequeueAfter
from pkg.runtime.view import View
from pkg.runtime.workers import MAX_BACKOFF, Result, soonest
from pkg.runtime.writer import Writer

log = Log("deploy")


@dataclass
class StackMemory:
    """Lost with the leadership. Nothing depends on it but how soon something is tried, and what is said."""

    history: StackHistory
    audit_due: bool = False
    drifted: bool = False
    objects: set[Ref] = field(default_factory=set)
    group_owners: dict[str, Owner] = field(default_factory=dict)  # by a target group's id
    settled: Stack | None = None  # as last built, if AWS then held all of it


@dataclass
class _Progress:
    """What is known of a pass that may end early."""

    build: Build | None = None
    changes: list[Change] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    concluded: bool = False


@dataclass(frozen=True)
class StackPass:
    source: Source
    deployer: Deployer
    writer: Writer
    reporter: Reporter
    observe: Callable[[Pass], None]

    def run(self, stack_id: StackId, memory: StackMemory, view: View) -> Result:
        progress = _Progress()
        request = DeployRequest(
            stack_id,
            view,
            partial(self._build, stack_id, memory, progress),
            memory.history,
            partial(self._take_finalizers, stack_id, memory),
            self._leave_record,
            partial(self._made, stack_id, memory, progress),
            audit=memory.audit_due,
            drifted=memory.drifted,
            has_our_status=memory.history.is_ours or any(map(is_our_record, self.source.objects(stack_id, view))),
        )
        memory.audit_due = memory.drifted = False
        try:
            with metrics.stage(self.source.name, "deploy_model"):
                deployment = self.deployer.deploy(request)
            progress.concluded = True
            return self._conclude(stack_id, memory, progress, deployment)
        except (AwsError, ApiError, ConfigError) as error:
            self._fail(stack_id, memory, progress, view, error)
            return Result(requeue_after=MAX_BACKOFF) if isinstance(error, ConfigError) else Result(failed=True)
        except (RequeueAfter, NotLeader):
            raise
        except Exception:
            self._fail(stack_id, memory, progress, view, UNEXPECTED)
            raise
        finally:
            self.observe(Pass(stack_id, progress.build, progress.changes, progress.problems, progress.concluded))

    def forget(self, stack_id: StackId, memory: StackMemory) -> None:
        self.reporter.forget(stack_id, memory.objects)
        self.deployer.forget(stack_id)

    def _build(self, stack_id: StackId, memory: StackMemory, progress: _Progress, context: Context) -> Build:
        with metrics.stage(self.source.name, "build_model"):
            build = progress.build = self.source.build(stack_id, context)
        progress.problems = list(build.problems)
        if build.stack != memory.settled:  # from here on, a change may be our own doing
            memory.settled = None
        self.reporter.judged(stack_id, build, memory.objects, inherited=not memory.history.is_ours)
        memory.objects = set(build.standings)
        if build.stack:
            staying = {*build.members, *build.standings} - {g.owner for g in build.stack.target_groups}
            kept = {group: owner for group, owner in memory.group_owners.items() if owner in staying}
            memory.group_owners = kept | {group.id: group.owner for group in build.stack.target_groups}
        return build

    def _take_finalizers(self, stack_id: StackId, memory: StackMemory, build: Build) -> dict[Owner, ApiError]:
        refused = {}
        for obj, standing in build.standings.values():
            if standing in STAYING and standing is not Standing.SET_ASIDE and not self.source.holds(obj, stack_id):
                # The first status comes in the same call, so `_leave_record` needs none.
                is_first = self._annotates and memory.history.is_ours and standing in WORKING
                status = first_status(obj) if is_first and not is_our_record(obj) else {}
                try:
                    self.source.take(self.writer, obj, stack_id, status)
                except ApiError as error:
                    if error.transient and len(build.standings) == 1:
                        raise
                    if standing not in (Standing.BROKEN, Standing.PAUSED):
                        refused[obj.ref] = error
        return refused

    @property
    def _annotates(self) -> bool:
        return self.source.annotates and self.deployer.settings.status_annotation

    def _leave_record(self, build: Build) -> None:
        """Where there is no annotation, the record is the state ConfigMap."""
        if self._annotates and (working := build.objects(*WORKING, Standing.WAITING)):
            self.reporter.leave_record(working)

    def _made(self, stack_id: StackId, memory: StackMemory, progress: _Progress, change: Change) -> None:
        progress.changes.append(change)
        if self.deployer.dry_run:
            return
        log.info(str(change), stack=stack_id, **({"risk": change.risk} if change.risk else {}))
        if progress.build and memory.settled:
            self.reporter.repaired(progress.build, change)

    def _fail(self, stack_id: StackId, memory: StackMemory, progress: _Progress, view: View, error: Exception) -> None:
        """For what is no one member's failure, such as a read of the whole stack."""
        build = progress.build
        metrics.reconcile_failed(self.source.name, "deploy_model_error" if build else "build_model_error")
        objects = build.objects(*WORKING, Standing.LEAVING) if build else self.source.objects(stack_id, view)
        self.reporter.failed(objects, error, inherited=not memory.history.is_ours)
        memory.objects |= {obj.ref for obj in objects}
        fault = error if isinstance(error, ConfigError) else ConfigError(str(error), "It is tried again")
        unread = isinstance(error, Undetermined) or not isinstance(error, ConfigError)
        for obj in objects:
            progress.problems.append(Problem(obj.ref, "deployment", fault.wrong, fault.remedy, undetermined=unread))

    def _conclude(self, stack_id: StackId, memory: StackMemory, progress: _Progress, deployment: Deployment) -> Result:
        build = deployment.build
        progress.problems += [*self.reporter.failures(deployment), *self.reporter.held(stack_id, deployment)]
        retry = MAX_BACKOFF if any(problem.blocking for problem in build.problems) else None
        again = soonest(build.requeue_after, retry, deployment.requeue_after)
        if self.deployer.dry_run:
            self.reporter.would_change(stack_id, progress.changes)
            return Result(requeue_after=again)
        if deployment.certificates is not None:
            self.reporter.certificates(stack_id, deployment.certificates)
        memory.settled = build.stack if deployment.finished else None
        released = [obj for obj in build.objects(Standing.LEAVING) if deployment.may_release(obj.ref)]
        again = soonest(again, self.source.report(_outcome(stack_id, deployment, progress.problems, released)))
        if memory.history.is_ours:
            self.reporter.deployed(deployment)
        failed = any(is_transient(failure.error) and not failure.cleanup for failure in deployment.failures)
        for obj in released:
            try:
                self.source.release(self.writer, obj, stack_id)
            except ApiError as error:
                self.reporter.failed([obj], error)
                failed = True
        if any(not failure.cleanup for failure in deployment.failures):
            metrics.reconcile_failed(self.source.name, "deploy_model_error")
        return Result(requeue_after=again, failed=failed)


def _outcome(stack_id: StackId, deployment: Deployment, problems: list[Problem], released: list[Object]) -> Outcome:
    essential = [failure for failure in deployment.failures if not failure.optional and not failure.cleanup]
    unserved = {owner: failure.explained() for failure in essential for owner in failure.told}
    # An object whose switch is held is served meanwhile. One that has nothing in place yet shows no address.
    hidden = deployment.not_arrived | deployment.blocked | unserved.keys()
    addressed = [obj for obj in deployment.build.objects(*WORKING) if obj.ref not in hidden]
    live = deployment.live or Stack(stack_id)
    held = deployment.hold.fault if deployment.hold else None
    return Outcome(stack_id, deployment.build, live, addressed, problems, released, deployment.finished, unserved, held)
