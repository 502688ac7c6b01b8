"""Settings that cost a call of their own per resource. Each is read only for a stack that manages it."""

from collections.abc import Callable
from typing import Any

from pkg.aws.client import Aws, tag_dict
from pkg.aws.errors import AwsError
from pkg.aws.live import LiveStack
from pkg.aws.targets import read_health
from pkg.k8s.meta import Json
from pkg.model.stack import Stack, Target

SHIELD_NAME = "managed by aws-load-balancer-controller"
SHIELD_NAMES = (SHIELD_NAME, "managed by aws-alb-ingress-controller")


def attribute_kind(arn: str) -> str:
    """LoadBalancer, TargetGroup or Listener, as the attribute calls spell it."""
    resource = arn.split(":", 5)[5].partition("/")[0]
    return {"loadbalancer": "LoadBalancer", "targetgroup": "TargetGroup", "listener": "Listener"}[resource]


def _attributes(aws: Aws, arn: str) -> dict[str, str]:
    kind = attribute_kind(arn)
    return tag_dict(aws.elb(f"Describe{kind}Attributes", **{f"{kind}Arn": arn}).get("Attributes"))


def _capacity(aws: Aws, arn: str) -> int:
    found = aws.elb("DescribeCapacityReservation", LoadBalancerArn=arn)
    return int(found.get("MinimumLoadBalancerCapacity", {}).get("CapacityUnits", 0))


def _wafv2_acl(aws: Aws, arn: str) -> str:
    return str(aws.call("wafv2", "GetWebACLForResource", ResourceArn=arn).get("WebACL", {}).get("ARN", ""))


def _waf_acl(aws: Aws, arn: str) -> str:
    found = aws.call("waf-regional", "GetWebACLForResource", ResourceArn=arn)
    return str(found.get("WebACLSummary", {}).get("WebACLId", ""))


def protection_of(aws: Aws, arn: str) -> Json | None:
    try:
        found: Json = aws.call("shield", "DescribeProtection", ResourceArn=arn)["Protection"]
    except AwsError as error:
        if error.not_found:
            return None
        raise
    return found


def _balancer_targets(aws: Aws, arn: str) -> tuple[Target, ...]:
    return tuple(sorted(target for target, health in read_health(aws, arn).items() if health.registered))


_READERS: dict[str, Callable[[Aws, str], Any]] = {
    "attributes": _attributes,
    "capacity": _capacity,
    "wafv2_acl": _wafv2_acl,
    "waf_acl": _waf_acl,
    "shield": lambda aws, arn: protection_of(aws, arn) is not None,
    "balancer_targets": _balancer_targets,
}


def read_detail(aws: Aws, live: LiveStack, arn: str, name: str) -> Any:
    if getattr(live.get(arn), name) is None:
        live.update(arn, **{name: _READERS[name](aws, arn)})
    return getattr(live.get(arn), name)


def read_details(aws: Aws, live: LiveStack, desired: Stack) -> None:
    """Fill in what a diff against `desired` compares."""
    for arn, balancer in list(live.balancers.items()):
        wanted = desired.balancer(balancer.id)
        if wanted is None or wanted.scheme != balancer.scheme:
            read_detail(aws, live, arn, "attributes")  # is it protected from deletion?
            continue
        for name in ("attributes", "capacity", "wafv2_acl", "waf_acl", "shield"):
            if getattr(wanted, name) not in (None, {}):
                read_detail(aws, live, arn, name)
        ports = {listener.port for listener in wanted.listeners if listener.attributes}
        for listener in list(live.listeners.values()):
            if listener.port in ports and live.parents[listener.arn] == arn:
                read_detail(aws, live, listener.arn, "attributes")
    with_attributes = {group.id for group in desired.target_groups if group.attributes}
    for arn, group in list(live.groups.items()):
        if group.id in with_attributes:
            read_detail(aws, live, arn, "attributes")
        if group.target_type == "alb":
            read_detail(aws, live, arn, "balancer_targets")
