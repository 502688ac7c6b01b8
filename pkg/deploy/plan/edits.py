"""The difference between a load balancer's live and wanted routing, as edits that can be delayed one by one.

Some edits must wait: for a healthy target, or for room at a quota. What shares requests with a delayed edit may have
to wait too, or those requests would take a third route meanwhile. `blockers` says what:

    Edit                       Waits for these, if they can meet the same request
    add a rule, or modify one  added rules that come before it
    remove a rule              added and modified rules, and removed rules that come after it
    send requests elsewhere    the edits on the listener that a redirect leads to

A default action counts as a last rule that every request meets. A change of weights alone waits for no other edit.
While its edit is delayed a rule stays as it is, unless its builder has given it interim actions.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from msgspec.structs import replace

from pkg.annotations.syntax import whole_number
from pkg.deploy.plan.rule_pairs import pair_rules, rule_fields
from pkg.model.interim import InterimActions, interim_actions_of
from pkg.model.overlap import OverlapIndex, covers, may_overlap, singly
from pkg.model.owner import Owner
from pkg.model.routing import (
    HOST,
    PATH,
    Actions,
    Condition,
    FixedResponse,
    Forward,
    Redirect,
    Rule,
    groups_of,
    receiving_groups,
    text_response,
)
from pkg.model.stack import Listener, LoadBalancer

_MOST_HOPS = 3


class EditType(Enum):
    ADD = auto()
    MOVE = auto()  # a rule changes its place among the others: it is removed and added at once
    MODIFY = auto()
    REMOVE = auto()
    OPEN = auto()  # a listener is created
    CLOSE = auto()


@dataclass(frozen=True, eq=False)
class Edit:
    type: EditType
    port: int
    old: Rule | None = None
    new: Rule | None = None
    old_place: int = -1
    new_place: int = -1

    @property
    def owners(self) -> set[Owner]:
        return {rule.owner for rule in (self.old, self.new) if rule}

    @property
    def old_groups(self) -> set[str]:
        return groups_of(self.old.actions) if self.old else set()

    @property
    def new_groups(self) -> set[str]:
        return groups_of(self.new.actions) if self.new else set()

    @property
    def changes_only_weights(self) -> bool:
        if not (self.type is EditType.MODIFY and self.old and self.new and self.old_groups):
            return False
        same_guards = (self.old.actions[:-1], self.old.transforms) == (self.new.actions[:-1], self.new.transforms)
        return same_guards and self.old_groups == self.new_groups


def placeholder(listener: Listener) -> Listener:
    """Returns a new listener as it is created. Its rules may guard its default backend, so that comes after them."""
    if listener.rules and isinstance(listener.default_actions[-1], Forward):
        listener = replace(listener, default_actions=(text_response("503"),), client_secret=None)
    return replace(listener, rules=())


class ListenerEdits:
    """The edits of one port. A rule's place is its index, and the default action has the last."""

    def __init__(self, live: Listener | None, wanted: Listener | None, interim: Sequence[InterimActions] = ()) -> None:
        self._interim = {actions.rule_arn: actions for actions in interim}
        self.exists = live is not None
        if live is None:
            assert wanted
            self.live, self.wanted = placeholder(wanted), wanted
        else:
            self.live, self.wanted = live, wanted or replace(live, rules=())
        self.old_rules = [*self.live.rules, self.live.default_rule]
        self.new_rules = [*self.wanted.rules, self.wanted.default_rule]
        pairs = pair_rules(self.live.rules, self.wanted.rules)
        self.in_place = {place: pairs.live_of[place] for place in pairs.in_place}  # new place -> old place
        self.in_place[len(self.wanted.rules)] = len(self.live.rules)
        self.new_place_of = {old: new for new, old in self.in_place.items()}
        self.open_or_close = self._open_or_close(live, wanted)
        self.by_new_place: dict[int, Edit] = {}
        self.by_old_place: dict[int, Edit] = {}
        port = self.live.port
        for place, rule in enumerate(self.new_rules):
            old_place = self.in_place.get(place, pairs.live_of.get(place))
            if old_place is None:
                self.by_new_place[place] = Edit(EditType.ADD, port, new=rule, new_place=place)
            elif place not in self.in_place or rule_fields(self.old_rules[old_place], rule):
                edit_type = EditType.MODIFY if place in self.in_place else EditType.MOVE
                edit = Edit(edit_type, port, self.old_rules[old_place], rule, old_place, place)
                self.by_new_place[place] = self.by_old_place[old_place] = edit
        paired = set(pairs.live_of.values())
        for place, rule in enumerate(self.live.rules):
            if place not in paired:
                self.by_old_place[place] = Edit(EditType.REMOVE, port, old=rule, old_place=place)
        open_or_close = [self.open_or_close] if self.open_or_close else []
        self.edits = list(dict.fromkeys([*open_or_close, *self.by_new_place.values(), *self.by_old_place.values()]))

    def _open_or_close(self, live: Listener | None, wanted: Listener | None) -> Edit | None:
        if live is None:
            return Edit(EditType.OPEN, self.live.port, new=self.live.default_rule)
        return None if wanted else Edit(EditType.CLOSE, live.port, old=live.default_rule)

    @cached_property
    def old_index(self) -> OverlapIndex[int]:
        return OverlapIndex((rule, place) for place, rule in enumerate(self.old_rules))

    @cached_property
    def new_index(self) -> OverlapIndex[int]:
        return OverlapIndex((rule, place) for place, rule in enumerate(self.new_rules))

    def blockers(self, edit: Edit) -> list[Edit]:
        """Returns the edits of this listener that the edit must wait for. See the table above."""
        if edit is self.open_or_close:
            return []
        blockers = [self.open_or_close] if self.open_or_close else []
        if edit.new and not edit.changes_only_weights:
            earlier = (place for place in self.new_index.overlapping(edit.new) if place < edit.new_place)
            blockers += [self.by_new_place[place] for place in earlier if place not in self.in_place]
        if edit.old and edit.type is not EditType.MODIFY and not edit.old.is_warm_up:
            for place in self.gaining_places(edit):
                if (other := self.by_new_place.get(place)) and not other.changes_only_weights:
                    blockers.append(other)
            later = (place for place in self.old_index.overlapping(edit.old) if place > edit.old_place)
            blockers += [self.by_old_place[place] for place in later if place not in self.new_place_of]
        return [other for other in blockers if other is not edit]

    def gaining_places(self, edit: Edit) -> list[int]:
        """Returns the places of the wanted rules that may get the requests of a rule that leaves its place."""
        assert edit.old
        places = reached(self.new_rules, self.new_index, edit.old)
        return [place for place in places if self.in_place.get(place, edit.old_place) >= edit.old_place]

    def losing_places(self, edit: Edit) -> list[int]:
        """Returns the places of the live rules that may lose requests to a rule that comes to its place."""
        assert edit.new
        return [
            place
            for place in reached(self.old_rules, self.old_index, edit.new)
            if self.new_place_of.get(place, edit.new_place) >= edit.new_place
            and _gets_past(self.old_rules[place], edit.new, self.new_rules, self.new_index, edit.new_place)
        ]

    def inheriting_places(self, edit: Edit) -> list[int]:
        """Returns those of the gaining places whose requests are not an earlier live rule's today."""
        assert edit.old
        return [
            place
            for place in self.gaining_places(edit)
            if _gets_past(self.new_rules[place], edit.old, self.old_rules, self.old_index, edit.old_place)
        ]

    def staged(self, delayed: Collection[Edit], interim_rules: Mapping[Edit, Rule]) -> Listener | None:
        """Returns the listener with all but the delayed edits made, or None if the port is then closed.

        An interim rule takes the place of an edit's own rule for this round.
        """
        if self.open_or_close:
            is_made = self.open_or_close not in delayed
            is_open = is_made if self.open_or_close.type is EditType.OPEN else not is_made
            if not is_open:
                return None
        following: dict[int, list[Rule]] = {}  # by the old place of the rule that they come after
        anchor = -1
        for place, rule in enumerate(self.new_rules):
            if place in self.in_place:
                anchor = self.in_place[place]
            elif (edit := self.by_new_place[place]) not in delayed:
                following.setdefault(anchor, []).append(interim_rules.get(edit, rule))
        rules = following.get(-1, [])
        for place, rule in enumerate(self.old_rules):
            old_edit = self.by_old_place.get(place)
            if old_edit and old_edit in delayed:
                rules.append(interim_rules.get(old_edit) or self._while_delayed(rule))
            elif place in self.new_place_of:
                rules.append(self.new_rules[self.new_place_of[place]])
            rules += following.get(place, ())
        *rules, default = rules
        waiting = [edit for edit in self.edits if edit in delayed]
        base = self.wanted
        if (
            self.exists
            and self.live.protocol != base.protocol
            and self.by_old_place.get(len(self.live.rules)) in delayed
        ):
            base = self.live  # an NLB's listener and its groups change their protocol together
        if waiting and self.exists and base.certificate:  # the delayed rules may serve hosts that only these cover
            base = replace(base, extra_certificates=(*base.extra_certificates, *self._losing_certificates(base)))
        return replace(base, rules=tuple(rules), default_actions=default.actions, client_secret=default.client_secret)

    def _while_delayed(self, rule: Rule) -> Rule:
        interim = self._interim.get(rule.arn)
        return replace(rule, actions=interim.new) if interim and interim.old == rule.actions else rule

    def _losing_certificates(self, wanted: Listener) -> list[str]:
        return [arn for arn in self.live.extra_certificates if arn not in wanted.extra_certificates]


