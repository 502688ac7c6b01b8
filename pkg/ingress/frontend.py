"""The NLB that may stand before a group's ALB."""

from collections.abc import Iterable
from typing import Any

from pkg.annotations import alb
from pkg.building.claims import Claims, using_setting
from pkg.building.context import Context
from pkg.building.replacement import check_replacement
from pkg.building.subnets import choose_subnets, one_for_each, subnet_mappings
from pkg.ingress.member import FRONTEND_CHECKS
from pkg.k8s.meta import Object
from pkg.model.names import resource_name
from pkg.model.network import SubnetRequest
from pkg.model.problems import ConfigError
from pkg.model.routing import forward_to
from pkg.model.stack import HealthCheck, Listener, LoadBalancer, Stack, Target, TargetGroup, reference

FRONTEND = "FrontendNlb"


def build_frontend(
    context: Context, live: Stack, claims: Claims, main: LoadBalancer, objects: Iterable[Object]
) -> tuple[LoadBalancer, list[TargetGroup]]:
    scheme = claims.get(alb.FRONTEND_SCHEME) or context.settings.default_load_balancer_scheme
    with using_setting(alb.FRONTEND_SCHEME.name):
        check_replacement(live.balancer(FRONTEND), scheme, objects)
    with using_setting(alb.FRONTEND_SUBNETS.name):
        names = claims.get(alb.FRONTEND_SUBNETS)
        request = SubnetRequest("network", scheme, main.ip_address_type, tuple(names) if names else None)
        subnets = choose_subnets(context, request, live.balancer(FRONTEND))
    with using_setting(alb.FRONTEND_EIPS.name):
        if (allocations := claims.get(alb.FRONTEND_EIPS)) and scheme == "internal":
            raise ConfigError("an internal NLB takes no Elastic IPs", "Set frontend-nlb-scheme to internet-facing")
        mappings = subnet_mappings(subnets, one_for_each(subnets, allocations))
    with using_setting(alb.FRONTEND_GROUPS.name):
        named = claims.get(alb.FRONTEND_GROUPS)
        security_groups = context.facts.security_groups(named) if named else main.security_groups
    tags = main.tags if (own_tags := claims.get(alb.FRONTEND_TAGS)) is None else own_tags
    groups = [_group(context, live, claims, ports, tags) for ports in claims.ports("frontend/", "/port").items()]
    balancer = LoadBalancer(
        id=FRONTEND,
        name=f"{main.name[:28]}-nlb",
        type="network",
        scheme=scheme,
        ip_address_type=main.ip_address_type,
        subnets=mappings,
        security_groups=security_groups,
        listeners=tuple(
            Listener(
                f"{FRONTEND}-ls-TCP-{group.port}", group.port, "TCP", (forward_to(reference(group.id)),), tags=tags
            )
            for group in groups
        ),
        attributes=claims.value(alb.FRONTEND_ATTRIBUTES),
        tags=tags,
    )
    return balancer, groups


def _group(context: Context, live: Stack, claims: Claims, ports: tuple[int, int], tags: dict[str, str]) -> TargetGroup:
    """Builds the target group that leads from a port of the NLB to a port of the ALB."""
    frontend_port, alb_port = ports
    values: list[Any] = [claims.value(annotation, f"frontend/{frontend_port}/") for annotation in FRONTEND_CHECKS]
    check = HealthCheck(*values)  # FRONTEND_CHECKS is in the order of its fields
    stack = live.id.name
    return TargetGroup(
        id=f"{FRONTEND}-tg-TCP-{frontend_port}",
        name=resource_name(
            stack, context.settings.cluster_name, stack, frontend_port, "alb", "TCP", check.port, check.protocol
        ),
        target_type="alb",
        protocol="TCP",
        port=frontend_port,
        health_check=check,
        tags=tags,
        balancer_targets=(Target(reference("LoadBalancer"), alb_port),),
    )
