"""The targets' planner: a pure function from what was observed of one binding to the writes, in their order.

Terminating targets go first, then new ones come, then the other old ones go. Old targets that still run are kept until
a new one is healthy, but for no longer than LONGEST_HOLD. In a split they go as soon as a new one is unhealthy, or they
would hide a failing canary from the controller that judges it. A group that gets no requests keeps none.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from pkg.backend.resolver import Resolution
from pkg.model.stack import Target
from pkg.model.targets import Health, Placement, Role

LONGEST_HOLD = 30.0

Targets = dict[Target, Placement]


@dataclass(frozen=True)
class ObservedTargets:
    resolution: Resolution
    registered: Targets
    ours: Collection[Target] | None = None  # those that we may deregister; None is all
    server_ids: Mapping[Target, str] = field(default_factory=dict)
    unplaceable: Collection[Target] = ()
    limit: int = 0  # the most targets that the group may have; 0 is no limit
    is_full: bool = False  # AWS has refused the last registration for a quota
    superseded: Collection[Target] = ()  # old targets that may be kept; with any, `health` is read
    health: Mapping[Target, Health] = field(default_factory=dict)
    health_may_be_old: bool = False  # a new target that is shown as healthy may not be
    role: Role | None = None  # read only if `needs_role` says so
    held_for: float | None = None  # seconds since a hold began


@dataclass(frozen=True)
class TargetPlan:
    leave_first: Targets  # terminating, in the way, or to be registered again with another QUIC server id
    join: list[Target]
    leave: Targets
    held: set[Target]
    hold_expired: bool
    left_out: list[Target]  # for lack of room

    @property
    def has_writes(self) -> bool:
        return bool(self.leave_first or self.join or self.leave)


def unwanted(resolution: Resolution, registered: Collection[Target], ours: Collection[Target] | None) -> set[Target]:
    targets = set(registered) - resolution.targets.keys() - resolution.kept
    return targets if ours is None else targets.intersection(ours)


def plan_targets(observed: ObservedTargets) -> TargetPlan:
    resolution, registered = observed.resolution, observed.registered
    outdated = {
        target
        for target, server_id in observed.server_ids.items()
        if target in registered and registered[target].quic_server_id != server_id
    }
    leaving = unwanted(resolution, registered, observed.ours)
    first = (leaving & resolution.terminating) | outdated
    join = sorted(((resolution.targets.keys() - registered.keys()) | outdated) - set(observed.unplaceable))
    expired = observed.held_for is not None and observed.held_for >= LONGEST_HOLD
    worth_holding = _is_worth_holding(observed)
    held = set(observed.superseded) - first if worth_holding and not expired else set()
    room = observed.limit - len(registered) + len(first) if observed.limit else len(join)
    if room < len(join):
        in_the_way = sorted(leaving - first - held)[: len(join) - room]
        first.update(in_the_way)
        room += len(in_the_way)
    has_new_target = not resolution.selected().isdisjoint(registered)
    if held and join and not has_new_target and (room <= 0 or observed.is_full):
        first.add(traded := min(held))  # or no new target could ever become healthy
        held.remove(traded)
        room += 1
    return TargetPlan(
        leave_first={target: registered[target] for target in first},
        join=join[: max(0, room)],
        leave={target: registered[target] for target in leaving - first - held},
        held=held,
        hold_expired=expired and worth_holding,
        left_out=join[max(0, room) :],
    )


def is_registering(observed: ObservedTargets) -> bool:
    """Until AWS checks a new target, it has had no chance to become healthy."""
    return any(
        target in observed.health and observed.health[target].registering for target in observed.resolution.targets
    )


def _old_ones_serve_alone(observed: ObservedTargets) -> bool:
    healthy = {target for target, health in observed.health.items() if health.healthy}
    if observed.health_may_be_old:
        healthy.clear()
    serving = {target for target, health in observed.health.items() if health.may_serve}
    return not serving.isdisjoint(observed.superseded) and healthy.isdisjoint(observed.resolution.selected())


def _has_failing_target(observed: ObservedTargets) -> bool:
    unhealthy = {target for target, health in observed.health.items() if health.state == "unhealthy"}
    return not unhealthy.isdisjoint(observed.resolution.selected())


def needs_role(observed: ObservedTargets) -> bool:
    """It costs several calls, and matters when a hold would begin, and when a new target fails."""
    return _old_ones_serve_alone(observed) and (observed.held_for is None or _has_failing_target(observed))


def _is_worth_holding(observed: ObservedTargets) -> bool:
    if not _old_ones_serve_alone(observed) or observed.role is Role.IDLE:
        return False
    return not (observed.role is Role.SPLIT and _has_failing_target(observed))
