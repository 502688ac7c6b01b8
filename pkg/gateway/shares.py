"""How a rule's requests are shared among its backends, when some of those are invalid.

An invalid backend's share must not go to the others: a canary with 1% would get everything. AWS cannot answer a part
of a rule's requests with 500, so that share goes to a target group that stays empty, for which an ALB answers 503.
Upstream does give it to the others. A rule that already serves like that is left so.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pkg.gateway.balancer import BalancerSetup
from pkg.gateway.configuration import Fault
from pkg.k8s.bindings import BINDING
from pkg.k8s.gateway import BackendRef, Route
from pkg.model.routing import Actions, Weighted, groups_of, targets_of
from pkg.model.stack import reference

_HEAVIEST = 999


@dataclass
class Shares:
    """The backends of one rule."""

    weights: dict[str, int] = field(default_factory=dict)  # of the valid ones, by target group
    invalid: list[tuple[BackendRef, Fault]] = field(default_factory=list)  # those that would get requests

    def among_valid(self) -> tuple[Weighted, ...]:
        """Returns the targets without the invalid backends. It is empty if no backend would get traffic."""
        return _scaled(self.weights)

    def with_empty_group(self, group: str) -> tuple[Weighted, ...]:
        return _scaled(self.weights | {group: sum(ref.weight for ref, _ in self.invalid)})


def _scaled(weights: Mapping[str, int]) -> tuple[Weighted, ...]:
    """Returns the targets with weights that AWS allows."""
    if not (most := max(weights.values(), default=0)):
        return ()
    scale = min(1, _HEAVIEST / most)
    return tuple(Weighted(group, weight and max(1, round(weight * scale))) for group, weight in weights.items())


def serves_among_valid(setup: BalancerSetup, shares: Shares, live: Actions) -> bool:
    """Whether the live actions already give the valid backends all requests, as upstream builds it."""
    references = {group.arn: reference(group.id) for group in setup.live.target_groups}
    serving = {references.get(target.group, target.group): target.weight for target in targets_of(live)}
    wanted = {target.group: target.weight for target in shares.among_valid()}
    if len(wanted) == 1:  # an NLB does not show the weight of an only group
        return serving.keys() == wanted.keys()
    return serving == wanted


def has_been_taken_away(setup: BalancerSetup, route: Route, ref: BackendRef, fault: Fault, live: Actions) -> bool:
    """Whether the live actions forward to the invalid backend. Then it or its grant was deleted, and is no slip."""
    namespace, forwarded = ref.namespace or route.namespace, groups_of(live)
    if fault.reason == "InvalidKind":
        return False
    if ref.kind == "TargetGroupName":
        return any(f":targetgroup/{ref.name}/" in arn for arn in forwarded)
    if ref.kind == "Gateway":
        ids = (group.id for group in setup.live.target_groups if group.arn in forwarded)
        return any(f"-{namespace}-{ref.name}:{ref.port}" in group_id for group_id in ids)
    bindings = (binding for arn in forwarded for binding in setup.context.view.find(BINDING, "arn", arn, partial=True))
    backend = f"{namespace}/{ref.name}", ref.port
    return any((binding.service_key, binding.spec.service_ref.port) == backend for binding in bindings)
