"""An object that moves from one stack to another is served by both until the new one is ready and DNS can follow.

The new stack shows its address on the object only once it can serve it. The old stack sees that address, goes on
serving for --keep-old-rules-for, and then lets go. So the two stacks need no other way to talk, and the new one may
even be another controller's. That may never show an address, so it is waited for only up to --switch-timeout.
What does not follow by DNS keeps the old stack serving for longer: see `pkg.building.dependents`.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from pkg.building.context import Build, Departure, Standing
from pkg.deploy.observe.observed import Observed
from pkg.deploy.plan.comparison import Comparison
from pkg.model.owner import UNKNOWN_OWNER, Owner
from pkg.model.settings import Settings
from pkg.model.stack import TargetGroup

_ADDRESS_POLL = 1.0  # a change of an object's status starts no pass
_DEPENDENTS_POLL = 10.0
OVERDUE = "the new load balancer has a group with no healthy target, and its address is shown all the same"


@dataclass
class Departures:
    moved_on: frozenset[Owner] = frozenset()  # this stack need not serve them any longer
    since: dict[Owner, float] = field(default_factory=dict)  # see `State.departed`
    until: dict[Owner, float] = field(default_factory=dict)  # for those that no other stack of ours reports on
    requeue_after: float | None = None


@dataclass
class Arrivals:
    not_arrived: dict[Owner, str] = field(default_factory=dict)  # with what each waits for
    since: dict[Owner, float] = field(default_factory=dict)  # when each began to wait for a healthy target
    overdue: list[tuple[Owner, str]] = field(default_factory=list)
    arrived: dict[Owner, float] = field(default_factory=dict)  # when each of the others was given this address
    until: dict[Owner, float] = field(default_factory=dict)  # when its old stack lets go, if that is yet to come


class NewSide(Enum):
    """Whether clients may be sent to a new load balancer."""

    READY = auto()
    UNHEALTHY = auto()  # after --switch-timeout they are sent there all the same
    EMPTY = auto()  # requests that the old one serves would reach nothing, so no time-out ends the wait


def departures(build: Build, observed: Observed, settings: Settings, *, waits: bool) -> Departures:
    """Decides, for the stack that objects leave, which of them it still serves."""
    if not waits:
        return Departures(moved_on=frozenset(build.departing))
    result, delays = Departures(), []
    for owner, departure in build.departing.items():
        since = _start_of_delay(departure, observed.state.departed.get(owner), observed.now, settings)
        if departure.still_needed:
            result.since[owner] = since or observed.now
            delays.append(_DEPENDENTS_POLL)
            continue
        if not departure.has_arrived:
            delays.append(_ADDRESS_POLL)
        if since is None:
            continue
        until = since + departure.keep_old_rules_for
        if until <= observed.now:
            result.moved_on |= {owner}
            continue
        result.since[owner] = since
        delays.append(until - observed.now)
        if departure.handed_over:
            result.until[owner] = until
    result.requeue_after = min(delays, default=None)
    return result


def _start_of_delay(departure: Departure, stored: float | None, now: float, settings: Settings) -> float | None:
    if departure.has_arrived:
        return min(stored or now, now)
    if departure.handed_over:
        return stored or now + settings.switch_timeout
    return None


def arrivals(build: Build, comparison: Comparison, unfinished: Collection[Owner]) -> Arrivals:
    """Decides, for the stack that objects come to, which of them must not show its address yet."""
    observed, result = comparison.observed, Arrivals()
    for owner in (obj.ref for obj in build.objects(Standing.ARRIVING)):
        side = _new_side_of(owner, build, comparison, unfinished)
        if side is NewSide.EMPTY:
            result.not_arrived[owner] = awaited(comparison)
        elif side is NewSide.UNHEALTHY:
            result.since[owner] = observed.state.arriving.get(owner, observed.now)
            if observed.now - result.since[owner] < comparison.settings.switch_timeout:
                result.not_arrived[owner] = awaited(comparison)
            else:
                result.overdue.append((owner, OVERDUE))
    for owner, origin in build.incoming.items():
        if origin.keep_old_rules_for and owner not in result.not_arrived:
            result.arrived[owner] = observed.state.arrived.get(owner, observed.now)
            until = result.arrived[owner] + origin.keep_old_rules_for
            if until > observed.now:
                result.until[owner] = until
    return result


def _new_side_of(owner: Owner, build: Build, comparison: Comparison, unfinished: Collection[Owner]) -> NewSide:
    if owner in unfinished or not comparison.live.load_balancers or is_out_of_service(comparison):
        return NewSide.EMPTY
    # A frontend NLB's groups have no owner, and serve every member.
    groups = [group for group in comparison.final.target_groups if group.owner in (owner, UNKNOWN_OWNER)]
    old_groups = build.incoming[owner].target_groups if owner in build.incoming else ()
    has_gaps = owner in build.intents and bool(build.intents[owner].dead_ends)
    return new_side(groups, old_groups, has_gaps, comparison)


def is_out_of_service(comparison: Comparison) -> bool:
    """Whether AWS is still provisioning one of the stack's load balancers, or has failed to. It then serves nothing."""
    balancers = [balancer for balancer in comparison.live.load_balancers if balancer.provisioning or balancer.failed]
    for balancer in balancers:
        comparison.need_detail(balancer, "state", afresh=True)
    return bool(balancers)


def awaited(comparison: Comparison) -> str:
    """Says what a new address waits for."""
    for balancer in comparison.live.load_balancers:
        if balancer.provisioning:
            return f"AWS to provision the load balancer {balancer.name}"
        if balancer.failed:
            return f"the load balancer {balancer.name}, which AWS has failed to provision"
    return "a healthy target"


def new_side(
    groups: Sequence[TargetGroup], old_groups: Sequence[TargetGroup], has_gaps: bool, comparison: Comparison
) -> NewSide:
    """Compares the two sides' target groups. With `has_gaps`, some requests reach no group at all on the new side.

    A backend has the same id on both sides. One that is new stands in for those that only the old side has.
    """
    reads, observed = comparison.reads, comparison.observed
    attached = [group for group in groups if group.arn in comparison.attached_groups]
    healths = [(group.id, reads.health_of(observed, group.arn)) for group in attached]
    at_risk = {group_id for group_id, health in healths if health and not health.can_serve}
    old_ids = {group.id for group in old_groups}
    if has_gaps or at_risk - old_ids:
        at_risk |= old_ids - {group.id for group in attached}
    old_healths = [reads.health_of(observed, group.arn) for group in old_groups if group.id in at_risk]
    if any(health and health.healthy for health in old_healths):
        return NewSide.EMPTY
    is_ready = all(health and (health.ready or not health.expects_targets) for _, health in healths)
    return NewSide.READY if is_ready else NewSide.UNHEALTHY
