"""Writes the annotation `lbc/status` on the objects of one source, and keeps the metric of failing objects."""

from collections.abc import Iterable

from controller.reconcilers import metrics
from controller.reconcilers.source import Source
from pkg.k8s.meta import STATUS_ANNOTATION, Json, Object, Ref
from pkg.k8s.status_annotation import has_finalizer, status_text
from pkg.runtime.status import Statuses


class StatusAnnotations:
    def __init__(self, source: Source, statuses: Statuses, *, enabled: bool) -> None:
        """`enabled` is the flag --status-annotation."""
        self._source = source
        self._statuses = statuses
        self._enabled = enabled
        self._failing: set[Ref] = set()  # since they were last `Applied`
        self.is_on_every_object = enabled and source.annotates

    def was_failing(self, obj: Object) -> bool:
        return obj.ref in self._failing

    def put(
        self, obj: Object, reason: str, message: str = "", *, inherited: bool = False, details: Json | None = None
    ) -> None:
        is_failing = reason in ("Invalid", "Failed")
        metrics.failing(obj.KIND, obj.key, is_failing)
        if is_failing or reason in ("Inherited", "Unguarded"):
            self._failing.add(obj.ref)
        elif reason == "Applied":
            self._failing.discard(obj.ref)

        has_one = STATUS_ANNOTATION in obj.metadata.annotations
        if not self._enabled:
            # Only once it is applied has the stored state surely taken the annotation's place as our record.
            if has_one and reason == "Applied":
                self._put_text(obj, None)
        # A Gateway has conditions, and gets the annotation only once it has been held, paused or unguarded.
        elif has_one or self._source.annotates or reason in ("Inherited", "Paused", "Unguarded"):
            self._put_text(obj, status_text(obj, reason, message, {"inherited": True} if inherited else details))

    def write_now(self, obj: Object) -> None:
        """Writes the object's status on this thread."""
        self._statuses.write_now(obj)

    def forget(self, objects: Iterable[Ref]) -> None:
        for ref in objects:
            metrics.failing(ref.kind, ref.key, False)
            self._failing.discard(ref)

    def _put_text(self, obj: Object, text: str | None) -> None:
        def patch_for(current: Object) -> Json | None:
            if not has_finalizer(current) or current.metadata.annotations.get(STATUS_ANNOTATION) == text:
                return None
            # With the version, it cannot land after the finalizer has gone.
            version = current.metadata.resource_version
            return {"metadata": {"annotations": {STATUS_ANNOTATION: text}, "resourceVersion": version}}

        self._statuses.put(self._source.kind, obj, STATUS_ANNOTATION, patch_for)
