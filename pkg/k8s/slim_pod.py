"""What we keep of a pod. A cluster has tens of thousands, so each is cut down and equal values are shared."""

import base64
import contextlib
from collections.abc import Iterable

from pkg.k8s.meta import Condition, Object, Struct

GATE_PREFIX = "target-health.elbv2.k8s.aws/"
QUIC_CONTAINERS = "service.beta.kubernetes.io/aws-load-balancer-quic-enabled-containers"
CONTAINERS_READY = "ContainersReady"
OWN_INTERFACE = "vpc.amazonaws.com/pod-eni"
SIDECAR = "Always"  # the restart policy of an init container that runs beside the others
NO_ANNOTATIONS: dict[str, str] = {}


def our_gates(condition_types: Iterable[str]) -> tuple[str, ...]:
    """The names of those of a pod's readiness gates that are ours."""
    return tuple(name.removeprefix(GATE_PREFIX) for name in condition_types if name.startswith(GATE_PREFIX))


class ContainerPort(Struct, frozen=True):
    container_port: int
    name: str = ""


class Variable(Struct, frozen=True):
    name: str
    value: str = ""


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
            for env in container.variables:
                if env.name == variable:
                    with contextlib.suppress(ValueError):
                        return "0x" + base64.b64decode(env.value, validate=True).hex()
        return None

    def intent(self) -> object:
        return self.metadata.uid, self.ip, self.containers_ready, self.deleting, self.node_name, self.has_own_interface
