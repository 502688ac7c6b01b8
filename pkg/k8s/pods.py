"""Pods. A cluster has tens of thousands, so each is cut down on arrival and equal values are shared."""

import base64
import contextlib
from functools import lru_cache
from sys import intern
from typing import TypeVar

import msgspec

from pkg.k8s import pod_protobuf
from pkg.k8s.meta import Condition, Kind, Meta, Object, Struct
from pkg.k8s.pod_wire import CONTAINERS_READY, ContainerPort, Variable, WirePod

GATE_PREFIX = "target-health.elbv2.k8s.aws/"

V = TypeVar("V")


class QuicContainer(Struct, frozen=True):
    ports: tuple[ContainerPort, ...]
    variables: tuple[Variable, ...]


class Pod(Object, frozen=True):
    KIND = "Pod"
    node_name: str = ""
    ip: str = ""
    containers_ready: bool = False
    ports: tuple[ContainerPort, ...] = ()
    gates: tuple[str, ...] = ()  # the names of our readiness gates, as `gate_name` makes them
    gate_conditions: tuple[Condition, ...] = ()
    ready_since: str | None = None  # when its containers became ready
    has_own_interface: bool = False  # security groups for pods
    quic: tuple[QuicContainer, ...] = ()

    def gate_condition(self, gate: str) -> Condition | None:
        return next((c for c in self.gate_conditions if c.type == GATE_PREFIX + gate), None)

    def waits_for(self, gate: str) -> bool:
        condition = self.gate_condition(gate)
        return gate in self.gates and not (condition and condition.status == "True")

    def quic_server_id(self, port: int, variable: str) -> str | None:
        """The id of the container that has the port, or else of the first that has an id, as AWS spells it."""
        for container in sorted(self.quic, key=lambda c: all(p.container_port != port for p in c.ports)):
            for found in container.variables:
                if found.name == variable:
                    with contextlib.suppress(ValueError):
                        return "0x" + base64.b64decode(found.value, validate=True).hex()
        return None

    def intent(self) -> object:
        return self.metadata.uid, self.ip, self.containers_ready, self.deleting, self.node_name, self.has_own_interface


@lru_cache(maxsize=4096)
def _shared(value: V) -> V:
    return value


@lru_cache(maxsize=4096)
def _shared_labels(items: tuple[tuple[str, str], ...]) -> dict[str, str]:
    return {intern(key): value for key, value in items}


_NO_ANNOTATIONS: dict[str, str] = {}


def _slim(wire: WirePod) -> Pod:
    meta, spec = wire.metadata, wire.spec
    containers = spec.containers
    if spec.init_containers:
        containers += tuple(c for c in spec.init_containers if c.restart_policy == "Always")
    ready_since, ready = None, False
    for condition in wire.status.conditions:
        if condition.type == CONTAINERS_READY:
            ready, ready_since = condition.status == "True", condition.last_transition_time
    gates: tuple[str, ...] = ()
    gate_conditions: tuple[Condition, ...] = ()
    if spec.readiness_gates:
        types = [gate.condition_type for gate in spec.readiness_gates]
        gates = _shared(tuple(t.removeprefix(GATE_PREFIX) for t in types if t.startswith(GATE_PREFIX)))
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
            annotations=_NO_ANNOTATIONS,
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


def _gate_keys(pod: Pod) -> list[str]:
    return [f"{pod.namespace}/{name}" for name in pod.gates]


POD = Kind(Pod, "v1", "pods", indexes={"gate": _gate_keys}, wire=WirePod, slim=_slim, protobuf=pod_protobuf.read_page)
