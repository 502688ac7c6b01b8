"""The annotations that show what is built for a Gateway in a dry run, or for a group of Ingresses."""

import json
from dataclasses import dataclass
from typing import Any

import msgspec

from pkg.k8s.meta import Kind, Object
from pkg.model.stack import Stack
from pkg.runtime.events import Events
from pkg.runtime.status import Statuses

_MOST_ANNOTATION_BYTES = 256 * 1024 - 2048  # the API server's limit, less room for `lbc/status`


@dataclass(frozen=True)
class PlanAnnotations:
    statuses: Statuses
    events: Events

    def put(self, kind: Kind[Any], obj: Object, key: str, stack: Stack | None) -> None:
        """Has the stack's plan written into the annotation. With no stack, the annotation is removed."""
        text = self._text(obj, key, stack) if stack else None
        if text is None and key not in obj.metadata.annotations:
            self.statuses.drop(obj, key)
            return
        patch = {"metadata": {"annotations": {key: text}}}
        self.statuses.put(kind, obj, key, lambda now: None if now.metadata.annotations.get(key) == text else patch)

    def _text(self, obj: Object, key: str, stack: Stack) -> str | None:
        from controller.reconcilers.upstream_plan import upstream_plan

        text = json.dumps(upstream_plan(stack), separators=(",", ":"), sort_keys=True)
        others = sum(len((name + value).encode()) for name, value in obj.metadata.annotations.items() if name != key)
        # The cache drops kubectl's copy of the object, which is about as large as the object.
        kubectl_copy = len(msgspec.json.encode(getattr(obj, "spec", None))) + others
        if len(text) + others + kubectl_copy <= _MOST_ANNOTATION_BYTES:
            return text
        message = f"annotation {key}: the plan has {len(text)} bytes, and does not fit. Use `lbc plan --live`."
        self.events.warning(obj, "PlanTooLarge", message)
        return None
