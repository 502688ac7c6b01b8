"""The `networking` of a binding: which traffic the nodes' security groups must admit for one target group.

In each function `port` is the port at which the targets listen. `source` is the load balancer's security group that
the nodes are to admit, or None if their rules are not ours to keep.
"""

from collections.abc import Sequence
from typing import NamedTuple

from pkg.building.context import Context
from pkg.building.security_groups import EVERYBODY
from pkg.building.target_groups import TRAFFIC_PORT, transports
from pkg.k8s.bindings import GroupPeer, IpBlock, Networking, NetworkPort, NetworkRule, Peer
from pkg.model.network import Subnet
from pkg.model.set_by_us import group_place, is_set_by_us
from pkg.model.settings import Settings
from pkg.model.stack import PRESERVE_CLIENT_IP, Stack, TargetGroup


def alb_networking(settings: Settings, source: str | None, group: TargetGroup, port: int | str) -> Networking | None:
    """Admits an ALB to the targets' port, their health check and their control port."""
    if source is None:
        return None
    if settings.disable_restricted_sg_rules:
        return Networking((_from_group(source, NetworkPort("TCP")),))
    check_port = None if group.health_check.port == TRAFFIC_PORT else int(group.health_check.port)
    numbers = filter(None, [port, check_port, group.control_port])
    return Networking(tuple(_from_group(source, NetworkPort("TCP", number)) for number in numbers))


def nlb_networking(settings: Settings, source: str | None, group: TargetGroup, port: int | str) -> Networking | None:
    """Admits an NLB that has security groups. Health checks are always TCP."""
    if source is None:
        return None
    carried, check_port = transports(group.protocol), _separate_check_port(group, port)
    ports = []
    if settings.disable_restricted_sg_rules:
        ports.append(NetworkPort("TCP"))
        if "UDP" in carried:
            ports.append(NetworkPort("UDP"))
    else:
        if "UDP" in carried:
            ports.append(NetworkPort("UDP", port))
        if "TCP" in carried or not check_port:
            ports.append(NetworkPort("TCP", port))
        if check_port:
            ports.append(NetworkPort("TCP", check_port))
    return Networking((_from_group(source, *ports),))


def networking_by_port(
    settings: Settings, source: str | None, group: TargetGroup, port: int | str
) -> Networking | None:
    """Admits what `nlb_networking` does, with a rule for each port, as upstream writes it for Gateways."""
    networking = nlb_networking(settings, source, group, port)
    if networking is None or settings.disable_restricted_sg_rules:
        return networking
    rules = (NetworkRule(rule.peers, (admitted,)) for rule in networking.ingress for admitted in rule.ports)
    return Networking(tuple(rules))


class Clients(NamedTuple):
    """Where an NLB's traffic comes from."""

    scheme: str
    subnets: Sequence[Subnet]
    source_ranges: Sequence[str]
    checks_apart_from_udp: bool = False  # as upstream writes it for Gateways


def networking_by_address(
    context: Context, live: Stack, group: TargetGroup, port: int | str, clients: Clients
) -> Networking:
    """Admits an NLB that has no security group: nodes see the clients' addresses, or else those of its subnets."""
    family, carried, ranges = group.ip_address_type, transports(group.protocol), clients.source_ranges
    subnet_cidrs = [cidr for subnet in clients.subnets for cidr in subnet.cidrs(family)]
    sees_clients = preserves_clients(context, live, group)
    senders: Sequence[str]
    if not sees_clients and "UDP" not in carried:
        senders = subnet_cidrs
    elif ranges:
        senders = ranges
    elif clients.scheme == "internal":
        senders = context.facts.vpc_cidrs(family)
    else:
        senders = [EVERYBODY[family]]
    rules = [_from_cidrs(senders, *(NetworkPort(transport, port) for transport in carried))]

    # Health checks come from the NLB's subnets by TCP, which the first rule may not admit.
    check_port = _separate_check_port(group, port)
    is_udp = group.protocol == "UDP" or ("UDP" in carried and clients.checks_apart_from_udp)
    admits_only_ranges = sees_clients and ranges and set(ranges).isdisjoint(EVERYBODY.values())
    if check_port or is_udp or admits_only_ranges:
        rules.append(_from_cidrs(subnet_cidrs, NetworkPort("TCP", check_port or port)))
    return Networking(tuple(rules))


def _from_group(source: str, *ports: NetworkPort) -> NetworkRule:
    return NetworkRule((Peer(security_group=GroupPeer(source)),), ports)


def _from_cidrs(cidrs: Sequence[str], *ports: NetworkPort) -> NetworkRule:
    return NetworkRule(tuple(Peer(IpBlock(cidr)) for cidr in cidrs), ports)


def _separate_check_port(group: TargetGroup, port: int | str) -> int | None:
    """Returns the health check's port if it is not the targets' own."""
    check_port = group.health_check.port
    return None if check_port in (TRAFFIC_PORT, str(port)) else int(check_port)


def preserves_clients(context: Context, live: Stack, group: TargetGroup) -> bool:
    """Whether targets are to see the clients' addresses. Unless that is named, a live value stays if it is not ours."""
    value = (group.attributes or {}).get(PRESERVE_CLIENT_IP)
    if value is None:
        value = live_preservation(context, live, group)
        if is_set_by_us(context.state, group_place(group), PRESERVE_CLIENT_IP, value):
            value = None
    return group.preserves_clients(value)


def live_preservation(context: Context, live: Stack, group: TargetGroup) -> str | None:
    """Returns the value of PRESERVE_CLIENT_IP that the group has in AWS, if it exists."""
    existing = next((live_group for live_group in live.target_groups if live_group.can_be(group)), None)
    attributes = context.facts.detail(live.id, existing.arn, "attributes") if existing else None
    return (attributes or {}).get(PRESERVE_CLIENT_IP)
