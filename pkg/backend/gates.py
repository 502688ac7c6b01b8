"""The conditions of readiness gates. An open gate is never shut again: the pod's own probes take over."""

from pkg.backend import metrics
from pkg.k8s.meta import Json, seconds_of, timestamp
from pkg.k8s.pods import GATE_PREFIX, POD, Pod
from pkg.runtime.clock import Clock
from pkg.runtime.priority import Priority
from pkg.runtime.status import Statuses


class Gates:
    def __init__(self, statuses: Statuses, clock: Clock) -> None:
        self._statuses, self._clock = statuses, clock

    def open(
        self, pod: Pod, name: str, reason: str = "", message: str = "", healthy_after: float | None = None
    ) -> None:
        """`healthy_after` is when the target was last seen not to be healthy."""
        self._put(pod, name, "True", reason, message, healthy_after)

    def keep_shut(self, pod: Pod, name: str, reason: str, message: str) -> None:
        self._put(pod, name, "False", reason, message, None)

    def _put(self, pod: Pod, name: str, status: str, reason: str, message: str, healthy_after: float | None) -> None:
        is_counted = False  # the patch may be asked for many times

        def patch_for(current: Pod) -> Json | None:
            nonlocal is_counted
            old, now = current.gate_condition(name), self._clock.now()
            if not current.waits_for(name) or (
                old and (old.status, old.reason, old.message) == (status, reason, message)
            ):
                return None
            if status == "True" and not reason and not is_counted:
                is_counted = True
                shut_for = now - seconds_of(old.last_transition_time) if old and old.last_transition_time else None
                metrics.gate_opened(current.namespace, name, shut_for, healthy_after and now - healthy_after)
            since = old.last_transition_time if old and old.status == status else timestamp(now)
            condition = {"type": GATE_PREFIX + name, "status": status, "lastTransitionTime": since}
            return {"status": {"conditions": [condition | {"reason": reason or None, "message": message or None}]}}

        if pod.waits_for(name):
            priority = Priority.ENDPOINTS if status == "True" else Priority.EDIT
            self._statuses.put(POD, pod, name, patch_for, strategic=True, priority=priority)
