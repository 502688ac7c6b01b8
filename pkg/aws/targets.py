"""The targets of target groups: their health, and a record of who is registered."""

import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

from pkg.aws import lookups
from pkg.aws.client import Aws, batches
from pkg.aws.errors import AwsError
from pkg.aws.recent import LONGEST_LAG, RecentWrites, overlaid
from pkg.aws.rule_codec import decode_actions
from pkg.k8s.meta import Json
from pkg.model.routing import groups_of, receiving_groups, targets_of
from pkg.model.stack import Target
from pkg.model.targets import Health, Placement, Role
from pkg.runtime.clock import Clock

BATCH = 200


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
        for description in aws.elb("DescribeTargetHealth", TargetGroupArn=arn, Targets=request)[
            "TargetHealthDescriptions"
        ]:
            target, state = description["Target"], description["TargetHealth"]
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
        balancer_arn
        for group in lookups.describe(aws, lookups.GROUP, [arn])
        for balancer_arn in group.get("LoadBalancerArns", ())
    ]


def role_of(aws: Aws, arn: str) -> Role:
    actions = []
    for balancer in balancers_of(aws, arn):
        for listener in aws.list("elbv2", "DescribeListeners", "Listeners", LoadBalancerArn=balancer):
            actions.append(listener["DefaultActions"])
            if listener["Protocol"].startswith("HTTP"):
                rules = aws.list("elbv2", "DescribeRules", "Rules", ListenerArn=listener["ListenerArn"])
                actions += [rule["Actions"] for rule in rules]
    forwards = [decoded for decoded in map(decode_actions, actions) if arn in groups_of(decoded)]
    receiving = [forward for forward in forwards if arn in receiving_groups(forward)]
    if forwards and not receiving:
        return Role.IDLE
    return Role.SPLIT if any(len(targets_of(forward)) > 1 for forward in receiving) else Role.SOLE


@dataclass
class _Group:
    recent: RecentWrites[Target, Placement]
    departures: RecentWrites[Target, Placement]
    registered: dict[Target, Placement] | None = None
    writing: Collection[Target] = ()
    reread_at: float | None = None  # a read that may have lagged is repeated then
    healthy_at: float | None = (
        None  # when the last whole read was made, if it showed a healthy target and none has left
    )


class TargetInventory:
    """Who is registered in each group: read once, then kept current by our own writes."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._groups: dict[str, _Group] = {}
        self._settled_at = clock.monotonic() + LONGEST_LAG  # from then on, a read shows all the last leader's writes
        self.on_drift: Callable[[str], None] = lambda arn: None  # a read has shown other targets than we know of

    def _group(self, arn: str) -> _Group:
        clock = self._clock
        return self._groups.get(arn) or self._groups.setdefault(arn, _Group(RecentWrites(clock), RecentWrites(clock)))

    def may_show_old_health(self, arn: str, targets: Iterable[Target]) -> bool:
        """Returns whether a read of these targets' health may be stale.

        A target that has just left and come back may still be shown as healthy as it was before.
        """
        return not self.departed(arn).isdisjoint(targets) or self._clock.monotonic() < self._settled_at

    def departed(self, arn: str) -> set[Target]:
        """The targets that we have just deregistered, though they may have come back since."""
        return set(self._group(arn).departures.current())

    def known(self, arn: str) -> dict[Target, Placement] | None:
        registered = self._groups[arn].registered if arn in self._groups else None
        return None if registered is None else registered.copy()

    def registered(self, aws: Aws, arn: str) -> dict[Target, Placement]:
        group, now = self._group(arn), self._clock.monotonic()
        if group.reread_at is not None and now >= group.reread_at:
            group.registered = group.reread_at = None
        if group.registered is None:
            writes = group.recent.current()
            read = {target: health.placement for target, health in self._read(aws, arn).items() if health.registered}
            group.registered = overlaid(read, writes)
            if group.registered.keys() != read.keys():
                group.reread_at = now + LONGEST_LAG
        return dict(group.registered)

    def _read(self, aws: Aws, arn: str, only: Collection[Target] | None = None) -> dict[Target, Health]:
        health = read_health(aws, arn, only)
        if only is None and (group := self._groups.get(arn)):
            group.healthy_at = self._clock.monotonic() if any(state.healthy for state in health.values()) else None
        return health

    def was_healthy_within(self, arn: str, seconds: float) -> bool:
        """Whether a read that recent has shown a healthy target, and nothing since gives cause for doubt."""
        healthy_at = self._groups[arn].healthy_at if arn in self._groups else None
        return healthy_at is not None and self._clock.monotonic() < healthy_at + seconds

    def seconds_until_reread(self, arn: str) -> float | None:
        reread_at = self._group(arn).reread_at
        return None if reread_at is None else max(0, reread_at - self._clock.monotonic())

    def health(self, aws: Aws, arn: str, only: Collection[Target] | None = None) -> dict[Target, Health]:
        """Reads the targets' health. The read also shows who is registered, so drift need not wait for the audit."""
        health = self._read(aws, arn, only)
        group, known = self._groups.get(arn), self.known(arn)
        if group and known is not None:
            seen = {target for target, state in health.items() if state.registered}
            differing = seen ^ (known.keys() if only is None else known.keys() & set(only))
            if differing - set(group.writing) - group.recent.current().keys():
                self.on_drift(arn)
            elif differing and group.reread_at is None:
                group.reread_at = self._clock.monotonic() + LONGEST_LAG
            for target, placement in group.recent.current().items():
                if placement and target in differing - seen:
                    health[target] = Health("initial", "Elb.RegistrationInProgress", "", placement, unseen=True)
        return health

    def created(self, arn: str) -> None:
        self._group(arn).registered = {}

    def invalidate(self, arn: str) -> None:
        self._group(arn).registered = None

    def forget(self, arn: str) -> None:
        self._groups.pop(arn, None)

    def register(self, aws: Aws, arn: str, targets: Mapping[Target, Placement]) -> None:
        with self._writing(arn, targets):
            aws.elb("RegisterTargets", TargetGroupArn=arn, Targets=encode_targets(targets))

    def deregister(self, aws: Aws, arn: str, targets: Mapping[Target, Placement]) -> None:
        self._group(arn).healthy_at = None
        for target in targets:
            self._group(arn).departures.note(target, None)
        with self._writing(arn, dict.fromkeys(targets)):
            aws.elb("DeregisterTargets", TargetGroupArn=arn, Targets=encode_targets(targets))

    @contextlib.contextmanager
    def _writing(self, arn: str, writes: Mapping[Target, Placement | None]) -> Iterator[None]:
        group = self._group(arn)
        group.writing = writes
        try:
            yield
        except AwsError as error:
            if error.outcome_unknown:
                group.registered = None
                group.reread_at = self._clock.monotonic() + LONGEST_LAG
            raise
        else:
            for target, placement in writes.items():
                group.recent.note(target, placement)
            if group.registered is not None:
                group.registered = overlaid(group.registered, writes)
        finally:
            group.writing = ()
