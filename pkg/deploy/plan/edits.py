"""The difference between a load balancer's live and wanted routing, as edits that can be held back one by one.

Some edits must wait: for a healthy target, or for room at a quota. What shares requests with a held edit may have to
wait too, or those requests would take a third route meanwhile. `blockers` says what:

    Edit                       Waits for these, if they can meet the same request
    add a rule, or modify one  added rules that come before it
    remove a rule              added and modified rules, and removed rules that come after it
    send requests elsewhere    the edits on the listener that a redirect leads to

A default action counts as a last rule that every request meets. A change of weights alone waits for no other edit.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from msgspec.structs import replace

from pkg.annotations.syntax import whole_number
from pkg.deploy.plan.rule_pairs import pair_rules, rule_fields
from pkg.model.overlap import OverlapIndex, covers, may_overlap
from pkg.model.owner import Owner
from pkg.model.routing import (
    HOST,
    PATH,
    Actions,
    Condition,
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
    """A new listener as it is created. Its rules may guard its default backend, so that comes after them."""
    if listener.rules and isinstance(listener.default_actions[-1], Forward):
        listener = replace(listener, default_actions=(text_response("503"),), client_secret=None)
    return replace(listener, rules=())


class ListenerEdits:
    def __init__(self, live: Listener | None, wanted: Listener | None) -> None:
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
        self.whole = self._whole(live, wanted)
        self.by_new_place: dict[int, Edit] = {}
        self.by_old_place: dict[int, Edit] = {}
        port = self.live.port
        for place, rule in enumerate(self.new_rules):
            old_place = self.in_place.get(place, pairs.live_of.get(place))
            if old_place is None:
                self.by_new_place[place] = Edit(EditType.ADD, port, None, rule, -1, place)
            elif place not in self.in_place or rule_fields(self.old_rules[old_place], rule):
                edit_type = EditType.MODIFY if place in self.in_place else EditType.MOVE
                edit = Edit(edit_type, port, self.old_rules[old_place], rule, old_place, place)
                self.by_new_place[place] = self.by_old_place[old_place] = edit
        paired = set(pairs.live_of.values())
        for place, rule in enumerate(self.live.rules):
            if place not in paired:
                self.by_old_place[place] = Edit(EditType.REMOVE, port, rule, None, place)
        whole = [self.whole] if self.whole else []
        self.edits = list(dict.fromkeys([*whole, *self.by_new_place.values(), *self.by_old_place.values()]))

    def _whole(self, live: Listener | None, wanted: Listener | None) -> Edit | None:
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
        if edit is self.whole:
            return []
        blockers = [self.whole] if self.whole else []
        if edit.new and not edit.changes_only_weights:
            earlier = (place for place in self.new_index.overlapping(edit.new) if place < edit.new_place)
            blockers += [self.by_new_place[place] for place in earlier if place not in self.in_place]
        if edit.old and edit.type is not EditType.MODIFY and not edit.old.is_warm_up:
            for place in self.heirs(edit):
                if (other := self.by_new_place.get(place)) and not other.changes_only_weights:
                    blockers.append(other)
            later = (place for place in self.old_index.overlapping(edit.old) if place > edit.old_place)
            blockers += [self.by_old_place[place] for place in later if place not in self.new_place_of]
        return [other for other in blockers if other is not edit]

    def heirs(self, edit: Edit) -> list[int]:
        """The places of the wanted rules that may get the requests of a rule that leaves its place."""
        assert edit.old
        places = reached(self.new_rules, self.new_index, edit.old)
        return [place for place in places if self.in_place.get(place, edit.old_place) >= edit.old_place]

    def donors(self, edit: Edit) -> list[int]:
        """The places of the live rules that may lose requests to a rule that comes to its place."""
        assert edit.new
        places = reached(self.old_rules, self.old_index, edit.new)
        return [place for place in places if self.new_place_of.get(place, edit.new_place) >= edit.new_place]

    def staged(self, held: Collection[Edit], stand_ins: Mapping[Edit, Rule]) -> Listener | None:
        """The listener with all edits made but these. A stand-in takes the place of an edit's rule."""
        if self.whole and (self.whole in held) == (self.whole.type is EditType.OPEN):
            return None
        following: dict[int, list[Rule]] = {}  # by the old place of the rule that they come after
        anchor = -1
        for place, rule in enumerate(self.new_rules):
            if place in self.in_place:
                anchor = self.in_place[place]
            elif (edit := self.by_new_place[place]) not in held:
                following.setdefault(anchor, []).append(stand_ins.get(edit, rule))
        rules = following.get(-1, [])
        for place, rule in enumerate(self.old_rules):
            old_edit = self.by_old_place.get(place)
            if old_edit and old_edit in held:
                rules.append(stand_ins.get(old_edit, rule))
            elif place in self.new_place_of:
                rules.append(self.new_rules[self.new_place_of[place]])
            rules += following.get(place, ())
        *rules, default = rules
        waiting = [edit for edit in self.edits if edit in held]
        base = self.wanted
        if self.exists and self.live.protocol != base.protocol and self.by_old_place.get(len(self.live.rules)) in held:
            base = self.live  # an NLB's listener and its groups change their protocol together
        if waiting and self.exists and base.certificate:  # the held rules may serve hosts that only these cover
            base = replace(base, extra_certificates=(*base.extra_certificates, *self._losing_certificates(base)))
        return replace(base, rules=tuple(rules), default_actions=default.actions, client_secret=default.client_secret)

    def _losing_certificates(self, wanted: Listener) -> list[str]:
        return [arn for arn in self.live.extra_certificates if arn not in wanted.extra_certificates]


