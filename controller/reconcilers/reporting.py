"""Telling users how their stack is doing: events, the `lbc/status` annotation, and metrics."""

import json
from collections.abc import Iterable, Sequence

from controller import metrics
from controller.reconcilers.source import Source
from pkg.aws.errors import AwsError
from pkg.building.context import INVALID, WORKING, Build, Standing
from pkg.building.limits import quota_usage
from pkg.deploy.change import Change
from pkg.deploy.deployer import Deployment
from pkg.k8s.meta import STATUS_ANNOTATION, Json, Object, Ref
from pkg.model.problems import Problem
from pkg.model.routing import Rule
from pkg.model.stack import Stack, StackId
from pkg.runtime.cache import Caches
from pkg.runtime.clock import Clock
from pkg.runtime.events import Events
from pkg.runtime.log import Log
from pkg.runtime.status import Statuses

log = Log("report")
STATUS_VERSION = 1
_JUDGED = ("alb.ingress.kubernetes.io/", "service.beta.kubernetes.io/", "kubernetes.io/ingress.class", "lbc/")
_MODULUS = 1_000_000_000_039
_LONGEST_MESSAGE = 1000


def annotations_checksum(obj: Object) -> int:
    """Simple enough for Argo CD's Lua to compute. docs/safety.md defines it."""
    judged = sorted(item for item in obj.metadata.annotations.items() if item[0].startswith(_JUDGED))
    text = "".join(f"{key}={value}\n" for key, value in judged if key != STATUS_ANNOTATION)
    return int.from_bytes(text.encode()) % _MODULUS


def _has_finalizer(obj: Object) -> bool:
    return any(".k8s.aws/" in finalizer for finalizer in obj.metadata.finalizers)


def _status(obj: Object, reason: str, message: str = "") -> str:
    status = {
        "version": STATUS_VERSION,
        "generation": obj.metadata.generation,
        "annotations": annotations_checksum(obj),
    }
    why = {"message": message[:_LONGEST_MESSAGE]} if message else {}
    return json.dumps(status | {"applied": reason == "Applied", "reason": reason} | why, separators=(",", ":"))


def judged_already(obj: Object) -> bool:
    """Whether an earlier leader, or upstream, seems to have dealt with the object as it is."""
    status = obj.metadata.annotations.get(STATUS_ANNOTATION)
    if status is None or obj.deleting:
        return _has_finalizer(obj) and not obj.deleting
    return status.startswith(_status(obj, "").partition('"applied"')[0])


def was_interrupted(obj: Object) -> bool:
    """Whether an earlier leader may have been writing to AWS for it just now."""
    status = obj.metadata.annotations.get(STATUS_ANNOTATION)
    return status is not None and (not judged_already(obj) or '"reason":"Switching"' in status)


def _was_failing(obj: Object) -> bool:
    status = obj.metadata.annotations.get(STATUS_ANNOTATION, "")
    return '"reason":"Invalid"' in status or '"reason":"Failed"' in status


class Reporter:
    def __init__(self, source: Source, caches: Caches, statuses: Statuses, events: Events, clock: Clock) -> None:
        self._source = source
        self._caches = caches
        self._statuses = statuses
        self._events = events
        self._clock = clock
        self._planned: dict[StackId, list[str]] = {}
        self._failing: set[Ref] = set()

    def _annotate(self, obj: Object, reason: str, message: str = "") -> None:
        is_failing = reason in ("Invalid", "Failed")
        metrics.failing(obj.KIND, obj.key, is_failing)
        if is_failing:
            self._failing.add(obj.ref)
        if not self._source.annotates:
            return
        text = _status(obj, reason, message)

        def patch_for(current: Object) -> Json | None:
            if not _has_finalizer(current) or current.metadata.annotations.get(STATUS_ANNOTATION) == text:
                return None
            # With the version, it cannot land after the finalizer has gone.
            return {
                "metadata": {
                    "annotations": {STATUS_ANNOTATION: text},
                    "resourceVersion": current.metadata.resource_version,
                }
            }

        self._statuses.put(self._source.kind, obj, STATUS_ANNOTATION, patch_for)

    def judged(self, stack_id: StackId, build: Build, earlier: set[Ref]) -> None:
        errors: dict[Ref, list[str]] = {}
        for problem in build.problems:
            if obj := self._caches.find(problem.object):
                self._events.warning(obj, "FailedBuildModel" if problem.blocking else "CheckSetting", problem.detail)
            if problem.blocking:
                errors.setdefault(problem.object, []).append(problem.detail)
        for obj in build.objects(*INVALID):
            self._annotate(obj, "Invalid", " ".join(errors.get(obj.ref, ())))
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
            owners = [obj for owner in failure.told if (obj := self._caches.find(Ref.parse(owner)))]
            if not owners and not failure.cleanup:
                owners = deployment.build.objects(*WORKING)
            if not owners:
                log.warning(str(fault))
            for obj in owners:
                self._events.warning(obj, "FailedDeployModel", str(fault))
                field = "spec" if failure.is_refusal else "deployment"
                problems.append(Problem(obj.ref, field, fault.wrong, fault.remedy))
        return problems

    def deployed(self, deployment: Deployment) -> None:
        changed = {owner for change in deployment.made for owner in change.owners}
        for obj in deployment.build.objects(*WORKING, Standing.SET_ASIDE, Standing.LEAVING):
            owner = str(obj.ref)
            is_leaving = deployment.build.standings[obj.ref][1] is Standing.LEAVING
            failures = [one for one in deployment.failures if owner in one.told or not one.told]
            if failures := [one for one in failures if not one.cleanup]:
                reason = "Invalid" if failures[0].is_refusal else "Failed"
                self._annotate(obj, reason, " ".join(str(one.explained()) for one in failures))
            elif owner in deployment.waiting and not is_leaving:
                self._annotate(obj, "Switching", f"waiting for {deployment.waiting[owner]}")
            elif not is_leaving:
                self._applied(obj, changed=owner in changed)
        for owner, wrong in deployment.overdue:
            if found := self._caches.find(Ref.parse(owner)):
                message = f"After the longest wait, {wrong}. Run `lbc explain` on this object."
                self._events.warning(found, "SwitchTimedOut", message)

    def _applied(self, obj: Object, *, changed: bool) -> None:
        """The last event of an object that has been mended says so, though it may have had that event before."""
        if obj.ref in self._failing:
            self._failing.discard(obj.ref)
            self._events.forget(obj, "SuccessfullyReconciled", "FailedBuildModel", "FailedDeployModel")
            changed = True
        if changed or _was_failing(obj):
            self._events.normal(obj, "SuccessfullyReconciled", "Successfully reconciled")
        self._annotate(obj, "Applied")

    def failed(self, objects: Iterable[Object], error: Exception) -> None:
        is_throttling = isinstance(error, AwsError) and error.throttled
        for obj in objects:
            if not is_throttling:
                self._events.warning(obj, "FailedDeployModel", str(error))
            self._annotate(obj, "Failed", str(error))

    def repaired(self, build: Build, change: Change) -> None:
        if isinstance(change.resource, Rule) and [found.name for found in change.fields] == ["tags"]:
            return  # the tag that repeats the priority is left to the audit on purpose
        metrics.REPAIRS.labels(change.noun).inc()
        working = build.objects(*WORKING)
        for obj in [obj for obj in working if str(obj.ref) in change.owners] or working:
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
        self._forget_objects(objects)
        for usage in quota_usage(Stack(stack_id)):
            metrics.quota_usage(str(stack_id), usage.quota, None)
