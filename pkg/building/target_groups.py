"""What all target groups for Services have in common: ports, address family, and the binding that fills them."""

from collections.abc import Sequence
from typing import NamedTuple

from pkg.annotations.syntax import whole_number
from pkg.building.balancers import EVERYBODY
from pkg.building.context import Context
from pkg.k8s.bindings import (
    BINDING,
    BindingSpec,
    GroupPeer,
    IpBlock,
    Networking,
    NetworkPort,
    NetworkRule,
    Peer,
    ServiceRef,
)
from pkg.k8s.core import Service, ServicePort
from pkg.k8s.meta import LabelSelector
from pkg.model.network import Subnet
from pkg.model.problems import ConfigError
from pkg.model.settings import Settings
from pkg.model.stack import BindingTemplate, HealthCheck, Stack, StackId, TargetGroup

TRAFFIC_PORT = "traffic-port"
PRESERVE_CLIENT_IP = "preserve_client_ip.enabled"
_TRANSPORTS = {"UDP": ("UDP",), "QUIC": ("UDP",), "TCP_UDP": ("TCP", "UDP"), "TCP_QUIC": ("TCP", "UDP")}


def transports(protocol: str) -> tuple[str, ...]:
    return _TRANSPORTS.get(protocol, ("TCP",))


def find_port(service: Service, wanted: int | str) -> ServicePort:
    if port := service.port(wanted):
        return port
    raise ConfigError(f"{service.ref} has no port {wanted}", f"Use one of its ports: {service.describe_ports()}")


def outside_group(context: Context, arn: str, namespace: str, shared_with: StackId | None = None) -> str:
    """A target group that an object names itself. One that we made for another namespace leads to that one's pods."""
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
    """Each target has a port of its own, so 1 will do for a port that pods know by name."""
    if target_type == "ip" and not settings.enabled("EnableIPTargetType"):
        raise ConfigError("ip targets are switched off by the feature gate EnableIPTargetType", "Use instance targets")
    found = target_port(port, target_type)
    if not found:
        raise ConfigError(
            f"port {port.port} of {service.ref} has no node port, which instance targets need",
            "Use the target type ip, or make the Service a NodePort",
        )
    return found if isinstance(found, int) else 1


def check_port(service: Service, wanted: str, target_type: str) -> str:
    if wanted == TRAFFIC_PORT:
        return wanted
    number = whole_number(wanted)
    found = target_port(find_port(service, wanted), target_type) if number is None else number
    if isinstance(found, str) or not 1 <= found <= 65535:
        raise ConfigError(
            f"{wanted} does not lead to a port's number", "Give a number from 1 to 65535, or traffic-port"
        )
    return str(found)


def local_check(port: str) -> HealthCheck:
    """For `externalTrafficPolicy: Local`: kube-proxy says at this port whether its node has a pod of the Service."""
    return HealthCheck(
        "HTTP", port, interval=10, timeout=6, healthy_threshold=2, unhealthy_threshold=2, path="/healthz"
    )


def address_family(service: Service, balancer_address_type: str) -> str:
    spec = service.spec
    # The API server gives a headless Service with no selector both families, whatever the cluster has.
    is_guess = spec.cluster_ip == "None" and not spec.selector and len(spec.ip_families) > 1
    if "IPv6" not in spec.ip_families or (is_guess and balancer_address_type == "ipv4"):
        return "ipv4"
    if balancer_address_type == "ipv4":
        raise ConfigError(f"{service.ref} has IPv6 addresses, and the load balancer has none", "Make it dualstack")
    return "ipv6"


def _from_group(source: str, *rules: Sequence[NetworkPort]) -> Networking:
    return Networking(tuple(NetworkRule((Peer(security_group=GroupPeer(source)),), tuple(ports)) for ports in rules))


def _separate_check_port(group: TargetGroup, port: int | str) -> int | None:
    checked = group.health_check.port
    return None if checked in (TRAFFIC_PORT, str(port)) else int(checked)


