"""Telling users how their stack is doing: events, the `lbc/status` annotation, and metrics."""

from collections.abc import Iterable, Sequence

from controller.reconcilers import metrics
from controller.reconcilers.source import Source
from pkg.aws.errors import AwsError
from pkg.aws.operations import is_write
from pkg.building.context import INVALID, WORKING, Build, Standing
from pkg.building.limits import quota_usage
from pkg.deploy.loop import Deployment
from pkg.deploy.plan.change import Change, Verb
from pkg.k8s.accelerators import GlobalAccelerator
from pkg.k8s.meta import STATUS_ANNOTATION, Json, Object, Ref
from pkg.k8s.status_annotation import (
    FIRST_MESSAGE,
    has_finalizer,
    has_reason,
    is_our_record,
    status_text,
)
from pkg.model.certificate import Certificate
from pkg.model.endpoint_service import endpoint_services_of
from pkg.model.problems import Problem
from pkg.model.routing import Rule
from pkg.model.stack import Stack, StackId
from pkg.runtime.cache import Caches
from pkg.runtime.clock import Clock
from pkg.runtime.events import Events
from pkg.runtime.log import Log
from pkg.runtime.status import Statuses

log = Log("report")


class Reporter:
    def __init__(
        self, source: Source, caches: Caches, statuses: Statuses, events: Events, clock: Clock, *, annotates: bool
    ) -> None:
        self._annotates = annotates
        self._source = source
        self._caches = caches
        self._statuses = statuses
        self._events = events
        self._clock = clock
        self._planned: dict[StackId, list[str]] = {}
        self._failing: set[Ref] = set()

    def _annotate(
        self, obj: Object, reason: str, message: str = "", *, inherited: bool = False, more: Json | None = None
    ) -> None:
        is_failing = reason in ("Invalid", "Failed")
        metrics.failing(obj.KIND, obj.key, is_failing)
        if is_failing or reason == "Inherited":
            self._failing.add(obj.ref)
        # A Gateway has conditions, and gets the annotation only once it has been held or paused.
        is_due = self._annotates and (self._source.annotates or reason in ("Inherited", "Paused"))
        if not (is_due or STATUS_ANNOTATION in obj.metadata.annotations):
            return
        text: str | None = status_text(obj, reason, message, {"inherited": True} if inherited else more)
        if not self._annotates:
            if reason != "Applied":  # only then has the state surely taken its place as our record
                return
            text = None

        def patch_for(current: Object) -> Json | None:
            if not has_finalizer(current) or current.metadata.annotations.get(STATUS_ANNOTATION) == text:
                return None
            # With the version, it cannot land after the finalizer has gone.
            return {
                "metadata": {
                    "annotations": {STATUS_ANNOTATION: text},
                    "resourceVersion": current.metadata.resource_version,
                }
            }

        self._statuses.put(self._source.kind, obj, STATUS_ANNOTATION, patch_for)

    def judged(self, stack_id: StackId, build: Build, earlier: set[Ref], *, inherited: bool) -> None:
        errors: dict[Ref, list[str]] = {}
        for problem in build.problems:
            if obj := self._caches.find(problem.object):
                reason = problem.reason or ("FailedBuildModel" if problem.blocking else "CheckSetting")
                self._events.warning(obj, reason, problem.detail)
            if problem.blocking:
                errors.setdefault(problem.object, []).append(problem.detail)
        for obj in build.objects(*INVALID):
            self._annotate(obj, "Invalid", " ".join(errors.get(obj.ref, ())), inherited=inherited)
        for obj in build.objects(Standing.PAUSED):
            self._annotate(obj, "Paused", "its edits and its drift wait for lbc/paused to go", inherited=inherited)
        metrics.paused(str(stack_id), build.paused, self._clock)
        self._forget_objects(earlier - build.standings.keys())
        for usage in quota_usage(build.stack) if build.stack else ():
            metrics.quota_usage(str(stack_id), usage.quota, usage.ratio if usage.ratio >= 0.5 else None)

    def failures(self, deployment: Deployment) -> list[Problem]:
        """Tells each failure to its owners, and returns what they were told."""
        problems = []
        for failure in deployment.failures:
            if not failure.is_worth_a_warning(self._clock.monotonic()):
                continue
            fault = failure.explained()
            owners = [obj for owner in failure.told if (obj := self._caches.find(owner))]
            if not owners and not failure.cleanup:
                owners = deployment.build.objects(*WORKING)
            if not owners:
                log.warning(str(fault))
            for obj in owners:
                self._events.warning(obj, self._failure_reason(obj), str(fault))
                field = "spec" if failure.is_refusal else "deployment"
                unread = isinstance(failure.error, AwsError) and not is_write(failure.error.operation)
                problems.append(Problem(obj.ref, field, fault.wrong, fault.remedy, undetermined=unread))
        return problems

    def _failure_reason(self, obj: Object) -> str:
        if isinstance(obj, GlobalAccelerator):
            return "FailedCleanup" if obj.deleting else "FailedDeploy"
        return "FailedDeployModel"

    def leave_record(self, objects: Sequence[Object]) -> None:
        """Has a status written now, on this thread, unless one of the objects has one that counts as our record."""
        if not any(is_our_record(self._caches.find(obj.ref) or obj) for obj in objects):
            self._annotate(objects[0], "Switching", FIRST_MESSAGE)
            self._statuses.write_now(objects[0])

    def held(self, stack_id: StackId, deployment: Deployment) -> list[Problem]:
        """Tells of the takeover guard's hold, if there is one, and returns what was told."""
        hold = deployment.hold
        metrics.inherited(str(stack_id), len(hold.changes) if hold else 0)
        if hold is None:
            return []
        fault = hold.fault
        objects = deployment.build.objects(*WORKING, Standing.WAITING, Standing.LEAVING)
        for obj in objects:
            self._events.warning(obj, "Inherited", hold.message)
            self._annotate(obj, "Inherited", str(fault), inherited=True)
        return [Problem(obj.ref, "takeover", fault.wrong, fault.remedy, blocking=False) for obj in objects]

    def certificates(self, stack_id: StackId, certificates: Sequence[Certificate]) -> None:
        expiries = {one.id: one.expires_at for one in certificates if one.expires_at and not one.used_elsewhere}
        metrics.certificate_expiries(str(stack_id), expiries, self._clock)

    def deployed(self, deployment: Deployment) -> None:
        changed = {owner for change in deployment.made for owner in change.owners}
        more = _publication(deployment)
        for obj in deployment.build.objects(*WORKING, Standing.SET_ASIDE, Standing.WAITING, Standing.LEAVING):
            owner = obj.ref
            is_leaving = deployment.build.standings[obj.ref][1] is Standing.LEAVING
            failures = [one for one in deployment.failures if owner in one.told or not one.told]
            if failures := [one for one in failures if not one.cleanup]:
                reason = "Invalid" if failures[0].is_refusal else "Failed"
                self._annotate(obj, reason, " ".join(str(one.explained()) for one in failures), more=more)
            elif owner in deployment.waiting and not is_leaving:
                self._annotate(obj, "Switching", f"waiting for {deployment.waiting[owner]}", more=more)
                if deployment.waiting[owner].startswith("ACM"):  # this wait can last for hours
                    self._events.normal(obj, "WaitingForCertificate", f"Waiting for {deployment.waiting[owner]}")
            elif not is_leaving:
                self._applied(obj, more, changed=owner in changed)
        for owner, wrong in deployment.overdue:
            if found := self._caches.find(owner):
                message = f"After the longest wait, {wrong}. Run `lbc explain` on this object."
                self._events.warning(found, "SwitchTimedOut", message)

    def _applied(self, obj: Object, more: Json, *, changed: bool) -> None:
        """The last event of an object that has been mended says so, though it may have had that event before."""
        if obj.ref in self._failing:
            self._failing.discard(obj.ref)
            self._events.forget(obj, "SuccessfullyReconciled", "FailedBuildModel", self._failure_reason(obj))
            changed = True
        if changed or has_reason(obj, "Invalid", "Failed", "Inherited"):
            self._events.normal(obj, "SuccessfullyReconciled", "Successfully reconciled")
        self._annotate(obj, "Applied", more=more)

    def failed(self, objects: Iterable[Object], error: Exception, *, inherited: bool = False) -> None:
        is_throttling = isinstance(error, AwsError) and error.throttled
        for obj in objects:
            if not is_throttling:
                self._events.warning(obj, self._failure_reason(obj), str(error))
            self._annotate(obj, "Failed", str(error), inherited=inherited)
            self._source.report_failure(obj, error)

    def repaired(self, build: Build, change: Change) -> None:
        if isinstance(change.resource, Rule) and [found.name for found in change.fields] == ["tags"]:
            return  # the tag that repeats the priority is left to the audit on purpose
        if isinstance(change.resource, Certificate) and change.verb is Verb.DELETE:
            return  # its last other user has gone
        metrics.REPAIRS.labels(change.noun).inc()
        working = build.objects(*WORKING)
        for obj in [obj for obj in working if obj.ref in change.owners] or working:
            self._events.warning(
                obj, "DriftRepaired", f"Something else had changed AWS or the cluster. Had to {change}."
            )

    def _forget_objects(self, objects: Iterable[Ref]) -> None:
        for ref in objects:
            metrics.failing(ref.kind, ref.key, False)
            self._failing.discard(ref)

    def would_change(self, stack_id: StackId, plan: Sequence[Change]) -> None:
        described = [str(change) for change in plan]
        if described != self._planned.get(stack_id, []):
            for change in plan:
                log.info(f"would {change}", stack=stack_id, **({"risk": change.risk} if change.risk else {}))
        self._planned[stack_id] = described
        metrics.pending_changes(str(stack_id), len(plan))

    def forget(self, stack_id: StackId, objects: set[Ref]) -> None:
        self._planned.pop(stack_id, None)
        metrics.pending_changes(str(stack_id), 0)
        metrics.inherited(str(stack_id), 0)
        metrics.paused(str(stack_id), {}, self._clock)
        self.certificates(stack_id, ())
        self._forget_objects(objects)
        for usage in quota_usage(Stack(stack_id)):
            metrics.quota_usage(str(stack_id), usage.quota, None)


def _publication(deployment: Deployment) -> Json:
    """What the consumers of an endpoint service need to know, and the record that verifies its private name."""
    balancer = deployment.live and deployment.live.balancer()
    for service in endpoint_services_of(balancer) if balancer else ():
        return {"endpointService": {"name": service.name, "dnsRecord": service.dns_record or None}}
    return {}
