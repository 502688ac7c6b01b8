"""Reads a pod from JSON."""

from functools import lru_cache
from sys import intern
from typing import TypeVar

import msgspec

from pkg.k8s.meta import Condition, Meta, Struct
from pkg.k8s.slim_pod import (
    CONTAINERS_READY,
    GATE_PREFIX,
    NO_ANNOTATIONS,
    OWN_INTERFACE,
    QUIC_CONTAINERS,
    SIDECAR,
    ContainerPort,
    Pod,
    QuicContainer,
    Variable,
    our_gates,
)

V = TypeVar("V")


class Annotations(Struct, frozen=True, rename={"interface": OWN_INTERFACE, "quic": QUIC_CONTAINERS}):
    interface: str | None = None
    quic: str | None = None


class PodMeta(Struct, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    labels: dict[str, str] = {}
    annotations: Annotations = Annotations()


class Container(Struct, frozen=True):
    ports: tuple[ContainerPort, ...] = ()
    restart_policy: str = ""
    env: msgspec.Raw = msgspec.Raw(b"[]")  # decoded only for the few pods that serve QUIC


class ReadinessGate(Struct, frozen=True):
    condition_type: str


class Spec(Struct, frozen=True):
    node_name: str = ""
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    readiness_gates: tuple[ReadinessGate, ...] = ()


class Status(Struct, frozen=True, rename={"pod_ip": "podIP"}):
    pod_ip: str = ""
    conditions: tuple[Condition, ...] = ()


class WirePod(Struct, frozen=True):
    metadata: PodMeta
    spec: Spec = Spec()
    status: Status = Status()


@lru_cache(maxsize=4096)
def _shared(value: V) -> V:
    return value


@lru_cache(maxsize=4096)
def _shared_labels(items: tuple[tuple[str, str], ...]) -> dict[str, str]:
    return {intern(key): value for key, value in items}


def slim(wire: WirePod) -> Pod:
    meta, spec = wire.metadata, wire.spec
    containers = spec.containers
    if spec.init_containers:
        containers += tuple(c for c in spec.init_containers if c.restart_policy == SIDECAR)
    ready_since, ready = None, False
    for condition in wire.status.conditions:
        if condition.type == CONTAINERS_READY:
            ready, ready_since = condition.status == "True", condition.last_transition_time
    gates: tuple[str, ...] = ()
    gate_conditions: tuple[Condition, ...] = ()
    if spec.readiness_gates:
        gates = _shared(our_gates(gate.condition_type for gate in spec.readiness_gates))
        gate_conditions = tuple(c for c in wire.status.conditions if c.type.startswith(GATE_PREFIX))
    quic: tuple[QuicContainer, ...] = ()
    if meta.annotations.quic is not None:
        quic = tuple(QuicContainer(c.ports, msgspec.json.decode(c.env, type=tuple[Variable, ...])) for c in containers)
    return Pod(
        Meta(
            name=meta.name,
            namespace=intern(meta.namespace),
            uid=meta.uid,
            resource_version=meta.resource_version,
            creation_timestamp=_shared(meta.creation_timestamp),
            deletion_timestamp=meta.deletion_timestamp,
            labels=_shared_labels(tuple(meta.labels.items())),
            annotations=NO_ANNOTATIONS,
        ),
        node_name=intern(spec.node_name),
        ip=wire.status.pod_ip,
        containers_ready=ready,
        ports=_shared(tuple([port for container in containers for port in container.ports])),
        gates=gates,
        gate_conditions=gate_conditions,
        ready_since=_shared(ready_since),
        has_own_interface=meta.annotations.interface is not None,
        quic=quic,
    )
