"""The target group for one port of a Service behind an NLB. The annotations are always those of the NLB's Service."""

from msgspec.structs import replace

from pkg.annotations import nlb
from pkg.annotations.declaration import Reader
from pkg.annotations.syntax import BOOLEAN
from pkg.building import node_access, target_groups
from pkg.k8s.bindings import Networking
from pkg.k8s.core import Service, ServicePort
from pkg.model.names import resource_name
from pkg.model.stack import PRESERVE_CLIENT_IP, PROXY_PROTOCOL, HealthCheck, TargetGroup
from pkg.service.balancer import BalancerSetup
from pkg.service.classification import group_of


def target_type_of(setup: BalancerSetup) -> str:
    is_legacy_ip = setup.reader.get(nlb.TYPE) == "nlb-ip"
    named = setup.reader.lenient(is_legacy_ip).get_or(nlb.TARGET_TYPE, setup.context.settings.default_target_type)
    return "ip" if is_legacy_ip else named


def build_target_group(
    setup: BalancerSetup, group_id: str, service: Service, port: ServicePort, protocol: str
) -> TargetGroup:
    settings, reader = setup.context.settings, setup.reader
    target_type = target_type_of(setup)
    number = target_groups.group_port(settings, service, port, target_type)
    check = _health_check(setup, service, target_type)
    uids = ("" if service.key == setup.service.key else setup.service.metadata.uid) + service.metadata.uid
    uids += group_of(setup.live.id)  # while it moves, a Service has target groups in two stacks
    hashed = [settings.cluster_name, uids, number, port.port, target_type, protocol, check.protocol, check.interval]
    group = TargetGroup(
        id=group_id,
        name=resource_name(service.key, *hashed),
        target_type=target_type,
        protocol=protocol,
        port=number,
        health_check=check,
        ip_address_type=target_groups.address_family(service, setup.balancer.ip_address_type),
        attributes=_attributes(reader, port.port),
        tags=setup.balancer.tags,
        owner=setup.service.ref,
    )
    group = _with_client_addresses(setup, group)
    networking = _networking(setup, group, target_groups.target_port(port, target_type))
    if target_type == "ip":
        reader.warn_if_set("the targets are pods", nlb.NODE_LABELS)
    nodes = None if target_type == "ip" else target_groups.node_selector(reader.value(nlb.NODE_LABELS))
    multi_cluster = reader.value(nlb.MULTI_CLUSTER)
    return replace(
        group,
        binding=target_groups.binding_for(
            settings, group, service, port=port.port, networking=networking, nodes=nodes, multi_cluster=multi_cluster
        ),
    )


def _health_check(setup: BalancerSetup, service: Service, target_type: str) -> HealthCheck:
    reader, spec = setup.reader, service.spec
    check = HealthCheck(
        "TCP", target_groups.TRAFFIC_PORT, interval=10, timeout=10, healthy_threshold=3, unhealthy_threshold=3, path="/"
    )
    if (target_type, spec.external_traffic_policy, spec.type) == ("instance", "Local", "LoadBalancer"):
        check = target_groups.local_check(str(spec.health_check_node_port))
    port = check.port
    if (named := reader.get(nlb.CHECK_PORT)) is not None:
        with reader.at(nlb.CHECK_PORT):
            port = target_groups.check_port(service, named, target_type)
    protocol = reader.get_or(nlb.CHECK_PROTOCOL, check.protocol)
    advanced = setup.context.settings.enabled("NLBHealthCheckAdvancedConfig")
    if not advanced:
        reader.warn_if_set("the feature gate NLBHealthCheckAdvancedConfig is off", nlb.CHECK_TIMEOUT, nlb.SUCCESS_CODES)
    if protocol == "TCP":
        reader.warn_if_set("the health check is TCP", nlb.CHECK_PATH, nlb.SUCCESS_CODES)
    return HealthCheck(
        protocol=protocol,
        port=port,
        interval=reader.get_or(nlb.CHECK_INTERVAL, check.interval),
        timeout=reader.get_or(nlb.CHECK_TIMEOUT, check.timeout) if advanced else check.timeout,
        healthy_threshold=reader.get_or(nlb.HEALTHY_COUNT, check.healthy_threshold),
        unhealthy_threshold=reader.get_or(nlb.UNHEALTHY_COUNT, check.unhealthy_threshold),
        path=None if protocol == "TCP" else reader.get(nlb.CHECK_PATH) or check.path,
        http_codes=reader.value(nlb.SUCCESS_CODES) if advanced and protocol != "TCP" else None,
    )


def _attributes(reader: Reader, port: int) -> dict[str, str]:
    for_port = {key: value for key, value in reader.value(nlb.PORT_ATTRIBUTES, str(port)).items() if value}
    attributes = {PROXY_PROTOCOL: "false"} | reader.value(nlb.GROUP_ATTRIBUTES) | for_port
    if (ports := reader.get(nlb.PROXY_PORTS)) is not None:
        attributes[PROXY_PROTOCOL] = str(port in ports).lower()
    if reader.get(nlb.PROXY_PROTOCOL):
        attributes[PROXY_PROTOCOL] = "true"
    try:
        BOOLEAN.parse(value := attributes.get(PRESERVE_CLIENT_IP, "true"))
    except ValueError:
        reader.error(nlb.GROUP_ATTRIBUTES, f"{PRESERVE_CLIENT_IP} is {value!r}", "Give true or false")
    return {key: value for key, value in attributes.items() if value or key != PROXY_PROTOCOL}


def _with_client_addresses(setup: BalancerSetup, group: TargetGroup) -> TargetGroup:
    """Has the group preserve its clients' addresses where only the nodes' rules can apply the source ranges.

    One that serves with ranges and without that, as upstream builds it, is left so. To tell it from one whose ranges
    are new, we remember each group that we have seen with none.
    """
    attributes = group.attributes or {}
    is_decided = PRESERVE_CLIENT_IP in attributes or "UDP" in target_groups.transports(group.protocol)
    if is_decided or setup.security.groups or not setup.reader.get_or(nlb.MANAGE_NODE_RULES, True):
        return group
    securing = f"sources:{group.id}"
    hides_clients = not group.preserves_clients(node_access.live_preservation(setup.context, setup.live, group))
    # Targets go on seeing their clients when the ranges go, so that only the nodes' rules change.
    preserving = f"preserves:{group.id}"
    if not setup.limits_sources and not setup.was_securing(preserving):
        if hides_clients:
            setup.securing.add(securing)
        return group
    forwarded = setup.live.forwarded_groups()
    if hides_clients and any(live.can_be(group) and live.arn in forwarded for live in setup.live.target_groups):
        if not (setup.was_securing(securing) or setup.was_securing(preserving)):
            return group
        setup.securing.add(securing)
    if not hides_clients and group.target_type == "instance":
        return group
    setup.securing.add(preserving)
    return replace(group, attributes=attributes | {PRESERVE_CLIENT_IP: "true"})


def _networking(setup: BalancerSetup, group: TargetGroup, port: int | str) -> Networking | None:
    context = setup.context
    if setup.security.groups:
        return node_access.nlb_networking(context.settings, setup.security.source, group, port)
    if not setup.reader.get_or(nlb.MANAGE_NODE_RULES, True):
        return None
    clients = node_access.Clients(setup.balancer.scheme, setup.subnets, setup.source_ranges)
    return node_access.networking_by_address(context, setup.live, group, port, clients)
