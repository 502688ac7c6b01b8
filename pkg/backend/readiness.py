"""When a pod's readiness gate opens, and the reason that it shows until then. These functions are pure.

A gate keeps a rollout from replacing targets that serve with targets that do not. A group that has never had a healthy
target has nothing to lose, so after PATIENCE its gates open all the same, and its later pods do not wait again.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from pkg.k8s.core import Service
from pkg.k8s.meta import seconds_of
from pkg.k8s.pods import Pod
from pkg.model.targets import LONGEST_REGISTRATION, Health

PATIENCE = 30.0  # seconds
_NEVER_HEALTHY = "NeverHealthy"
_NO_BINDING = "NoBinding"
_LONGEST_MESSAGE = 1000


class GateState(NamedTuple):
    """What a gate's condition is to say. An open gate has a reason only if it did not wait for a healthy target."""

    is_open: bool
    reason: str = ""
    message: str = ""


def shut(reason: str, message: str) -> GateState:
    return GateState(False, reason, message)


def opened(reason: str = "", message: str = "") -> GateState:
    return GateState(True, reason, message)


class GroupState(NamedTuple):
    """What decides a gate, besides the health of the pod's own targets."""

    has_served: bool = True  # it is known to have had a healthy target
    waited: float = 0  # seconds for which some gate has been waiting for it
    has_given_up: bool = False  # the gate of an earlier pod has opened for lack of one
    fails_open: bool = False  # it has unhealthy targets, which get the requests while none is healthy
    has_no_load_balancer: bool = False


def shows_health(pods: Iterable[Pod], gate: str) -> bool:
    """Whether the gate of one of these pods has opened for a healthy target."""
    return "" in _reasons_of_open_gates(pods, gate)


def has_given_up(pods: Iterable[Pod], gate: str) -> bool:
    """Whether the gate of one of these pods has opened because its patience ran out."""
    return not _reasons_of_open_gates(pods, gate).isdisjoint((_NEVER_HEALTHY, _NO_BINDING))


def _reasons_of_open_gates(pods: Iterable[Pod], gate: str) -> set[str]:
    conditions = (pod.gate_condition(gate) for pod in pods)
    return {condition.reason for condition in conditions if condition and condition.status == "True"}


def by_health(health: Sequence[Health], group: GroupState) -> GateState:
    """The gate of a registered pod. `health` has an entry for each of the pod's targets."""
    not_healthy = [target_health for target_health in health if not target_health.healthy]
    if not not_healthy:
        return opened()
    if group.has_no_load_balancer:
        return opened("NoLoadBalancer", "No load balancer uses the target group, so nothing can check it")
    state = shut(not_healthy[0].reason or not_healthy[0].state, not_healthy[0].description)
    return state if _is_worth_waiting_for(not_healthy[0], group) else _given_up(state)


def _is_worth_waiting_for(health: Health, group: GroupState) -> bool:
    if group.has_served:
        return True
    # A target in the state `initial` gets no requests, and AWS soon moves it on.
    is_on_its_way = health.registering or (health.state == "initial" and group.fails_open)
    if is_on_its_way:
        return group.waited < LONGEST_REGISTRATION
    return group.waited < PATIENCE and not group.has_given_up


def _given_up(state: GateState) -> GateState:
    why = state.message or state.reason
    return opened(_NEVER_HEALTHY, f"The target group has never had a healthy target, so this pod does not wait: {why}")


def in_empty_group(pod: Pod, state: GateState, has_given_up: bool, now: float) -> tuple[GateState, float | None]:
    """A shut gate of a group that has never served and has no target, and the seconds until it opens all the same."""
    if not pod.containers_ready:
        return state, None
    seconds_left = seconds_of(pod.ready_since or pod.metadata.creation_timestamp) + PATIENCE - now
    if has_given_up or seconds_left <= 0:
        return _given_up(state), None
    return state, seconds_left


def while_unregistered(pod: Pod, is_wanted: bool, service: Service | None, faults: Collection[str]) -> GateState | None:
    """The gate of a pod that is no registered target. None if there is nothing to add to the pod's own status."""
    if not pod.containers_ready or pod.deleting:
        return None
    if faults and (is_wanted or service is None):
        return shut("RegistrationFailed", " ".join(faults)[:_LONGEST_MESSAGE])
    if service is None or is_wanted:
        return None
    if service.spec.selector and not service.selects(pod.metadata.labels):
        return shut("NotSelected", f"{service.ref} does not select this pod")
    return shut("NoEndpoint", f"{service.ref} has no endpoint for this pod yet")


def without_binding(pod: Pod, name: str, is_hopeless: bool, now: float) -> tuple[GateState, float | None]:
    """The gate that names a binding which does not exist, and the seconds until it stops waiting for one.

    `is_hopeless` says that the binding has been deleted, or that an earlier pod has waited for it in vain.
    """
    seconds_left = seconds_of(pod.metadata.creation_timestamp) + PATIENCE - now
    if is_hopeless or seconds_left <= 0:
        return opened(_NO_BINDING, f"There is no TargetGroupBinding {name}"), None
    return shut("WaitingForBinding", f"There is no TargetGroupBinding {name} yet"), seconds_left


def of_deleted_binding(name: str) -> GateState:
    return opened(_NO_BINDING, f"The TargetGroupBinding {name} is deleted")
