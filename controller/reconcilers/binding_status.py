"""A binding's Ready condition."""

from pkg.k8s.bindings import BINDING, Binding
from pkg.k8s.meta import Json, timestamp
from pkg.runtime.clock import Clock
from pkg.runtime.status import Statuses


def put_ready(statuses: Statuses, clock: Clock, binding: Binding, ready: bool, reason: str, message: str) -> None:
    status, generation = str(ready), binding.metadata.generation

    def patch_for(current: Binding) -> Json | None:
        old = next((found for found in current.status.conditions if found.type == "Ready"), None)
        said = old and (old.status, old.reason, old.message, old.observed_generation)
        if said == (status, reason, message, generation):
            return None
        since = old.last_transition_time if old and old.status == status else timestamp(clock.now())
        condition = {"type": "Ready", "status": status, "reason": reason, "message": message}
        timed = condition | {"observedGeneration": generation, "lastTransitionTime": since}
        return {"status": {"observedGeneration": generation, "conditions": [timed]}}

    statuses.put(BINDING, binding, "ready", patch_for)
