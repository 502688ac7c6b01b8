"""When a pod's readiness gate opens, and the reason that it shows until then. These functions are pure."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from pkg.k8s.core import Service
from pkg.k8s.meta import seconds_of
from pkg.k8s.pods import Pod
from pkg.model.targets import Health

BINDING_PATIENCE = 300.0  # seconds from a pod's creation for which its gate waits for a binding that does not exist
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


def by_health(health: Sequence[Health], has_no_load_balancer: bool) -> GateState:
    """The gate of a registered pod. `health` has an entry for each of the pod's targets."""
    not_healthy = [target_health for target_health in health if not target_health.healthy]
    if not not_healthy:
        return opened()
    if has_no_load_balancer:
        return opened("NoLoadBalancer", "No load balancer uses the target group, so nothing can check it")
    return shut(not_healthy[0].reason or not_healthy[0].state, not_healthy[0].description)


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


def without_binding(pod: Pod, name: str, has_existed: bool, now: float) -> tuple[GateState, float | None]:
    """The gate that names a binding which does not exist, and the seconds until it stops waiting for one."""
    seconds_left = seconds_of(pod.metadata.creation_timestamp) + BINDING_PATIENCE - now
    if has_existed or seconds_left <= 0:
        return opened("NoBinding", f"There is no TargetGroupBinding {name}"), None
    return shut("WaitingForBinding", f"There is no TargetGroupBinding {name} yet"), seconds_left


def of_deleted_binding(name: str) -> GateState:
    return opened("NoBinding", f"The TargetGroupBinding {name} is deleted")
