"""An object that moves from one stack to another is served by both until the new one is ready and DNS can follow.

The new stack shows its address on the object only once it can serve it. The old stack sees that address, goes on
serving for as long as the object asks, and then lets go. So the two stacks need no other way to talk.
"""

from collections.abc import Collection
from dataclasses import dataclass, field

from pkg.building.context import Build, Standing
from pkg.deploy.observe.observed import Observed
from pkg.deploy.plan.comparison import Comparison
from pkg.model.owner import Owner

_ADDRESS_POLL = 1.0  # a change of an object's status starts no pass


@dataclass
class Departures:
    moved_on: frozenset[Owner] = frozenset()  # this stack need not serve them any longer
    since: dict[Owner, float] = field(default_factory=dict)  # when each of the others first showed its new address
    requeue_after: float | None = None


@dataclass
class Arrivals:
    not_arrived: set[Owner] = field(default_factory=set)
    since: dict[Owner, float] = field(default_factory=dict)  # when each began to wait for a healthy target
    overdue: list[tuple[Owner, str]] = field(default_factory=list)


def departures(build: Build, observed: Observed, *, waits: bool) -> Departures:
    """Decides, for the stack that objects leave, which of them it still serves."""
    if not waits:
        return Departures(moved_on=frozenset(build.departing))
    moved_on = set()
    since = {}
    delays = []
    for owner, departure in build.departing.items():
        if not departure.has_arrived:
            delays.append(_ADDRESS_POLL)
            continue
        arrived_at = observed.state.departed.get(owner, observed.now)
        seconds_left = arrived_at + departure.keep_old_rules_for - observed.now
        if seconds_left > 0:
            since[owner] = arrived_at
            delays.append(seconds_left)
        else:
            moved_on.add(owner)
    return Departures(frozenset(moved_on), since, min(delays, default=None))


def arrivals(build: Build, comparison: Comparison, unfinished: Collection[Owner]) -> Arrivals:
    """Decides, for the stack that objects come to, which of them must not show its address yet."""
    observed, result = comparison.observed, Arrivals()
    for owner in (obj.ref for obj in build.objects(Standing.ARRIVING)):
        if owner in unfinished or not observed.live.load_balancers:
            result.not_arrived.add(owner)
        elif not _are_targets_ready(owner, comparison):
            result.since[owner] = observed.state.arriving.get(owner, observed.now)
            if observed.now - result.since[owner] < comparison.settings.switch_timeout:
                result.not_arrived.add(owner)
            else:
                wrong = (
                    "the new load balancer has a group with no healthy target, and its address is shown all the same"
                )
                result.overdue.append((owner, wrong))
    return result


def _are_targets_ready(owner: Owner, comparison: Comparison) -> bool:
    own_groups = {group.arn for group in comparison.final.target_groups if group.owner == owner}
    healths = [comparison.reads.health_of(comparison.observed, arn) for arn in own_groups & comparison.attached_groups]
    return all(health and (health.ready or not health.expects_targets) for health in healths)