def reached(rules: Sequence[Rule], index: OverlapIndex[int], scope: Rule) -> Iterator[int]:
    """The places of the rules that a request which meets `scope` can come to."""
    for place in index.overlapping(scope):
        yield place
        if covers(rules[place], scope):
            return


def redirect_port(actions: Actions, port: int) -> int | None:
    redirect = actions[-1]
    if not isinstance(redirect, Redirect):
        return None
    return whole_number(redirect.port) or port


def _redirected(scope: Rule, redirect: Redirect) -> Rule:
    """What can be said of the requests that follow a redirect."""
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
        # No client survives the replacement of a listener, so nothing is gained by holding any of it back.
        self.replaced = [new[port] for port in old.keys() & new.keys() if old[port].arn != new[port].arn]
        ports = sorted((old.keys() | new.keys()) - {listener.port for listener in self.replaced})
        self.listeners = {port: ListenerEdits(old.get(port), new.get(port)) for port in ports}
        self.edits = [edit for listener in self.listeners.values() for edit in listener.edits]

    def staged(self, held: Collection[Edit], stand_ins: Mapping[Edit, Rule]) -> list[Listener]:
        listeners = (listener.staged(held, stand_ins) for listener in self.listeners.values())
        return sorted([*filter(None, listeners), *self.replaced], key=lambda listener: listener.port)

    def handover(self, edit: Edit) -> tuple[set[str], set[str]]:
        """The target groups that may lose requests by an edit, and those that may get them."""
        sources, destinations = self._paths(edit)
        return (
            {group for rule, _ in sources for group in receiving_groups(rule.actions)},
            {group for rule, _ in destinations for group in receiving_groups(rule.actions)},
        )

    def _paths(self, edit: Edit) -> tuple[list[tuple[Rule, Edit | None]], list[tuple[Rule, Edit | None]]]:
        """The live rules that its requests come to, and the wanted ones. Those behind a redirect have their edits."""
        listener = self.listeners[edit.port]
        sources: list[tuple[Rule, Edit | None]] = []
        destinations: list[tuple[Rule, Edit | None]] = []
        if listener.whole or (edit.old and edit.old.is_warm_up):  # such requests are refused before, or after
            return sources, destinations
        if edit.new:
            donors = [edit.old_place] if edit.type is EditType.MODIFY else listener.donors(edit)
            sources += self._follow(listener, donors, edit.new, live=True)
            destinations += self._follow(listener, [edit.new_place], edit.new, live=False)
        if edit.new and edit.type is EditType.ADD:  # as when a site moves to us from another cluster
            sources += [(rule, None) for rule in listener.live.foreign_rules if may_overlap(rule, edit.new)]
        if edit.old and edit.type is not EditType.MODIFY:
            sources += self._follow(listener, [edit.old_place], edit.old, live=True)
            destinations += self._follow(listener, listener.heirs(edit), edit.old, live=False)
        return sources, destinations

    def _follow(
        self, listener: ListenerEdits, places: Iterable[int], scope: Rule, *, live: bool, hops: int = 0
    ) -> Iterator[tuple[Rule, Edit | None]]:
        for place in places:
            rule = (listener.old_rules if live else listener.new_rules)[place]
            yield rule, (listener.by_old_place if live else listener.by_new_place).get(place) if hops else None
            redirect = rule.actions[-1]
            target = self.listeners.get(redirect_port(rule.actions, listener.live.port) or 0)
            if not (isinstance(redirect, Redirect) and target and hops < _MOST_HOPS):
                continue
            if target.whole:
                yield Rule((), (text_response("503"),)), target.whole
                if live == (target.whole.type is EditType.OPEN):
                    continue
            onward = _redirected(scope, redirect)
            rules, index = (target.old_rules, target.old_index) if live else (target.new_rules, target.new_index)
            onward_places = list(reached(rules, index, onward))
            if "#{host}" not in redirect.host:  # DNS is not known, so another host is ours only if a rule names it
                onward_places = [place for place in onward_places if rules[place].condition(HOST)]
            yield from self._follow(target, onward_places, onward, live=live, hops=hops + 1)

    @cached_property
    def blockers(self) -> dict[Edit, list[Edit]]:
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

    def hold(self, held: set[Edit], edit: Edit) -> None:
        """Add the edit to `held`, with all that must wait for it."""
        pending = [edit]
        while pending:
            if (edit := pending.pop()) not in held:
                held.add(edit)
                pending += self._dependents[edit]
