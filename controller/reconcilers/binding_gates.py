"""After a binding's pass: which gates the poller is to watch, and why the others stay shut."""

from collections.abc import Collection

from pkg.backend import metrics as target_metrics
from pkg.backend.resolver import Resolution
from pkg.k8s.bindings import Binding
from pkg.k8s.core import Service
from pkg.k8s.pods import Pod
from pkg.model.stack import Target


def waiting_for_health(binding: Binding, resolution: Resolution, registered: Collection[Target]) -> dict[Target, Pod]:
    pods = {target: backend.pod for target, backend in resolution.targets.items() if backend.pod}
    ungated = sum(binding.gate not in pod.gates for pod in pods.values())
    target_metrics.ungated(binding.namespace, binding.name, ungated)
    return {target: pod for target, pod in pods.items() if target in registered and pod.waits_for(binding.gate)}


def why_shut(pod: Pod, is_wanted: bool, service: Service | None, faults: Collection[str]) -> tuple[str, str] | None:
    """The reason and the message, for a pod that the poller does not watch."""
    if not pod.containers_ready or pod.deleting:
        return None
    if faults and (is_wanted or not service):
        return "RegistrationFailed", " ".join(faults)[:1000]
    if service is None or is_wanted:
        return None
    if service.spec.selector and not service.selects(pod.metadata.labels):
        return "NotSelected", f"{service.ref} does not select this pod"
    return "NoEndpoint", f"{service.ref} has no endpoint for this pod yet"
