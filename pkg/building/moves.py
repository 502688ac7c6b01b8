"""What a builder can say about an object that is moving to another stack. `pkg.deploy.plan.moves` decides."""

from collections.abc import Callable, Collection

from pkg.annotations import own
from pkg.annotations.declaration import Reader
from pkg.building.context import Build, Context, Departure, Origin
from pkg.building.dependents import lagging_accelerator
from pkg.k8s.core import Service
from pkg.k8s.ingress import Ingress
from pkg.k8s.meta import Object
from pkg.k8s.status_annotation import is_applied, is_moving
from pkg.model.owner import could_own
from pkg.model.problems import Problem, Problems
from pkg.model.settings import Settings
from pkg.model.stack import Stack, StackId


def keep_old_rules_for(obj: Object, settings: Settings) -> float:
    """Returns for how many seconds the object's old address is to serve once it shows another."""
    return Reader(obj, Problems()).get_or(own.KEEP_OLD_RULES, settings.keep_old_rules_for)


def origin_of(obj: Object, others: Collection[StackId], context: Context) -> Origin:
    groups = (group for stack_id in sorted(others) for group in context.facts.last_seen(stack_id).target_groups)
    return Origin([group for group in groups if could_own(obj.ref, group)], keep_old_rules_for(obj, context.settings))


def shown_addresses(obj: Ingress | Service) -> set[str]:
    return {address.hostname.lower() for address in obj.status.load_balancer.ingress}


def addresses_of(live: Stack) -> set[str]:
    return {balancer.dns_name for balancer in live.load_balancers}


def is_still_needed(
    obj: Ingress | Service,
    live: Stack,
    build: Build,
    context: Context,
    *,
    address_tells: bool,
    has_joined: bool,
    is_ours: bool,
    other_dependents: Callable[[], Problem | None] = lambda: None,
) -> bool:
    """Whether the stack that the object leaves is to go on serving it. If so, it is entered as departing.

    Where its address cannot tell that the new stack serves it, its status does. One that `is_ours` no longer has gone
    to another controller. Once its time is up, it stays only for an accelerator or for `other_dependents`.
    """
    keeps_its_address = isinstance(obj, Ingress) and not address_tells  # its old rules could only shadow the new ones
    delay = 0 if keeps_its_address else keep_old_rules_for(obj, context.settings)
    if not live.load_balancers:
        return False
    dependents = None
    if obj.ref in context.exclusions.moved_on or not (is_ours or delay):
        if address_tells:
            dependents = lagging_accelerator(obj, live, context)
        dependents = dependents or other_dependents()
        if dependents is None:
            return False
    if address_tells:
        shown = shown_addresses(obj)
        has_arrived = bool(shown) and shown.isdisjoint(addresses_of(live))
    else:
        has_arrived = has_joined and (is_applied(obj) or is_moving(obj) or not context.settings.status_annotation)
    build.departing[obj.ref] = Departure(
        has_arrived, delay, handed_over=None if is_ours else obj, still_needed=dependents
    )
    return True
