"""Members that each have a default backend, and each move to the group that the next one leaves.

A listener has one default action, and for a while both members need it. The one that leaves keeps it, and the newcomer
gets last rules for its hosts. A newcomer that names no host can only take it.
"""

from collections.abc import Iterator

from pkg.building.context import Context
from pkg.building.splitting import split
from pkg.building.tags import with_defaults
from pkg.ingress.certificates import hosts_of
from pkg.ingress.classification import candidates, classify, joined_stacks
from pkg.ingress.member import Member
from pkg.ingress.rules import ListenerPart
from pkg.k8s.ingress import Ingress
from pkg.model.problems import Problem
from pkg.model.routing import HOST, Condition, Rule
from pkg.model.stack import StackId

_MOST_HOSTS = 50  # their rules count against the load balancer's quota


def _hosts_for_rules(ingress: Ingress) -> tuple[str, ...]:
    hosts = hosts_of(ingress)
    return tuple(hosts) if len(hosts) <= _MOST_HOSTS else ()


def default_as_rules(member: Member, part: ListenerPart, context: Context) -> list[Rule]:
    """Returns rules that send the member's hosts where its default action would."""
    hosts = _hosts_for_rules(member.ingress)
    if not (hosts and part.default_actions):
        return []
    tags = with_defaults(context.settings, member.tags)
    return [
        Rule(conditions, part.default_actions, client_secret=part.client_secret, tags=tags, owner=member.owner)
        for conditions in split((Condition(HOST, hosts),))
    ]


def trade_warnings(ingress: Ingress, destination: StackId, context: Context) -> Iterator[Problem]:
    """Warns a newcomer that must take the default action from a member which is still served here."""
    if not ingress.spec.default_backend or _hosts_for_rules(ingress):
        return
    if any(is_trading(origin, destination, context) for origin in joined_stacks(ingress) - {destination}):
        wrong = (
            "it trades groups with another default backend, and names no host, or too many. "
            "Until DNS follows, the other's requests that match no rule reach this one"
        )
        yield Problem(
            ingress.ref, "spec.defaultBackend", wrong, f"First name 1 to {_MOST_HOSTS} in spec.rules", blocking=False
        )


def is_trading(origin: StackId, destination: StackId | None, context: Context) -> bool:
    """Whether the moves of default backends lead from the destination back to the origin."""
    seen: set[StackId] = set()
    reached = {destination} if destination else set()
    while reached and origin not in reached:
        seen |= reached
        reached = {onward for stack_id in reached for onward in _destinations(stack_id, context)} - seen
    return origin in reached


def _destinations(stack_id: StackId, context: Context) -> set[StackId]:
    """Returns the stacks that this one's members with a default backend ask for."""
    destinations = set()
    for ingress in candidates(stack_id, context.view):
        if ingress.spec.default_backend and stack_id in joined_stacks(ingress):
            destinations.add(classify(ingress, context.view, context.settings).stack)
    return {destination for destination in destinations if destination}
