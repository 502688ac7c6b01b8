"""Telling users how their stack is doing: events, the `lbc/status` annotation, and metrics."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from controller import metrics
from controller.parts import Parts
from controller.reconcilers.source import Source
from pkg.aws.errors import AwsError
from pkg.building.context import Build
from pkg.building.limits import quota_usage
from pkg.deploy.deployer import Progress
from pkg.deploy.plan import Change, Plan
from pkg.k8s.meta import STATUS_ANNOTATION, Json, Object, Ref
from pkg.model.routing import Rule
from pkg.model.stack import Stack, StackId
from pkg.runtime.log import Log

log = Log("dry-run")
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


@dataclass(frozen=True)
class Verdict:
    progress: Progress | None
    unready: list[Object]  # they have come from another group, and wait for a healthy target
    changed: bool


class Reporter:
    def __init__(self, parts: Parts, source: Source) -> None:
        self._parts, self._source, self._events = parts, source, parts.events
        self._planned: dict[StackId, list[str]] = {}

    def _annotate(self, obj: Object, reason: str, message: str = "") -> None:
        metrics.failing(obj.KIND, obj.key, reason in ("Invalid", "Failed"))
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

        self._parts.statuses.put(self._source.kind, obj, STATUS_ANNOTATION, patch_for)

    def judged(self, stack_id: StackId, build: Build, earlier: set[Ref]) -> None:
        for problem in build.problems:
            if obj := self._parts.find(problem.object):
                self._events.warning(obj, "FailedBuildModel" if problem.blocking else "CheckSetting", problem.detail)
        for obj in build.broken:
            self._annotate(
                obj, "Invalid", " ".join(p.detail for p in build.problems if p.blocking and p.object == obj.ref)
            )
        for ref in earlier - {obj.ref for obj in (*build.serving, *build.broken, *build.leaving)}:
            metrics.failing(ref.kind, ref.key, False)
        for usage in quota_usage(build.stack) if build.stack else ():
            metrics.quota_usage(str(stack_id), usage.quota, usage.ratio if usage.ratio >= 0.5 else None)

    def deployed(self, build: Build, verdict: Verdict) -> None:
        progress = verdict.progress
        for obj in build.serving if progress else ():
            assert progress
            moves = [move for move in progress.waiting.values() if obj in self._owners(build, move.group.owner)]
            if moves:
                self._annotate(obj, "Switching", f"waiting for a healthy target in {moves[0].group.name}")
            elif obj in verdict.unready or str(obj.ref) in progress.held_owners:
                self._annotate(obj, "Switching", "waiting for a healthy target")
            else:
                self._annotate(obj, "Applied")
                if verdict.changed and not progress.waiting:
                    self._events.normal(obj, "SuccessfullyReconciled", "Successfully reconciled")
        for move in progress.overdue if progress else ():
            for obj in self._owners(build, move.group.owner):
                self.overdue(
                    obj, f"the target group {move.group.name} has no healthy target, and gets its traffic all the same"
                )

    def overdue(self, obj: Object, wrong: str) -> None:
        waited = f"After {self._parts.settings.switch_timeout:.0f} s"
        self._events.warning(obj, "SwitchTimedOut", f"{waited}, {wrong}. Run `lbc explain` on this object.")

    def failed(self, objects: Iterable[Object], error: Exception) -> None:
        passing = isinstance(error, AwsError) and error.throttled
        for obj in objects:
            if not passing:
                self._events.warning(obj, "FailedDeployModel", str(error))
            self._annotate(obj, "Failed", str(error))

    def repaired(self, build: Build, change: Change[Any]) -> None:
        if isinstance(change.resource, Rule) and [found.name for found in change.fields] == ["tags"]:
            return  # the tag that repeats the priority is left to the audit on purpose
        metrics.REPAIRS.labels(change.noun).inc()
        for obj in self._owners(build, change.owner):
            self._events.warning(
                obj, "DriftRepaired", f"Something else had changed AWS or the cluster. Had to {change}."
            )

    def _owners(self, build: Build, owner: str) -> list[Object]:
        return [obj for obj in build.serving if str(obj.ref) == owner] or build.serving

    def would_change(self, stack_id: StackId, plan: Plan) -> None:
        described = [str(change) for change in plan]
        if described != self._planned.get(stack_id, []):
            for change in plan:
                log.info(f"would {change}", stack=stack_id, **({"risk": change.risk} if change.risk else {}))
        self._planned[stack_id] = described
        metrics.pending_changes(str(stack_id), len(plan))

    def forget(self, stack_id: StackId, objects: set[Ref]) -> None:
        self._planned.pop(stack_id, None)
        metrics.pending_changes(str(stack_id), 0)
        for ref in objects:
            metrics.failing(ref.kind, ref.key, False)
        for usage in quota_usage(Stack(stack_id)):
            metrics.quota_usage(str(stack_id), usage.quota, None)
