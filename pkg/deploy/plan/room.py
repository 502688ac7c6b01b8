"""Room at a load balancer's quotas, and what to give up when making before breaking needs more than there is."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from pkg.deploy.plan.edits import Edit, EditType, RoutingEdits
from pkg.deploy.plan.lossless import lossless_steps, only_regroups
from pkg.deploy.quotas import Allowance, Limits, Quota, listener_usage
from pkg.model.routing import Forward, Rule, groups_of, text_response
from pkg.model.stack import Listener, LoadBalancer

_NO_ROOM = "AWS has no room for old and new side by side"
_GAP = f"{_NO_ROOM}, so some of its requests go astray until their new rule is made"
_DETACHED = f"{_NO_ROOM}, so its target group has no rule for a moment, and starts its health checks again"
_PARKED = f"{_NO_ROOM}, so its requests get a 503 until the new target group has taken the old one's place"
_ROUTING_QUOTAS = Quota.RULES, Quota.LISTENERS, Quota.ATTACHED_GROUPS


class Room:
    """What one round of writes may add. Nothing that the round frees counts, since its order is not known yet."""

    def __init__(self, live: LoadBalancer, wanted: LoadBalancer, limits: Limits) -> None:
        known = {quota: limits.get(Allowance(quota, live.arn)) for quota in _ROUTING_QUOTAS}
        self.limits = {quota: limit.at_most for quota, limit in known.items() if limit}
        groups = known[Quota.ATTACHED_GROUPS]
        if groups and groups.is_of_targets and listener_usage(wanted.listeners)[Quota.ATTACHED_GROUPS] > groups.at_most:
            del self.limits[Quota.ATTACHED_GROUPS]  # only AWS can tell which of them fit
        self._used = listener_usage(live.listeners)
        self._attached = {group for listener in live.listeners for group in listener.forwarded_groups()}
        # On somebody else's load balancer, each listener also has only so many priorities.
        self._ranges = {
            listener.port: len(listener.priorities) for listener in wanted.listeners if listener.priorities is not None
        }
        self._rules_on = Counter({listener.port: len(listener.rules) for listener in live.listeners})
        self.end_fits = self.fits(wanted.listeners)
        # A group that is kept warm must not take the place that somebody's real rule is about to need.
        real = sum(not rule.is_warm_up for listener in live.listeners for rule in listener.rules)
        needed = max(real, listener_usage(wanted.listeners)[Quota.RULES])
        self.spare_rules = self.limits.get(Quota.RULES, math.inf) - needed
        for listener in (*live.listeners, *wanted.listeners):
            if listener.port in self._ranges:
                spare = self._ranges[listener.port] - sum(not rule.is_warm_up for rule in listener.rules)
                self.spare_rules = min(self.spare_rules, spare)

    def fits(self, listeners: Collection[Listener]) -> bool:
        if any(len(listener.rules) > self._ranges.get(listener.port, math.inf) for listener in listeners):
            return False
        used = listener_usage(listeners) if self.limits else {}
        return all(used[quota] <= limit for quota, limit in self.limits.items())

    def _asked(self, rule_on: int, listeners: int, groups: Collection[str]) -> dict[Quota, int]:
        return {
            Quota.RULES: 1 if rule_on else 0,
            Quota.LISTENERS: listeners,
            Quota.ATTACHED_GROUPS: len(set(groups) - self._attached),
        }

    def is_range_full(self, port: int) -> bool:
        return self._rules_on[port] >= self._ranges.get(port, math.inf)

    def has(self, *, rule_on: int = 0, listeners: int = 0, groups: Collection[str] = ()) -> bool:
        """Whether there is room for a new rule on the port `rule_on`, for new listeners, and to attach the groups."""
        if rule_on and self.is_range_full(rule_on):
            return False
        asked = self._asked(rule_on, listeners, groups)
        return all(
            not asked[quota] or self._used[quota] + asked[quota] <= limit for quota, limit in self.limits.items()
        )

    def take(self, *, rule_on: int = 0, listeners: int = 0, groups: Collection[str] = ()) -> bool:
        """Sets aside the room that `has` asks about. Returns whether there was enough."""
        if not self.has(rule_on=rule_on, listeners=listeners, groups=groups):
            return False
        self._rules_on[rule_on] += 1
        for quota, count in self._asked(rule_on, listeners, groups).items():
            self._used[quota] += count
        self._attached.update(groups)
        return True

    def take_for(self, edit: Edit) -> bool:
        rule_on = edit.port if edit.type is EditType.ADD else 0
        listeners = 1 if edit.type is EditType.OPEN else 0
        return self.take(rule_on=rule_on, listeners=listeners, groups=edit.new_groups)

    def is_full(self, quota: Quota) -> bool:
        return self._used[quota] >= self.limits.get(quota, math.inf)


@dataclass(frozen=True)
class Trade:
    """Delayed edits that are made all the same."""

    released: Collection[Edit] = ()
    interim_rules: Mapping[Edit, Rule] = field(default_factory=dict)
    risks: Mapping[Edit, str] = field(default_factory=dict)
    rules: Mapping[int, tuple[Rule, ...]] = field(default_factory=dict)  # by port: all its rules for this round

    def applied_to(self, listener: Listener) -> Listener:
        return replace(listener, rules=self.rules.get(listener.port, listener.rules))


class TradeFinder:
    """Finds the smallest step that gets things moving when every edit waits for room.

    A taker is an edit that needs room. A victim is one that frees some, and is made ahead of its turn.
    """

    def __init__(
        self, routing: RoutingEdits, room: Room, delayed: set[Edit], waiting: set[Edit], kept: set[str]
    ) -> None:
        """`waiting` are the delayed edits that wait for health. `kept` are the groups that the wanted stack uses."""
        self._routing = routing
        self._room = room
        self._delayed = delayed
        self._kept = kept
        self._candidates = [edit for edit in routing.edits if edit in delayed and edit not in waiting]
        listeners = routing.staged(delayed, {})
        self._references = Counter(
            group for listener in listeners for actions in listener.all_actions() for group in groups_of(actions)
        )

    def find(self, without_room: Sequence[Edit], uncreatable: set[str]) -> Trade | None:
        takers = [edit for edit in without_room if edit in self._candidates and edit.new]
        takers.sort(key=lambda edit: bool(self._delayed_blockers(edit)))
        possible = [edit for edit in takers if not edit.new_groups & uncreatable]
        if not possible:
            return self._park() if takers else None
        taker = possible[0]
        lossless = next(filter(self._fits, self._lossless_trades(uncreatable)), None)
        return lossless or self._swap(possible) or self._convert(taker) or self._remove(taker) or self._park()

    def _lossless_trades(self, uncreatable: set[str]) -> Iterator[Trade]:
        stuck = self._delayed.difference(self._candidates)  # these wait for more than room
        for edit in self._candidates:
            if edit.new_groups & uncreatable or self._waits_for_another_port(edit):
                self._routing.delay(stuck, edit)
        for port, listener in self._routing.listeners.items():
            reachable = None if listener.open_or_close else listener.staged(stuck, {})
            for rules in lossless_steps(listener.live.rules, reachable.rules) if reachable else ():
                lost = Counter(group for rule in listener.live.rules for group in groups_of(rule.actions))
                lost.subtract(group for rule in rules for group in groups_of(rule.actions))
                if not any(0 < lost[group] == self._references[group] for group in self._kept):
                    yield Trade(rules={port: rules})

    def _waits_for_another_port(self, edit: Edit) -> bool:
        """A redirect ties two ports' edits together, unless one of them changes no answer."""
        listeners = self._routing.listeners
        elsewhere = [other for other in self._delayed_blockers(edit) if other.port != edit.port]
        return any(not any(only_regroups(each, listeners[each.port]) for each in (edit, other)) for other in elsewhere)

    def _delayed_blockers(self, edit: Edit) -> set[Edit]:
        return self._delayed.intersection(self._routing.blockers[edit])

    def _fits(self, trade: Trade) -> bool:
        listeners = self._routing.staged(self._delayed.difference(trade.released), trade.interim_rules)
        return self._room.fits(list(map(trade.applied_to, listeners)))

    def _detaches(self, victim: Edit, taker: Edit | None = None) -> bool:
        """Whether a target group that is still wanted would lose its last rule."""
        lost = victim.old_groups - victim.new_groups - (taker.new_groups if taker else set())
        return any(self._references[group] == 1 for group in lost & self._kept)

    def _risk(self, victim: Edit, taker: Edit | None = None) -> str:
        if self._delayed_blockers(victim) - {taker}:
            return _GAP
        return _DETACHED if self._detaches(victim, taker) else ""

    def _harm_rank(self, victim: Edit, taker: Edit | None = None) -> tuple[bool, bool, bool, int]:
        """Returns a sort key that puts the least harmful victim first.

        Removing a guard too early would let requests through to a backend, which is worse than dropping them.
        """
        is_early = bool(self._delayed_blockers(victim) - {taker})
        screens_requests = victim.old is not None and victim.old.screens_requests
        return is_early and screens_requests, self._detaches(victim, taker), is_early, -victim.old_place

    def _swap(self, takers: Sequence[Edit]) -> Trade | None:
        """Looks for one write that frees a target group's place as it takes it."""
        for taker in sorted((edit for edit in takers if edit.old), key=self._harm_rank):
            if self._fits(trade := Trade([taker], risks={taker: self._risk(taker)})):
                return trade
        return None

    def _convert(self, taker: Edit) -> Trade | None:
        """Looks for one write that turns a rule that is to go into one that is to come."""
        if taker.type is not EditType.ADD or not taker.new:
            return None
        victims = [edit for edit in self._candidates if edit.type is EditType.REMOVE and edit.port == taker.port]
        for victim in sorted(victims, key=lambda victim: self._harm_rank(victim, taker)):
            assert victim.old
            converted = replace(taker.new, arn=victim.old.arn)
            if self._fits(trade := Trade([taker, victim], {taker: converted}, {victim: self._risk(victim, taker)})):
                return trade
        return None

    def _remove(self, taker: Edit) -> Trade | None:
        """Looks for a rule or a listener to delete before its successor is made."""
        if taker.type is EditType.OPEN and self._room.is_full(Quota.LISTENERS):
            victims = [edit for edit in self._candidates if edit.type is EditType.CLOSE]
        elif taker.type is EditType.ADD and self._room.is_range_full(taker.port):
            victims = [edit for edit in self._candidates if edit.type is EditType.REMOVE and edit.port == taker.port]
        elif taker.type is EditType.ADD and self._room.is_full(Quota.RULES):
            victims = [edit for edit in self._candidates if edit.type is EditType.REMOVE]
        else:
            return None
        victim = min(victims, key=self._harm_rank, default=None)
        if victim is None:
            return None
        risk = self._risk(victim)
        if not risk and victim.type is EditType.CLOSE:
            risk = _DETACHED
        return Trade([victim], risks={victim: risk})

    def _park(self) -> Trade | None:
        """Takes a target group that is to go out of all its rules, which frees its place at the quotas."""
        users: dict[str, list[Edit]] = {}
        for edit in self._candidates:
            for group in edit.old_groups - self._kept:
                users.setdefault(group, []).append(edit)
        free = [group for group, edits in users.items() if len(edits) == self._references[group]]
        if not free:
            return None
        group = min(free, key=lambda group: (len(users[group]), group))
        closing = [edit for edit in users[group] if edit.type is EditType.CLOSE]
        parked = {edit: without_group(edit.old, group) for edit in users[group] if edit.old and edit not in closing}
        return Trade(closing, parked, dict.fromkeys(users[group], _PARKED))


def without_group(rule: Rule, group: str) -> Rule:
    """Returns the rule without the group. If no other has a weight, it answers 503."""
    forward = rule.actions[-1]
    assert isinstance(forward, Forward)
    others = tuple(target for target in forward.targets if target.group != group)
    last = replace(forward, targets=others) if any(target.weight for target in others) else text_response("503")
    return replace(rule, actions=(*rule.actions[:-1], last))
