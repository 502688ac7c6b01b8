"""What the judge is given, and what it finds."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from pkg.model.intent import Intent
from pkg.model.owner import UNKNOWN_OWNER, Owner, owner_of_groups
from pkg.model.pieces import taken_apart
from pkg.model.problems import Guarantee, Problem
from pkg.model.routing import Rule, groups_of
from pkg.model.stack import Listener, Stack, reference
from pkg.model.state import EMPTY_STATE, Judged, MemberRecord, State
from pkg.model.traffic import TrafficModel

UNGUARDED = "Unguarded"  # the reason of the status, and of the event, of a breach that already serves


class Route(NamedTuple):
    """A rule, or a default action, on its listener."""

    listener: Listener
    rule: Rule

    @property
    def key(self) -> tuple[int, str]:
        return self.listener.port, self.rule.identity


def routes_of(model: TrafficModel) -> Iterator[Route]:
    for listener in model.listeners.values():
        for rule in (*listener.rules, listener.default_rule):
            if not rule.is_warm_up:
                yield Route(listener, rule)


@dataclass(frozen=True)
class Case:
    """One change to one stack."""

    before: Stack  # what exists; its rules have the owners that the records give them
    after: Stack  # what was built
    intents: Mapping[Owner, Intent]  # under UNKNOWN_OWNER is that of the owner of somebody else's load balancer
    state: State = EMPTY_STATE
    now: float = 0
    is_serving: Callable[[str], bool] = lambda group: True  # whether a live target group has a healthy target

    @cached_property
    def old(self) -> TrafficModel:
        return TrafficModel(self._unmerged(self.before))

    @cached_property
    def new(self) -> TrafficModel:
        return TrafficModel(self._unmerged(self.after))

    def _unmerged(self, stack: Stack) -> Stack:
        """Returns the stack with each merged rule taken apart into the pieces that its owner asks for or borrows."""

        def unmerged(listener: Listener) -> Listener:
            rules = (piece for rule in listener.rules for piece in taken_apart(rule, self._named_rules[rule.owner]))
            return replace(listener, rules=tuple(rules))

        balancers = (
            replace(balancer, listeners=tuple(map(unmerged, balancer.listeners))) for balancer in stack.load_balancers
        )
        return replace(stack, load_balancers=tuple(balancers))

    @cached_property
    def _named_rules(self) -> dict[Owner, set[str]]:
        """The identities of the rules that each member asks for or has borrowed. One with no owner may be anybody's."""
        named: dict[Owner, set[str]] = defaultdict(set)
        for owner, intent in self.intents.items():
            identities = {identity for _, identity in intent.routes}
            identities.update(part.rpartition(":")[2] for part in self.judged(owner).borrowed)
            named[owner] |= identities
            named[UNKNOWN_OWNER] |= identities
        return named

    @cached_property
    def old_routes(self) -> dict[tuple[int, str], list[Route]]:
        """By port and identity, first to last."""
        routes: dict[tuple[int, str], list[Route]] = {}
        for route in routes_of(self.old):
            owned = route if route.rule.owner else Route(route.listener, self.owned(*route))
            routes.setdefault(route.key, []).append(owned)
        return routes

    @cached_property
    def new_routes(self) -> dict[Owner, list[Route]]:
        routes: dict[Owner, list[Route]] = {}
        for route in routes_of(self.new):
            routes.setdefault(route.rule.owner or self._frozen_owner(route), []).append(route)
        return routes

    @cached_property
    def served_ports(self) -> dict[Owner, set[int]]:
        """The ports of each member that serves already. One whose first deployment is unfinished is still new."""
        ports: dict[Owner, set[int]] = {}
        for port, listener in self.old.listeners.items():
            owners: set[Owner] = set()
            for rule in (*listener.rules, listener.default_rule):
                if rule.owner not in owners and not rule.is_warm_up:
                    owners.add(self.owned(listener, rule).owner)
                    owners.discard(UNKNOWN_OWNER)
            for owner in owners & self.intents.keys():
                ports.setdefault(owner, set()).add(port)
        return {owner: its_ports for owner, its_ports in ports.items() if not self._is_unfinished_newcomer(owner)}

    @cached_property
    def empty_groups(self) -> set[str]:
        """The target groups that take the share of backends which are not there, before or after."""
        groups = (*self.before.target_groups, *self.after.target_groups)
        return {group.arn or reference(group.id) for group in groups if group.stays_empty}

    @cached_property
    def has_several_namespaces(self) -> bool:
        return len({owner.namespace for owner in self.intents}) > 1

    def record(self, owner: Owner) -> MemberRecord | None:
        return self.state.members.get(owner)

    def judged(self, owner: Owner) -> Judged:
        return self.state.judged_of(owner)

    def _is_unfinished_newcomer(self, owner: Owner) -> bool:
        record = self.record(owner)
        return record is not None and not any(part.rules or part.owns_default for part in record.listeners.values())

    def _frozen_owner(self, route: Route) -> Owner:
        """Returns whose rule is kept, though no record names it."""
        intent = self.intents.get(self.owned(*route).owner)
        return intent.owner if intent and not intent.is_working else UNKNOWN_OWNER

    def owned(self, listener: Listener, rule: Rule) -> Rule:
        """Returns a live rule with its owner.

        Where no record names the rule, as after a takeover, its target groups may tell, or else who alone asks for it.
        """
        if rule.owner:
            return rule
        route = Route(listener, rule)
        forwarded = groups_of(route.rule.actions)
        groups = [group for group in self.before.target_groups if group.arn in forwarded]
        owner = owner_of_groups(groups, self.intents)
        if not owner and route.rule.conditions:
            asking = [intent.owner for intent in self.intents.values() if route.key in intent.routes]
            owner = asking[0] if len(asking) == 1 else UNKNOWN_OWNER
        return replace(route.rule, owner=owner)


class Standing(Enum):
    """How a breach stands to what serves today."""

    NEW = auto()  # the change would begin it, so its author's change is held
    SERVING = auto()  # it serves already, as after a takeover, and is left alone
    REVOKED = auto()  # it serves by a trust or a grant that has been taken back, and is ended


_CONSEQUENCES = {
    Standing.NEW: ("so this change is held, and what serves stays", "UnsafeChange"),
    Standing.SERVING: ("and it already serves like that, so that is left alone", UNGUARDED),
    Standing.REVOKED: ("so what it had by that is taken away", "TrustRevoked"),
}


@dataclass(frozen=True)
class Breach:
    guarantee: Guarantee
    standing: Standing
    author: Owner
    field: str
    wrong: str
    remedy: str
    withdrawn: frozenset[str] = frozenset()  # what is taken away: rules' identities, or ARNs

    def problem(self, *, blocking: bool) -> Problem:
        """Returns what its author is told."""
        consequence, reason = _CONSEQUENCES[self.standing]
        held_for = None if self.standing is Standing.SERVING else self.guarantee
        wrong = f"{self.wrong}, {consequence}"
        return Problem(self.author, self.field, wrong, self.remedy, blocking, reason, held_for=held_for)
