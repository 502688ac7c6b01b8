"""Writing the conditions of readiness gates. An open gate is never shut again: the pod's own probes take over."""

from pkg.backend import metrics
from pkg.backend.readiness import GateState
from pkg.k8s.meta import Json, seconds_of, timestamp
from pkg.k8s.pods import GATE_PREFIX, POD, Pod
from pkg.runtime.clock import Clock
from pkg.runtime.priority import Priority
from pkg.runtime.status import Statuses


class Gates:
    def __init__(self, statuses: Statuses, clock: Clock) -> None:
        self._statuses = statuses
        self._clock = clock

    def put(self, pod: Pod, gate: str, state: GateState, last_unhealthy_at: float | None = None) -> None:
        """Have a gate's condition written in the background. `last_unhealthy_at` is for the metrics."""
        if not pod.waits_for(gate):
            return

        def measure(before: Pod) -> None:
            now = self._clock.now()
            condition = before.gate_condition(gate)
            if condition and condition.last_transition_time:
                metrics.gate_opened(before.namespace, gate, now - seconds_of(condition.last_transition_time))
            if last_unhealthy_at is not None:
                metrics.HEALTHY_TO_OPEN.observe(now - last_unhealthy_at)

        waited_for_health = state.is_open and not state.reason
        self._statuses.put(
            POD,
            pod,
            gate,
            lambda current: self._patch(current, gate, state),
            strategic=True,
            priority=Priority.ENDPOINTS if state.is_open else Priority.EDIT,
            on_written=measure if waited_for_health else None,
        )

    def _patch(self, pod: Pod, gate: str, state: GateState) -> Json | None:
        """The patch that gives a gate this state, or None if none is needed."""
        if not pod.waits_for(gate):
            return None
        status = str(state.is_open)
        old = pod.gate_condition(gate)
        if old and (old.status, old.reason, old.message) == (status, state.reason, state.message):
            return None
        since = old.last_transition_time if old and old.status == status else timestamp(self._clock.now())
        condition = {
            "type": GATE_PREFIX + gate,
            "status": status,
            "lastTransitionTime": since,
            "reason": state.reason or None,
            "message": state.message or None,
        }
        return {"status": {"conditions": [condition]}}
