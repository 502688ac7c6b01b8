"""Built target groups as TargetGroupConfigurations, one for each Service."""

from collections.abc import Iterator, Sequence

import msgspec

from pkg.annotations import alb
from pkg.building.target_groups import TRAFFIC_PORT
from pkg.k8s.core import SERVICE
from pkg.k8s.ingress import INGRESS
from pkg.k8s.meta import Json
from pkg.model.stack import TargetGroup
from pkg.tools.migrate.objects import ORIGIN_TAG, compact, name_for, new_object, own_tags, pairs
from pkg.tools.migrate.world import World


def group_configurations(world: World, uses: Sequence[tuple[str, TargetGroup]]) -> Iterator[Json]:
    """Yields a configuration for each Service. `uses` pairs the name of a route with a target group that it uses."""
    by_service: dict[tuple[str, str], dict[str, Json]] = {}
    for route, group in uses:
        assert group.binding
        service = group.binding.namespace, group.binding.spec.service_ref.name
        by_service.setdefault(service, {}).setdefault(route, _settings(world, group))
    for (namespace, name), by_route in by_service.items():
        first, *others = by_route.values()
        spec: Json = {"targetReference": {"name": name}}
        if all(settings == first for settings in others):
            spec["defaultConfiguration"] = first
        else:
            spec["routeConfigurations"] = [
                {
                    "routeIdentifier": {"kind": "HTTPRoute", "namespace": namespace, "name": route},
                    "targetGroupProps": own,
                }
                for route, own in by_route.items()
            ]
        yield new_object("TargetGroupConfiguration", namespace, name_for(namespace, name, "tg-config"), spec)


def _settings(world: World, group: TargetGroup) -> Json:
    """Returns a target group's properties.

    The health check is written out whole, because a Gateway's defaults are not an Ingress's.
    """
    assert group.binding
    binding = group.binding.spec
    check = group.health_check
    owner = group.owner
    ingress = world.caches[INGRESS].get(owner.key)
    service = world.caches[SERVICE].get(f"{group.binding.namespace}/{binding.service_ref.name}")
    assert ingress and service
    annotations = ingress.metadata.annotations | service.metadata.annotations
    is_named = alb.TARGET_TYPE.key() in annotations or "targettype" in world.mentions([ingress])
    health_check = compact(
        healthCheckProtocol=check.protocol,
        # As it is written, since a port's name may stand for a node port that is not known here.
        healthCheckPort=None if check.port == TRAFFIC_PORT else annotations[alb.CHECK_PORT.key()],
        healthCheckPath=check.path,
        healthCheckInterval=check.interval,
        healthCheckTimeout=check.timeout,
        healthyThresholdCount=check.healthy_threshold,
        unhealthyThresholdCount=check.unhealthy_threshold,
        matcher=compact(httpCode=check.http_codes, grpcCode=check.grpc_codes),
    )
    return compact(
        targetType=group.target_type if is_named else None,
        protocol=None if group.protocol == "HTTP" else group.protocol,
        protocolVersion=group.protocol_version,
        healthCheckConfig=health_check,
        targetGroupAttributes=pairs(group.attributes),
        nodeSelector=msgspec.json.decode(msgspec.json.encode(binding.node_selector)),
        enableMultiCluster=binding.multi_cluster_target_group or None,
        tags=own_tags(group.tags, world.settings.default_tags) | {ORIGIN_TAG: f"ingress/{owner.key}"},
    )
