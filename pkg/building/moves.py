"""What a builder can say about an object that is moving to another stack. `pkg.deploy.plan.moves` decides."""

from pkg.annotations import own
from pkg.annotations.declaration import Reader
from pkg.building.context import Build, Context, Departure
from pkg.k8s.core import Service
from pkg.k8s.ingress import Ingress
from pkg.k8s.status_annotation import is_applied
from pkg.model.problems import Problems
from pkg.model.stack import Stack


def shown_addresses(obj: Ingress | Service) -> set[str]:
    return {address.hostname.lower() for address in obj.status.load_balancer.ingress}


def addresses_of(live: Stack) -> set[str]:
    return {balancer.dns_name for balancer in live.load_balancers}


def is_still_needed(
    obj: Ingress | Service, live: Stack, build: Build, context: Context, *, address_tells: bool, has_joined: bool
) -> bool:
    """Whether the stack that the object leaves is to go on serving it. If so, it is entered as departing.

    Where its address cannot tell that the new stack serves it, its status does.
    """
    if obj.ref in context.exclusions.moved_on or not live.load_balancers:
        return False
    if address_tells:
        shown = shown_addresses(obj)
        has_arrived = bool(shown) and shown.isdisjoint(addresses_of(live))
    else:
        has_arrived = has_joined and (is_applied(obj) or not context.settings.status_annotation)
    build.departing[obj.ref] = Departure(has_arrived, Reader(obj, Problems()).value(own.KEEP_OLD_RULES))
    return True
