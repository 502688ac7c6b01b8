"""What reaches an object through a load balancer that it leaves, and does not follow it by DNS."""

from pkg.building.context import Context
from pkg.k8s.accelerators import GLOBAL_ACCELERATOR
from pkg.k8s.core import Service
from pkg.k8s.ingress import Ingress
from pkg.model.problems import Obstacle, Problem
from pkg.model.stack import Stack

STILL_IN_USE = "StillInUse"  # the reason of a warning that AWS keeps what its object no longer asks for


def lagging_accelerator(obj: Ingress | Service, live: Stack, context: Context) -> Problem | None:
    """Returns a warning if an accelerator that names the object may still send its requests to this stack."""
    if not context.waits or not context.view.can_read(GLOBAL_ACCELERATOR):
        return None
    old = {balancer.arn for balancer in live.load_balancers}
    for accelerator in context.view.all(GLOBAL_ACCELERATOR, partial=True):
        if obj.ref not in accelerator.named_objects():
            continue
        reach = context.facts.reach_of(accelerator)
        if (
            reach is None
            or reach.is_deploying
            or (reach.endpoints & old and not _has_new(obj, reach.endpoints - old, context))
        ):
            wrong = f"the {accelerator.ref} has not followed it yet, so its old load balancer serves on"
            return still_in_use(obj, wrong, "See that one's events, or take this endpoint out of it")
    return None


def _has_new(obj: Ingress | Service, endpoints: frozenset[str], context: Context) -> bool:
    """Whether the object's new load balancer is an endpoint. The old one may stay one for another member's sake."""
    for address in obj.status.load_balancer.ingress:
        try:
            if context.facts.balancer_arn(address.hostname.lower()) in endpoints:
                return True
        except Obstacle:  # the old load balancer then serves on
            continue
    return False


def still_in_use(obj: Ingress | Service, wrong: str, remedy: str) -> Problem:
    """Returns the warning that says why AWS keeps what the object no longer asks for."""
    return Problem(obj.ref, "deployment", wrong, remedy, blocking=False, reason=STILL_IN_USE)