def reached(rules: Sequence[Rule], index: OverlapIndex[int], scope: Rule) -> Iterator[int]:
    """Returns the places of the rules that a request which meets `scope` can come to."""
    onward = singly(scope)
    for place in index.overlapping(scope):
        if any(may_overlap(rules[place], part) for part in onward):
            yield place
        onward = [part for part in onward if not covers(rules[place], part)]
        if not onward:
            return


def _gets_past(rule: Rule, scope: Rule, rules: Sequence[Rule], index: OverlapIndex[int], place: int) -> bool:
    """Whether a request that meets both the rule and `scope` can get past the rules ahead of a place."""
    ahead = [rules[other] for other in index.overlapping(rule) if other < place]
    shared = (part for part in singly(rule) if may_overlap(part, scope))
    return any(not any(covers(other, part) for other in ahead) for part in shared)


def redirect_port(actions: Actions, port: int) -> int | None:
    """Returns the port that the actions of a listener on `port` redirect to, or None if they do not redirect."""
    redirect = actions[-1]
    if not isinstance(redirect, Redirect):
        return None
    return whole_number(redirect.port) or port


def _redirected(scope: Rule, redirect: Redirect) -> Rule:
    """Returns a rule whose conditions are what is known of the requests that follow a redirect."""
    conditions: list[Condition] = []
    for name, given, unchanged in ((HOST, redirect.host, "#{host}"), (PATH, redirect.path, "/#{path}")):
        if given == unchanged:
            conditions += filter(None, [scope.condition(name)])
        else:
            conditions.append(Condition(name, (re.sub(r"#\{\w+\}", "*", given),)))
    return Rule(tuple(conditions), ())


