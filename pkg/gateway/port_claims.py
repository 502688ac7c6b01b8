"""Which route has a port of an NLB. It is the oldest, but none takes it from another namespace without its trust."""

from collections.abc import Sequence
from typing import NamedTuple

from pkg.building.membership import Fate, Membership
from pkg.building.records import Records
from pkg.gateway.balancer import BalancerSetup
from pkg.gateway.intents import route_trusts
from pkg.model.owner import UNKNOWN_OWNER, Owner, owner_of_groups


class PortClaim(NamedTuple):
    route: Owner
    lender: Owner = UNKNOWN_OWNER  # the route of another namespace that had the port, until it has that back


def lent_port(port: int) -> str:
    """Returns what a lender has in `Judged.securing`."""
    return f"lent-port:{port}"


def claim_of(setup: BalancerSetup, records: Records, routes: Membership, port: int, ages: Sequence[Owner]) -> PortClaim:
    """`ages` are the routes that are attached to the port, oldest first."""
    serving = _serving(records, port, ages)
    lenders = (owner for owner in ages if lent_port(port) in setup.context.state.judged_of(owner).securing)
    earlier = next(lenders, serving)
    if not earlier or earlier == ages[0]:
        return PortClaim(ages[0])
    for owner in ages[: ages.index(earlier)]:
        can_serve = owner == serving or routes.fates[owner] is Fate.WORKING
        if can_serve and route_trusts(setup, routes.object_of(earlier), owner.namespace):
            return PortClaim(owner, UNKNOWN_OWNER if owner.namespace == earlier.namespace else earlier)
    return PortClaim(earlier, UNKNOWN_OWNER if earlier == serving else earlier)


def _serving(records: Records, port: int, routes: Sequence[Owner]) -> Owner:
    """Returns the route whose target groups the port forwards to, or else the one that is recorded to have it."""
    listener = records.live_listeners.get(port)
    if listener is None:
        return UNKNOWN_OWNER
    groups = (records.live_groups[arn] for arn in listener.forwarded_groups() & records.live_groups.keys())
    recorded = (owner for owner in routes if records.on_port(owner, port).owns_default)
    return owner_of_groups(groups, routes) or next(recorded, UNKNOWN_OWNER)
