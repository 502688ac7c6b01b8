"""What all target groups for Services have in common: ports, address family, and the binding that fills them."""

from pkg.annotations.syntax import whole_number
from pkg.building.context import Context
from pkg.k8s.bindings import (
    BINDING,
    BindingSpec,
    Networking,
    ServiceRef,
)
from pkg.k8s.core import Service, ServicePort
from pkg.k8s.meta import LabelSelector
from pkg.model.problems import ConfigError
from pkg.model.settings import Settings
from pkg.model.stack import BindingTemplate, HealthCheck, StackId, TargetGroup

TRAFFIC_PORT = "traffic-port"
_TRANSPORTS = {"UDP": ("UDP",), "QUIC": ("UDP",), "TCP_UDP": ("TCP", "UDP"), "TCP_QUIC": ("TCP", "UDP")}


def transports(protocol: str) -> tuple[str, ...]:
    return _TRANSPORTS.get(protocol, ("TCP",))


def find_port(service: Service, wanted: int | str) -> ServicePort:
    if port := service.port(wanted):
        return port
    raise ConfigError(f"{service.ref} has no port {wanted}", f"Use one of its ports: {service.describe_ports()}")


def outside_group(context: Context, arn: str, namespace: str, shared_with: StackId | None = None) -> str:
    """Checks a target group that an object names itself, and returns its ARN.

    One that we made for another namespace leads to that namespace's pods, and is refused.
    """
    made_for = context.facts.stack_of_group(arn)
    if made_for is None or made_for == shared_with:
        return arn
    if any(binding.namespace == namespace for binding in context.view.find(BINDING, "arn", arn, partial=True)):
        return arn
    raise ConfigError(
        f"the target group {arn} was made for another namespace", "Name a Service, or a target group of your own"
    )


def target_port(port: ServicePort, target_type: str) -> int | str:
    return port.node_port if target_type == "instance" else port.target_port or port.port


def group_port(settings: Settings, service: Service, port: ServicePort, target_type: str) -> int:
    """Returns the target group's port. Each target has its own, so 1 will do for a port that pods know by name."""
    if target_type == "ip" and not settings.enabled("EnableIPTargetType"):
        raise ConfigError("ip targets are switched off by the feature gate EnableIPTargetType", "Use instance targets")
    number = target_port(port, target_type)
    if not number:
        raise ConfigError(
            f"port {port.port} of {service.ref} has no node port, which instance targets need",
            "Use the target type ip, or make the Service a NodePort",
        )
    return number if isinstance(number, int) else 1


def check_port(service: Service, wanted: str, target_type: str) -> str:
    """Returns a health check's port as AWS takes it. A name is looked up among the Service's ports."""
    if wanted == TRAFFIC_PORT:
        return wanted
    number: int | str | None = whole_number(wanted)
    if number is None:
        number = target_port(find_port(service, wanted), target_type)
    if not isinstance(number, int) or not 1 <= number <= 65535:
        raise ConfigError(
            f"{wanted} does not lead to a port's number", "Give a number from 1 to 65535, or traffic-port"
        )
    return str(number)


def local_check(port: str) -> HealthCheck:
    """Returns the check for `externalTrafficPolicy: Local`. kube-proxy says there whether its node has a pod."""
    return HealthCheck(
        "HTTP", port, interval=10, timeout=6, healthy_threshold=2, unhealthy_threshold=2, path="/healthz"
    )


def address_family(service: Service, balancer_address_type: str) -> str:
    """Returns the address type of the Service's target group."""
    spec = service.spec
    # The API server gives a headless Service with no selector both families, whatever the cluster has.
    is_guess = spec.cluster_ip == "None" and not spec.selector and len(spec.ip_families) > 1
    if "IPv6" not in spec.ip_families or (is_guess and balancer_address_type == "ipv4"):
        return "ipv4"
    if balancer_address_type == "ipv4":
        raise ConfigError(f"{service.ref} has IPv6 addresses, and the load balancer has none", "Make it dualstack")
    return "ipv6"


def binding_for(
    settings: Settings,
    group: TargetGroup,
    service: Service,
    *,
    port: int | str,
    networking: Networking | None,
    nodes: LabelSelector | None,
    multi_cluster: bool,
) -> BindingTemplate:
    spec = BindingSpec(
        service_ref=ServiceRef(service.name, port),
        target_type=group.target_type,
        target_group_protocol=group.protocol,
        ip_address_type=group.ip_address_type,
        vpc_id=settings.aws_vpc_id,
        networking=networking,
        node_selector=nodes if group.target_type == "instance" else None,
        multi_cluster_target_group=multi_cluster,
    )
    return BindingTemplate(service.namespace, spec)


def node_selector(labels: dict[str, str]) -> LabelSelector | None:
    return LabelSelector(labels) if labels else None
