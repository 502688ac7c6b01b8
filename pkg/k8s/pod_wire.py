"""A pod as it arrives, with only the fields that we read."""

import msgspec

from pkg.k8s.meta import Condition, Struct

QUIC_CONTAINERS = "service.beta.kubernetes.io/aws-load-balancer-quic-enabled-containers"
CONTAINERS_READY = "ContainersReady"
OWN_INTERFACE = "vpc.amazonaws.com/pod-eni"


class ContainerPort(Struct, frozen=True):
    container_port: int
    name: str = ""


class Variable(Struct, frozen=True):
    name: str
    value: str = ""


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


class Gate(Struct, frozen=True):
    condition_type: str


class Spec(Struct, frozen=True):
    node_name: str = ""
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    readiness_gates: tuple[Gate, ...] = ()


class Status(Struct, frozen=True, rename={"pod_ip": "podIP"}):
    pod_ip: str = ""
    conditions: tuple[Condition, ...] = ()


class WirePod(Struct, frozen=True):
    metadata: PodMeta
    spec: Spec = Spec()
    status: Status = Status()
