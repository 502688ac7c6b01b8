"""An object that moves from one stack to another is served by both until the new one is ready and DNS can follow."""

from pkg.annotations import own
from pkg.annotations.declaration import Reader
from pkg.building.context import Build, Context
from pkg.k8s.core import Service
from pkg.k8s.ingress import Ingress
from pkg.k8s.status_annotation import is_applied
from pkg.model.problems import Problems
from pkg.model.stack import Stack
from pkg.runtime.workers import soonest

_ADDRESS_POLL = 1.0  # a change of status wakes nobody


def shown_addresses(obj: Ingress | Service) -> set[str]:
    return {address.hostname.lower() for address in obj.status.load_balancer.ingress}


def addresses_of(live: Stack) -> set[str]:
    return {balancer.dns_name for balancer in live.load_balancers}


def is_still_needed(
    obj: Ingress | Service, live: Stack, build: Build, context: Context, *, address_tells: bool, has_joined: bool
) -> bool:
    """For the stack that it leaves. Where its address cannot tell that the new stack serves it, its status does."""
    if not context.waits or not live.load_balancers:
        return False
    shown, wait = shown_addresses(obj), _ADDRESS_POLL
    if address_tells:
        has_arrived = bool(shown) and shown.isdisjoint(addresses_of(live))
    else:
        has_arrived = has_joined and (is_applied(obj) or not context.settings.status_annotation)
    if has_arrived:
        since = context.state.departed.get(obj.ref, context.now)
        wait = since + Reader(obj, Problems()).value(own.KEEP_OLD_RULES) - context.now
        if wait <= 0:
            return False
        build.departed[obj.ref] = since
    build.requeue_after = soonest(build.requeue_after, wait)
    return True
