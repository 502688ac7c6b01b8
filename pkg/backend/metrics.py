"""Metrics of targets and readiness gates. A binding's series go when it does."""

from prometheus_client import Counter, Gauge, Histogram

_BINDING = ["namespace", "name"]
_QUICK = (0.1, 0.25, 0.5, 1, 1.5, 2.5, 5, 10, 30, 60)
_GATE_SHUT = Histogram(
    "awslbc_readiness_gate_ready_seconds",
    "How long a gate was shut",
    _BINDING,
    buckets=(10, 30, 60, *range(120, 601, 60)),
)
HEALTHY_TO_OPEN = Histogram(
    "awslbc_target_healthy_to_gate_open_seconds",
    "From the last poll that found a target unwell to its open gate",
    buckets=_QUICK,
)
READY_TO_REGISTERED = Histogram(
    "awslbc_pod_ready_to_registered_seconds", "From a pod's containers being ready to its registration", buckets=_QUICK
)
_UNGATED = Gauge("awslbc_ungated_pods", "Pods behind a binding that lack its readiness gate", _BINDING)
_NO_SERVER_ID = Counter(
    "awslbc_quic_target_missing_server_id", "Pods left out of a QUIC group for lack of an id", _BINDING
)


def gate_opened(namespace: str, name: str, seconds_shut: float) -> None:
    _GATE_SHUT.labels(namespace, name).observe(seconds_shut)


def ungated(namespace: str, name: str, count: int) -> None:
    if count:
        _UNGATED.labels(namespace, name).set(count)
    else:
        _UNGATED.remove(namespace, name)


def server_id_missing(namespace: str, name: str, pods: int) -> None:
    if pods:
        _NO_SERVER_ID.labels(namespace, name).inc(pods)


def forget(namespace: str, name: str) -> None:
    for metric in (_GATE_SHUT, _UNGATED, _NO_SERVER_ID):
        metric.remove(namespace, name)


def forget_all() -> None:
    _UNGATED.clear()