def alb_networking(settings: Settings, source: str | None, group: TargetGroup, port: int | str) -> Networking | None:
    if source is None:
        return None
    if settings.disable_restricted_sg_rules:
        return _from_group(source, [NetworkPort("TCP")])
    checked = group.health_check.port
    ports = [port, None if checked == TRAFFIC_PORT else int(checked), group.control_port]
    return _from_group(source, *([NetworkPort("TCP", found)] for found in ports if found))


def nlb_networking(settings: Settings, source: str | None, group: TargetGroup, port: int | str) -> Networking | None:
    if source is None:
        return None
    carried, checked = transports(group.protocol), _separate_check_port(group, port)
    if settings.disable_restricted_sg_rules:
        return _from_group(source, [NetworkPort(found) for found in ("TCP", "UDP") if found in ("TCP", *carried)])
    ports = [NetworkPort("UDP", port)] if "UDP" in carried else []
    ports += [NetworkPort("TCP", port)] if "TCP" in carried or not checked else []
    return _from_group(source, ports + ([NetworkPort("TCP", checked)] if checked else []))


def networking_by_port(
    settings: Settings, source: str | None, group: TargetGroup, port: int | str
) -> Networking | None:
    """What an NLB needs, with a rule for each port, as upstream writes it for Gateways."""
    found = nlb_networking(settings, source, group, port)
    if found is None or settings.disable_restricted_sg_rules:
        return found
    return Networking(tuple(NetworkRule(rule.peers, (one,)) for rule in found.ingress for one in rule.ports))


def _preserves_clients(context: Context, live: Stack, group: TargetGroup) -> bool:
    """An attribute that no annotation names keeps its live value, so what depends on it must follow that."""
    value = (group.attributes or {}).get(PRESERVE_CLIENT_IP)
    if value is None and (existing := next((found for found in live.target_groups if found.can_be(group)), None)):
        value = (context.facts.detail(live.id, existing.arn, "attributes") or {}).get(PRESERVE_CLIENT_IP)
    return group.target_type == "instance" if value is None else value.lower() in ("true", "1", "t")


class Clients(NamedTuple):
    """Where an NLB's traffic comes from."""

    scheme: str
    subnets: Sequence[Subnet]
    source_ranges: Sequence[str]
    checks_apart_from_udp: bool = False  # as upstream writes it for Gateways


def unguarded_networking(
    context: Context, live: Stack, group: TargetGroup, port: int | str, clients: Clients
) -> Networking:
    """For an NLB with no security group: nodes see the clients' addresses, or else those of the NLB's subnets."""

    def rule(cidrs: Sequence[str], *ports: NetworkPort) -> NetworkRule:
        return NetworkRule(tuple(Peer(IpBlock(cidr)) for cidr in cidrs), ports)

    family, carried, ranges = group.ip_address_type, transports(group.protocol), clients.source_ranges
    own = [cidr for subnet in clients.subnets for cidr in subnet.cidrs(family)]
    seen: Sequence[str] = own
    preserved = _preserves_clients(context, live, group)
    if preserved or "UDP" in carried:
        seen = ranges or (context.facts.vpc_cidrs(family) if clients.scheme == "internal" else [EVERYBODY[family]])
    rules = [rule(seen, *(NetworkPort(found, port) for found in carried))]
    checked = _separate_check_port(group, port)
    apart = group.protocol == "UDP" or ("UDP" in carried and clients.checks_apart_from_udp)
    if checked or apart or (preserved and ranges and not set(ranges) & set(EVERYBODY.values())):
        rules.append(rule(own, NetworkPort("TCP", checked or port)))
    return Networking(tuple(rules))


def binding_for(
    settings: Settings,
    group: TargetGroup,
    service: Service,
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


def selecting(labels: dict[str, str]) -> LabelSelector | None:
    return LabelSelector(labels) if labels else None
