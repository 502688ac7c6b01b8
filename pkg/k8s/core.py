"""Services, Nodes, Namespaces, Secrets and ConfigMaps."""

from collections.abc import Iterator, Mapping

from msgspec import field

from pkg.k8s.meta import Kind, Object, Struct


class PortStatus(Struct, frozen=True):
    port: int
    protocol: str = ""


class Address(Struct, frozen=True):
    hostname: str = ""
    ip: str = ""
    ports: tuple[PortStatus, ...] = ()


class Addresses(Struct, frozen=True):
    ingress: tuple[Address, ...] = ()


class LoadBalancerStatus(Struct, frozen=True):
    load_balancer: Addresses = Addresses()


class ServicePort(Struct, frozen=True):
    port: int
    name: str = ""
    protocol: str = "TCP"
    target_port: int | str = 0
    node_port: int = 0
    app_protocol: str = ""


class ServiceSpec(Struct, frozen=True):
    type: str = "ClusterIP"
    selector: dict[str, str] = {}
    ports: tuple[ServicePort, ...] = ()
    cluster_ip: str = field(default="", name="clusterIP")
    ip_families: tuple[str, ...] = ()
    load_balancer_class: str | None = None
    load_balancer_source_ranges: tuple[str, ...] = ()
    external_traffic_policy: str = ""
    health_check_node_port: int = 0
    publish_not_ready_addresses: bool = False


class Service(Object, frozen=True):
    KIND = "Service"
    spec: ServiceSpec = ServiceSpec()
    status: LoadBalancerStatus = LoadBalancerStatus()

    def port(self, wanted: int | str, protocol: str | None = None) -> ServicePort | None:
        """The port with this number or name. A number may be listed for both TCP and UDP."""
        ports = [port for port in self.spec.ports if wanted in (port.port, port.name)]
        return next((port for port in ports if port.protocol == protocol), ports[0] if ports else None)

    def selects(self, labels: Mapping[str, str]) -> bool:
        return bool(self.spec.selector) and self.spec.selector.items() <= labels.items()

    def describe_ports(self) -> str:
        return ", ".join(f"{p.port} ({p.name})" if p.name else str(p.port) for p in self.spec.ports[:20]) or "none"


class Taint(Struct, frozen=True):
    key: str
    effect: str = ""


class NodeSpec(Struct, frozen=True, rename={"provider_id": "providerID"}):
    provider_id: str = ""
    taints: tuple[Taint, ...] = ()


class NodeCondition(Struct, frozen=True):
    type: str
    status: str


class NodeAddress(Struct, frozen=True):
    type: str
    address: str


class NodeStatus(Struct, frozen=True):
    conditions: tuple[NodeCondition, ...] = ()
    addresses: tuple[NodeAddress, ...] = ()


class Node(Object, frozen=True):
    KIND = "Node"
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()

    @property
    def ready(self) -> str:
        """True, False or Unknown."""
        return next((c.status for c in self.status.conditions if c.type == "Ready"), "False")

    @property
    def instance_id(self) -> str | None:
        last = self.spec.provider_id.rpartition("/")[2]
        return last if last.startswith("i-") else None

    @property
    def compute_type(self) -> str:
        return self.metadata.labels.get("eks.amazonaws.com/compute-type", "ec2")

    @property
    def zone(self) -> str | None:
        return self.metadata.labels.get("topology.kubernetes.io/zone")

    def intent(self) -> object:
        return self.metadata.labels, self.spec, self.ready


class Namespace(Object, frozen=True):
    KIND = "Namespace"


class Secret(Object, frozen=True):
    KIND = "Secret"
    data: dict[str, bytes] = {}

    def __repr__(self) -> str:
        return f"Secret({self.key})"

    def __rich_repr__(self) -> Iterator[str]:  # type: ignore[override]
        yield self.key


class ConfigMap(Object, frozen=True):
    KIND = "ConfigMap"
    data: dict[str, str] = {}


class Event(Object, frozen=True):
    KIND = "Event"


def _named_groups(service: Service) -> list[str]:
    """The shared NLBs that a Service asks for or still has a part in."""
    names = (
        name for key in ("lbc/group", "lbc/member-of") for name in service.metadata.annotations.get(key, "").split(",")
    )
    return [f"{service.namespace}/{name}" for name in names if name]


def label_keys(namespace: str, labels: Mapping[str, str]) -> list[str]:
    """For the index "selector", which finds the Services that ask for one of these labels."""
    return [f"{namespace}/{key}={value}" for key, value in labels.items()]


SERVICE = Kind(
    Service,
    "v1",
    "services",
    indexes={
        "namespace": lambda service: [service.namespace],
        "selector": lambda service: label_keys(service.namespace, service.spec.selector),
        "group": _named_groups,
    },
)
NODE = Kind(Node, "v1", "nodes", namespaced=False)
NAMESPACE = Kind(Namespace, "v1", "namespaces", namespaced=False)
SECRET = Kind(Secret, "v1", "secrets")
CONFIG_MAP = Kind(ConfigMap, "v1", "configmaps")
EVENT = Kind(Event, "v1", "events")
