"""The kind Pod. A list arrives in protobuf, and all else in JSON. A test checks that both readers agree."""

from pkg.k8s import pod_json, pod_protobuf
from pkg.k8s.meta import Kind
from pkg.k8s.slim_pod import GATE_PREFIX, Pod

__all__ = ["GATE_PREFIX", "POD", "Pod"]


def _gate_keys(pod: Pod) -> list[str]:
    return [f"{pod.namespace}/{name}" for name in pod.gates]


POD = Kind(
    Pod,
    "v1",
    "pods",
    indexes={"gate": _gate_keys},
    wire=pod_json.WirePod,
    slim=pod_json.slim,
    protobuf=pod_protobuf.read_page,
)
