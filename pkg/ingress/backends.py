"""The target group for one port of one Service behind an Ingress."""

from dataclasses import dataclass

from msgspec.structs import replace

from pkg.annotations import alb
from pkg.annotations.declaration import Reader
from pkg.building import node_access, target_groups
from pkg.building.context import Context
from pkg.building.group_ids import GroupIds
from pkg.building.tags import checked_tags, with_defaults
from pkg.ingress.member import Member
from pkg.k8s.core import Service
from pkg.model.names import resource_name
from pkg.model.stack import HealthCheck, Stack, StackId, TargetGroup


@dataclass(frozen=True)
class GroupSetup:
    """What a member's rules and target groups depend on in its group."""

    context: Context
    stack_id: StackId
    ip_address_type: str
    node_rule_source: str | None
    redirects_http: bool
    group_ids: GroupIds
    live: Stack


def build_target_group(
    setup: GroupSetup, member: Member, reader: Reader, service: Service, port: int | str
) -> TargetGroup:
    settings, ingress = setup.context.settings, member.ingress
    on_service = reader.under(service)
    both = reader.under(service, ingress)  # the Service's annotation wins over the Ingress's
    service_port = target_groups.find_port(service, port)
    target_type = member.params.target_type or both.get_or(alb.TARGET_TYPE, settings.default_target_type)
    protocol, version = both.value(alb.PROTOCOL), both.value(alb.PROTOCOL_VERSION)
    control_port = both.get(alb.CONTROL_PORT, f"{service.name}.{port}")
    if control_port and target_type == "instance":
        both.error(
            alb.CONTROL_PORT, "it does not work with instance targets", "Use ip targets", f"{service.name}.{port}"
        )
    number = target_groups.group_port(settings, service, service_port, target_type)
    hashed = [settings.cluster_name, setup.stack_id.name, ingress.namespace, ingress.name, service.metadata.uid, port]
    tags = checked_tags(settings, on_service.value(alb.TAGS), ingress.ref, on_service.field(alb.TAGS), reader.problems)
    group = TargetGroup(
        id=setup.group_ids.assign(f"{ingress.key}-{service.name}:{port}", member.owner, service.ref),
        name=resource_name(service.key, *hashed, number, target_type, protocol, version, control_port or ""),
        target_type=target_type,
        protocol=protocol,
        port=number,
        health_check=_health_check(both, service, target_type, protocol, grpc=version == "GRPC"),
        protocol_version=version,
        ip_address_type=target_groups.address_family(service, setup.ip_address_type),
        control_port=control_port,
        attributes=both.value(alb.GROUP_ATTRIBUTES),
        tags=with_defaults(settings, member.tags | tags | member.class_tags),
        owner=member.owner,
    )
    networking = node_access.alb_networking(
        settings, setup.node_rule_source, group, target_groups.target_port(service_port, target_type)
    )
    nodes = target_groups.node_selector(both.lenient(target_type == "ip").value(alb.NODE_LABELS))
    multi_cluster = reader.value(alb.MULTI_CLUSTER) or on_service.value(alb.MULTI_CLUSTER)
    return replace(
        group,
        binding=target_groups.binding_for(
            settings, group, service, port=port, networking=networking, nodes=nodes, multi_cluster=multi_cluster
        ),
    )


def _health_check(reader: Reader, service: Service, target_type: str, protocol: str, *, grpc: bool) -> HealthCheck:
    port = target_groups.TRAFFIC_PORT
    with reader.at(alb.CHECK_PORT):
        port = target_groups.check_port(service, reader.value(alb.CHECK_PORT), target_type)
    interval, timeout = reader.value(alb.CHECK_INTERVAL), reader.value(alb.CHECK_TIMEOUT)
    return HealthCheck(
        protocol=reader.get_or(alb.CHECK_PROTOCOL, protocol),
        port=port,
        interval=interval,
        timeout=timeout,
        healthy_threshold=reader.value(alb.HEALTHY_COUNT),
        unhealthy_threshold=reader.value(alb.UNHEALTHY_COUNT),
        path=reader.get_or(alb.CHECK_PATH, "/AWS.ALB/healthcheck") if grpc else reader.value(alb.CHECK_PATH),
        http_codes=None if grpc else reader.value(alb.SUCCESS_CODES),
        grpc_codes=reader.get_or(alb.SUCCESS_CODES, "12") if grpc else None,
    )
