"""The targets of target groups: their health, and a record of who is registered."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pkg.aws import lookups
from pkg.aws.client import Aws, batches
from pkg.aws.errors import AwsError
from pkg.aws.rule_codec import decode_actions
from pkg.k8s.meta import Json
from pkg.model.routing import targets_of
from pkg.model.stack import Target

BATCH = 200


class Placement(NamedTuple):
    """What a registration says besides the address and the port."""

    zone: str | None = None
    quic_server_id: str | None = None


class Health(NamedTuple):
    state: str
    reason: str = ""
    description: str = ""
    placement: Placement = Placement()

    @property
    def healthy(self) -> bool:
        return self.state == "healthy"

    @property
    def draining(self) -> bool:
        return self.state.endswith("draining")

    @property
    def registered(self) -> bool:
        return not self.draining and self.reason != "Target.NotRegistered"


def encode_targets(targets: Mapping[Target, Placement]) -> list[Json]:
    return [
        {"Id": target.id, "Port": target.port}
        | ({"AvailabilityZone": placement.zone} if placement.zone else {})
        | ({"QuicServerId": placement.quic_server_id} if placement.quic_server_id else {})
        for target, placement in sorted(targets.items())
    ]


def read_health(aws: Aws, arn: str, only: Iterable[Target] | None = None) -> dict[Target, Health]:
    requests: list[list[Json] | None] = [None]
    if only is not None:
        requests = list(batches(encode_targets(dict.fromkeys(only, Placement())), BATCH))
    health = {}
    for request in requests:
        for found in aws.elb("DescribeTargetHealth", TargetGroupArn=arn, Targets=request)["TargetHealthDescriptions"]:
            target, state = found["Target"], found["TargetHealth"]
            zone = "all" if target.get("AvailabilityZone") == "all" else None
            health[Target(target["Id"], target.get("Port", 0))] = Health(
                state["State"],
                state.get("Reason", ""),
                state.get("Description", ""),
                Placement(zone, target.get("QuicServerId")),
            )
    return health


def balancers_of(aws: Aws, arn: str) -> list[str]:
    return [
        found for group in lookups.describe(aws, lookups.GROUP, [arn]) for found in group.get("LoadBalancerArns", ())
    ]


def has_only_weight_zero(aws: Aws, arn: str) -> bool:
    """Whether the group is attached, but to actions that send it nothing."""
    actions = []
    for balancer in balancers_of(aws, arn):
        for listener in aws.list("elbv2", "DescribeListeners", "Listeners", LoadBalancerArn=balancer):
            actions.append(listener["DefaultActions"])
            if listener["Protocol"].startswith("HTTP"):
                rules = aws.list("elbv2", "DescribeRules", "Rules", ListenerArn=listener["ListenerArn"])
                actions += [rule["Actions"] for rule in rules]
    weights = [
        target.weight for found in actions for target in targets_of(decode_actions(found)) if target.group == arn
    ]
    return bool(weights) and not any(weights)


class TargetInventory:
    """Who is registered in each group: read once, then kept current by our own writes."""

    def __init__(self) -> None:
        self._registered: dict[str, dict[Target, Placement]] = {}

    def known(self, arn: str) -> dict[Target, Placement] | None:
        found = self._registered.get(arn)
        return None if found is None else dict(found)

    def registered(self, aws: Aws, arn: str) -> dict[Target, Placement]:
        found = self.known(arn)
        if found is None:
            found = {target: health.placement for target, health in read_health(aws, arn).items() if health.registered}
            self._registered[arn] = dict(found)
        return found

    def created(self, arn: str) -> None:
        self._registered[arn] = {}

    def forget(self, arn: str) -> None:
        self._registered.pop(arn, None)

    def register(self, aws: Aws, arn: str, targets: Mapping[Target, Placement]) -> None:
        self._write(aws, "RegisterTargets", arn, targets).update(targets)

    def deregister(self, aws: Aws, arn: str, targets: Mapping[Target, Placement]) -> None:
        registered = self._write(aws, "DeregisterTargets", arn, targets)
        for target in targets:
            registered.pop(target, None)

    def _write(
        self, aws: Aws, operation: str, arn: str, targets: Mapping[Target, Placement]
    ) -> dict[Target, Placement]:
        try:
            aws.elb(operation, TargetGroupArn=arn, Targets=encode_targets(targets))
        except AwsError as error:
            if not error.refused:  # the call may have had its effect all the same
                self.forget(arn)
            raise
        return self._registered.get(arn, {})