class RoutingEdits:
    """All the edits of one load balancer."""

    def __init__(self, live: LoadBalancer, wanted: LoadBalancer) -> None:
        old = {listener.port: listener for listener in live.listeners}
        new = {listener.port: listener for listener in wanted.listeners}
        # No client survives the replacement of a listener, so nothing is gained by delaying any of it.
        self.replaced = [new[port] for port in old.keys() & new.keys() if old[port].arn != new[port].arn]
        ports = sorted((old.keys() | new.keys()) - {listener.port for listener in self.replaced})
        interim = interim_actions_of(wanted)
        self.listeners = {port: ListenerEdits(old.get(port), new.get(port), interim) for port in ports}
        self.edits = [edit for listener in self.listeners.values() for edit in listener.edits]

    def staged(self, delayed: Collection[Edit], interim_rules: Mapping[Edit, Rule]) -> list[Listener]:
        listeners = (listener.staged(delayed, interim_rules) for listener in self.listeners.values())
        return sorted([*filter(None, listeners), *self.replaced], key=lambda listener: listener.port)

    def handover(self, edit: Edit) -> tuple[set[str], set[str]]:
        """Returns the target groups that may lose requests by an edit, and those that may get them."""
        sources, destinations = self._paths(edit)
        return (
            {group for rule, _ in sources for group in receiving_groups(rule.actions)},
            {group for rule, _ in destinations for group in receiving_groups(rule.actions)},
        )

    def redirects_to_no_rule(self, edit: Edit) -> bool:
        """Whether requests that reach a backend would be redirected, and then meet only a listener's default answer."""
        sources, destinations = self.handover(edit)
        rules = [rule for rule, _ in self._paths(edit)[1]]
        is_redirected = any(isinstance(rule.actions[-1], Redirect) for rule in rules)
        ends_at_default = any(not rule.conditions and isinstance(rule.actions[-1], FixedResponse) for rule in rules)
        return bool(sources) and not destinations and is_redirected and ends_at_default

    def _paths(self, edit: Edit) -> tuple[list[tuple[Rule, Edit | None]], list[tuple[Rule, Edit | None]]]:
        """Returns the live rules that the edit's requests come to, and the wanted ones.

        A rule behind a redirect comes with its own edit, if it has one.
        """
        listener = self.listeners[edit.port]
        sources: list[tuple[Rule, Edit | None]] = []
        destinations: list[tuple[Rule, Edit | None]] = []
        if listener.open_or_close or (edit.old and edit.old.is_warm_up):  # no request is served on both sides
            return sources, destinations
        if edit.new:
            losing_places = [edit.old_place] if edit.type is EditType.MODIFY else listener.losing_places(edit)
            sources += self._follow(listener, losing_places, edit.new, live=True)
            destinations += self._follow(listener, [edit.new_place], edit.new, live=False)
        if edit.new and edit.type is EditType.ADD:  # as when a site moves to us from another cluster
            sources += [(rule, None) for rule in listener.live.foreign_rules if may_overlap(rule, edit.new)]
        if edit.old and edit.type is not EditType.MODIFY:
            sources += self._follow(listener, [edit.old_place], edit.old, live=True)
            destinations += self._follow(listener, listener.inheriting_places(edit), edit.old, live=False)
        return sources, destinations

    def _follow(
        self, listener: ListenerEdits, places: Iterable[int], scope: Rule, *, live: bool, hops: int = 0
    ) -> Iterator[tuple[Rule, Edit | None]]:
        """Yields the live or wanted rules at these places, and those that `scope`'s requests are redirected to."""
        own_rules = listener.old_rules if live else listener.new_rules
        edits = listener.by_old_place if live else listener.by_new_place
        for place in places:
            rule = own_rules[place]
            yield rule, (edits.get(place) if hops else None)
            redirect = rule.actions[-1]
            target = self.listeners.get(redirect_port(rule.actions, listener.live.port) or 0)
            if not (isinstance(redirect, Redirect) and target and hops < _MOST_HOPS):
                continue
            if target.open_or_close:
                yield Rule((), (text_response("503"),)), target.open_or_close
                # A listener that is to open has no live rules, and one that is to close has no wanted ones.
                absent_if = EditType.OPEN if live else EditType.CLOSE
                if target.open_or_close.type is absent_if:
                    continue
            onward = _redirected(scope, redirect)
            rules, index = (target.old_rules, target.old_index) if live else (target.new_rules, target.new_index)
            onward_places = list(reached(rules, index, onward))
            if "#{host}" not in redirect.host:  # DNS is not known, so another host is ours only if a rule names it
                onward_places = [place for place in onward_places if rules[place].condition(HOST)]
            yield from self._follow(target, onward_places, onward, live=live, hops=hops + 1)

    @cached_property
    def blockers(self) -> dict[Edit, list[Edit]]:
        """For each edit, those that it must wait for, on its own listener and across redirects."""
        blockers = {edit: self.listeners[edit.port].blockers(edit) for edit in self.edits}
        for edit in self.edits:
            sources, destinations = self._paths(edit)
            serves = any(receiving_groups(rule.actions) for rule, _ in sources)
            onward = {other for _, other in destinations if other and other.port != edit.port}
            blockers[edit] += [other for other in onward if serves or other.type is EditType.OPEN]
            for _, other in sources:  # where its requests are redirected today must go on serving them
                if other and other.port != edit.port and other not in onward:
                    blockers[other].append(edit)
        return blockers

    @cached_property
    def _dependents(self) -> dict[Edit, list[Edit]]:
        dependents: dict[Edit, list[Edit]] = {edit: [] for edit in self.edits}
        for edit, blockers in self.blockers.items():
            for blocker in blockers:
                dependents[blocker].append(edit)
        return dependents

    def delay(self, delayed: set[Edit], edit: Edit) -> None:
        """Adds the edit to `delayed`, with all that must wait for it."""
        pending = [edit]
        while pending:
            if (edit := pending.pop()) not in delayed:
                delayed.add(edit)
                pending += self._dependents[edit]
