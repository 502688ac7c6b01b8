"""What a Gateway and each of its routes ask for, in the form that the judge takes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pkg.building.trust import trusted_by
from pkg.gateway.balancer import BalancerSetup
from pkg.gateway.flavours import ALB
from pkg.gateway.routes import RoutePart
from pkg.k8s.gateway import GATEWAY_CLASS, Route
from pkg.k8s.meta import Object, seconds_of
from pkg.model.intent import DeadEnd, Guard, Intent, is_trusted
from pkg.model.owner import Owner, could_own
from pkg.model.routing import Rule


def gateway_intent(setup: BalancerSetup, guards: Sequence[Guard]) -> Intent:
    gateway = setup.gateway
    return Intent(
        gateway.ref,
        created=seconds_of(gateway.metadata.creation_timestamp),
        shared_guards=guards,
        securing=(*setup.securing, *setup.inherited_policies.to_remember),
    )


def route_intents(
    setup: BalancerSetup, routes: Sequence[Route], parts: Mapping[Owner, RoutePart]
) -> dict[Owner, Intent]:
    """Returns what each route asks for, and what a frozen one has to lose. `parts` are those of the working ones."""
    has_strangers = len({route.namespace for route in routes}) > 1
    intents = {}
    for route in routes:
        intent = Intent(route.ref, created=seconds_of(route.metadata.creation_timestamp), is_working=False)
        if has_strangers:
            intent = replace(intent, trusts=_trusted_by_route(setup, route))
        if part := parts.get(route.ref):
            intent = replace(
                intent,
                is_working=True,
                routes=_routes_of(part),
                guards=part.guards,
                dead_ends=_dead_ends_of(setup, route, part) if part.dead_ends else (),
                securing=tuple(sorted(part.securing)),
            )
        intents[route.ref] = intent
    return intents


def route_trusts(setup: BalancerSetup, route: Object, namespace: str) -> bool:
    """Whether the namespace may take what is the route's."""
    return namespace == route.namespace or is_trusted(namespace, _trusted_by_route(setup, route))


def _trusted_by_route(setup: BalancerSetup, route: Object) -> frozenset[str]:
    gateway_class = setup.context.view.get(GATEWAY_CLASS, setup.gateway.spec.gateway_class_name, partial=True)
    return trusted_by(setup.context, route, setup.gateway, gateway_class)


def _dead_ends_of(setup: BalancerSetup, route: Route, part: RoutePart) -> list[DeadEnd]:
    """A new route on an ALB has none: the Gateway API has it answer 500, whoever served those requests before."""
    if record := setup.context.state.members.get(route.ref):
        is_deployed = any(listener.rules for listener in record.listeners.values())
    else:
        is_deployed = any(could_own(route.ref, group) for group in setup.live.target_groups)
    if setup.flavour is ALB and not is_deployed:
        return []
    return [DeadEnd(frozenset(rules), problem) for problem, rules in part.dead_ends.items()]


def _routes_of(part: RoutePart) -> frozenset[tuple[int, str]]:
    routes = {(port, rule.identity) for port, ranked in part.rules.items() for _, rule in ranked}
    return frozenset(routes | {(port, Rule((), ()).identity) for port in part.forwards})
