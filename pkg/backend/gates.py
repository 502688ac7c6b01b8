"""The conditions of readiness gates. An open gate is never shut again: the pod's own probes take over."""

from collections.abc import Callable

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
        """`healthy_after` is when the target was last seen not to be healthy.

        A gate that opens with a `reason` did not wait for a healthy target, so the metrics leave it out.
        """

        def count(before: Pod) -> None:
            old, now = before.gate_condition(name), self._clock.now()
            shut_for = now - seconds_of(old.last_transition_time) if old and old.last_transition_time else None
            metrics.gate_opened(before.namespace, name, shut_for, healthy_after and now - healthy_after)

        self._put(pod, name, "True", reason, message, on_written=None if reason else count)

    def keep_shut(self, pod: Pod, name: str, reason: str, message: str) -> None:
        self._put(pod, name, "False", reason, message, on_written=None)

    def _put(
        self, pod: Pod, name: str, status: str, reason: str, message: str, on_written: Callable[[Pod], None] | None
    ) -> None:
        def patch_for(current: Pod) -> Json | None:
            old = current.gate_condition(name)
            if not current.waits_for(name) or (
                old and (old.status, old.reason, old.message) == (status, reason, message)
            ):
                return None
            since = old.last_transition_time if old and old.status == status else timestamp(self._clock.now())
            condition = {"type": GATE_PREFIX + name, "status": status, "lastTransitionTime": since}
            return {"status": {"conditions": [condition | {"reason": reason or None, "message": message or None}]}}

        if pod.waits_for(name):
            priority = Priority.ENDPOINTS if status == "True" else Priority.EDIT
            self._statuses.put(POD, pod, name, patch_for, strategic=True, priority=priority, on_written=on_written)
