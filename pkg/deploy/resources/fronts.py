"""What stands before a load balancer: its frontend NLB, and accelerators. This kind writes nothing, and only waits.

A redirect to another port waits until the fronts that bring its clients pass that port on too. A frontend NLB
keeps a port until no redirect leads there. A load balancer that is replaced stays until neither leads to it.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pkg.aws.inventory import Inventory
from pkg.deploy.change import Change, Description, Stage, waiting_for
from pkg.deploy.kind import ResourceKind
from pkg.deploy.observe.observed import Observed
from pkg.deploy.plan.comparison import Comparison
from pkg.deploy.resources.routing_order import NewRedirect, new_redirects, redirected_to
from pkg.k8s.accelerators import GLOBAL_ACCELERATOR, GlobalAccelerator
from pkg.model.reach import Reach
from pkg.model.stack import REDIRECT_KEY, Stack, Target
from pkg.model.state import State, StateKey
from pkg.networking.accelerator_reach import reach_of
from pkg.runtime.cache import Caches

_DESCRIPTION = Description("load balancer")
# Since when a new redirect waits for a front. It does so for --switch-timeout at most.
_WAITING_SINCE = StateKey("awaitsFront", float, 0.0)


@dataclass(frozen=True)
class _Accelerators:
    reaches: Sequence[tuple[GlobalAccelerator, Reach | None]]


class Fronts(ResourceKind):
    def __init__(self, caches: Caches, accelerators: Inventory | None) -> None:
        self._caches = caches
        self._accelerators = accelerators

    def observe(self, wanted: Stack, observed: Observed) -> Observed:
        if not (self._accelerators and observed.live.load_balancers):
            return observed
        reaches = [(obj, reach_of(obj, self._accelerators)) for obj in self._caches[GLOBAL_ACCELERATOR].all()]
        return dataclasses.replace(observed, of_kinds=(*observed.of_kinds, _Accelerators(reaches)))

    def compare(self, comparison: Comparison) -> Iterator[Change]:
        observed = comparison.observed
        waited = observed.now - (_WAITING_SINCE.get(observed.state) or observed.now)
        if waited < comparison.settings.switch_timeout:
            yield from _waits_of_redirects(comparison)
        yield from _waits_of_closing_ports(comparison)
        if comparison.overlaps:
            yield from _waits_of_replaced(comparison)

    def remember(self, comparison: Comparison, changes: Sequence[Change], state: State) -> State:
        if not any(_waits_of_redirects(comparison)):
            return _WAITING_SINCE.set(state, 0.0)
        return _WAITING_SINCE.set(state, _WAITING_SINCE.get(comparison.observed.state) or comparison.observed.now)


def _waits_of_redirects(comparison: Comparison) -> Iterator[Change]:
    for redirect in new_redirects(comparison):
        balancer = redirect.balancer
        for front in (*_lagging_frontends(comparison, redirect), *_lagging_accelerators(comparison, redirect)):
            yield waiting_for(
                f"{front} to pass port {redirect.port} on",
                _DESCRIPTION,
                balancer,
                balancer.owners_of(REDIRECT_KEY),
                provides=[(Stage.REACHABLE, (balancer.arn, redirect.port))],
            )


def _lagging_frontends(comparison: Comparison, redirect: NewRedirect) -> Iterator[str]:
    source, destination = (Target(redirect.balancer.arn, port) for port in (redirect.source.port, redirect.port))
    groups = comparison.final.target_groups
    serving = (group for group in groups if group.arn in comparison.attached_groups)
    if not any(source in (group.balancer_targets or ()) for group in serving):
        return
    for group in groups:
        if destination in (group.balancer_targets or ()):
            is_attached = group.arn in comparison.attached_groups
            health = comparison.reads.health_of(comparison.observed, group.arn) if is_attached else None
            if not (health and health.ready):
                yield "the frontend NLB"


def _lagging_accelerators(comparison: Comparison, redirect: NewRedirect) -> Iterator[str]:
    """One whose ports its user has written does not follow the load balancer's, so it is not waited for."""
    for obj, reach in _accelerators_of(comparison, redirect.balancer.arn):
        if obj.deleting or all(listener.port_ranges for listener in obj.spec.listeners):
            continue
        if reach is None or reach.is_deploying or (reach.has(redirect.source.port) and not reach.has(redirect.port)):
            yield f"the {obj.ref}"


def _waits_of_closing_ports(comparison: Comparison) -> Iterator[Change]:
    live, final = comparison.live.balancer(), comparison.final.balancer()
    if not (live and final) or len(comparison.live.load_balancers) < 2:
        return
    ending = redirected_to(live) - redirected_to(final)
    # Until it has switched, it leads to the ALB that is being replaced, which may redirect anywhere.
    staying = comparison.attached_groups & comparison.kept_groups
    serving = (group for group in comparison.live.target_groups if group.arn in staying)
    targets = (target for group in serving for target in group.balancer_targets or ())
    is_switching = comparison.overlaps and any(target.id != final.arn for target in targets)
    for balancer, listener, wanted in comparison.listener_pairs:
        if listener and not wanted and balancer.id != live.id and (listener.port in ending or is_switching):
            reason = f"the redirects to port {listener.port} to end"
            provides = [(Stage.RELEASED, (balancer.arn, listener.port))]
            yield waiting_for(reason, _DESCRIPTION, balancer, balancer.owners_of(), provides=provides)


def _waits_of_replaced(comparison: Comparison) -> Iterator[Change]:
    wanted = {balancer.arn for balancer in comparison.wanted.load_balancers}
    for balancer in comparison.live.load_balancers:
        for front in _fronts_of(comparison, balancer.arn) if balancer.arn not in wanted else ():
            yield waiting_for(
                f"the {front} to let go of {balancer.name}",
                _DESCRIPTION,
                balancer,
                comparison.default_owners,
                provides=[(Stage.RELEASED, balancer.arn)],
            )


def _fronts_of(comparison: Comparison, balancer: str) -> Iterator[str]:
    yield from (str(obj.ref) for obj, _ in _accelerators_of(comparison, balancer))
    built = {group.arn for group in comparison.wanted.target_groups}
    for group in comparison.live.target_groups:
        if group.target_type == "alb" and group.arn in comparison.kept_groups - built:
            is_unread = comparison.need_detail(group, "balancer_targets")
            if is_unread or any(target.id == balancer for target in group.balancer_targets or ()):
                yield "frontend NLB"


def _accelerators_of(comparison: Comparison, balancer: str) -> Iterator[tuple[GlobalAccelerator, Reach | None]]:
    """Yields those that lead to the load balancer. One that is unread or changing may, if it names an object here."""
    accelerators = comparison.observed.read_by_kind(_Accelerators)
    for obj, reach in accelerators.reaches if accelerators else ():
        is_uncertain = reach is None or reach.is_deploying
        is_ours = not obj.named_objects().isdisjoint(comparison.objects)
        if (reach and balancer in reach.endpoints) or (is_uncertain and is_ours):
            yield obj, reach
