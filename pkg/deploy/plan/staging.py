"""The next stack on the way to the wanted one: what can be deployed now, with no request lost and within the quotas.

The planner compares the live stack with this one, and plans again once it is deployed. So a change that needs several
steps keeps no list of them: each round finds its place from what exists.
"""

import dataclasses
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain

from msgspec.structs import replace

from pkg.deploy.observe.observed import Observed, Reads
from pkg.deploy.plan.edits import Edit, RoutingEdits
from pkg.deploy.plan.readiness import Attachment, Readiness, Wait
from pkg.deploy.plan.remaps import Remap, pending_remaps
from pkg.deploy.plan.room import Room, Trade, TradeFinder
from pkg.deploy.plan.warm_ups import WarmUps
from pkg.deploy.quotas import Allowance, Quota
from pkg.model.routing import groups_of
from pkg.model.settings import Settings
from pkg.model.stack import Listener, LoadBalancer, Stack, is_reference

_UNWARMED = "AWS cannot check the new target group's health before it gets the traffic"
_BRIEFLY_DETACHED = "a target group that it lets go of has no rule for a moment, and starts its health checks again"

RuleKey = tuple[str, str]  # a listener's ARN, and the identity of a live or wanted rule


@dataclass
class Staging:
    stack: Stack
    waits: list[Wait] = field(default_factory=list)
    delayed: list[Edit] = field(default_factory=list)
    short_of_room: bool = False
    lacks_member: bool = False  # one is set aside, and rules that it asks for may be missing
    awaits_member: bool = False
    risks: dict[RuleKey, str] = field(default_factory=dict)
    # By load balancer: the ports on which a new guard is delayed. They must not admit new clients yet.
    unguarded_ports: set[tuple[str, int]] = field(default_factory=set)
    guarding_ports: set[tuple[str, int]] = field(default_factory=set)  # those too that get one in this round
    remaps: list[Remap] = field(default_factory=list)


def stage(
    wanted: Stack, observed: Observed, reads: Reads, settings: Settings, *, waits: bool, lacks_member: bool = False
) -> Staging:
    """Returns the stack for this round, and what is delayed. Without `waits`, every group is taken to be ready."""
    staging = Staging(wanted, lacks_member=lacks_member)
    if waits:
        staging.remaps = list(pending_remaps(wanted, observed, reads))
    live = {balancer.arn: balancer for balancer in observed.live.load_balancers}
    uncreatable = _uncreatable(wanted, observed)
    readiness = Readiness(wanted, observed, reads, settings.switch_timeout)
    balancers = []
    for balancer in wanted.load_balancers:
        if balancer.arn in live:
            stager = _Stager(live[balancer.arn], balancer, observed, reads, readiness, staging, settings)
            balancer = stager.stage(uncreatable, waits=waits)
        balancers.append(balancer)
    staged = replace(wanted, load_balancers=tuple(balancers))
    unused = uncreatable - staged.forwarded_groups()
    staging.stack = replace(
        staged, target_groups=tuple(group for group in wanted.target_groups if group.arn not in unused)
    )
    return staging


def _uncreatable(wanted: Stack, observed: Observed) -> set[str]:
    """Returns the new target groups for which the account's quota has no room."""
    limit = observed.limits.get(Allowance(Quota.TARGET_GROUPS))
    new = [group.arn for group in wanted.target_groups if is_reference(group.arn)]
    return set(new[max(0, limit.at_most - len(observed.live.target_groups)) :]) if limit else set()


class _Stager:
    """Stages one load balancer that exists: delays edits for health, then for room, and trades if all are stuck."""

    def __init__(
        self,
        live: LoadBalancer,
        wanted: LoadBalancer,
        observed: Observed,
        reads: Reads,
        readiness: Readiness,
        staging: Staging,
        settings: Settings,
    ) -> None:
        self._live = live
        self._wanted = wanted
        self._observed = observed
        self._readiness = readiness
        self._staging = staging
        self._routing = RoutingEdits(live, wanted)
        self._room = Room(live, wanted, observed.limits)
        self._kept = {group for listener in wanted.listeners for group in listener.forwarded_groups()}
        self._delayed: set[Edit] = set()
        self._without_room: list[Edit] = []
        self._chosen_trade = Trade()
        self._warm_ups = WarmUps(live, wanted, self._routing, self._room, readiness, observed, reads, settings)

    def stage(self, uncreatable: set[str], *, waits: bool) -> LoadBalancer:
        routing = self._routing
        if not routing.edits:
            return self._wanted
        waiting: set[Edit] = set()
        remaps = [remap for remap in self._staging.remaps if remap.balancer == self._live.arn]
        for edit in routing.edits:
            if edit.new_groups & uncreatable:
                self._delay_for_room(edit)
            if self._staging.lacks_member and routing.redirects_to_no_rule(edit):
                self._staging.awaits_member = True
                routing.delay(waiting, edit)
            if any(remap.needs_old_side_of(edit) for remap in remaps):
                routing.delay(waiting, edit)
            for wait in chain(self._waits(edit, uncreatable, waits=waits), self._waits_behind_the_alb(edit)):
                wait.edits.append(edit)
                self._staging.waits.append(wait)
                if not wait.overdue:
                    self._keep_checking(wait, edit, waiting)
        self._delayed |= waiting
        for edit in routing.edits:
            if edit not in self._delayed and not self._room.take_for(edit):
                self._delay_for_room(edit)
        self._keep_groups_attached()
        if self._without_room and self._room.end_fits and not self._frees_something(uncreatable):
            self._trade(waiting, uncreatable)
        edits = [edit for edit in routing.edits if edit not in self._warm_ups.live_rules.values()]
        self._staging.delayed += [edit for edit in edits if edit in self._delayed]
        for edit in filter(_protects_a_backend, edits):
            self._staging.guarding_ports.add((self._live.arn, edit.port))
            if edit in self._delayed:
                self._staging.unguarded_ports.add((self._live.arn, edit.port))
        trade = self._chosen_trade
        listeners = map(
            trade.applied_to, routing.staged(self._delayed, {**self._warm_ups.interim_rules, **trade.interim_rules})
        )
        return replace(self._wanted, listeners=tuple(self._warm_ups.added_to(filter(_can_be_open, listeners))))

    def _delay_for_room(self, edit: Edit) -> None:
        self._without_room.append(edit)
        self._staging.short_of_room = True
        self._routing.delay(self._delayed, edit)

    def _note_risk(self, edit: Edit, risk: str) -> None:
        for rule in filter(None, (edit.old, edit.new)):
            if risk:
                self._staging.risks[self._routing.listeners[edit.port].live.arn, rule.identity] = risk

    def _waits(self, edit: Edit, uncreatable: set[str], *, waits: bool) -> Iterator[Wait]:
        """Yields a wait for each target group that would get requests by the edit, and is not ready for them."""
        sources, destinations = self._routing.handover(edit)
        for group in sorted(destinations - uncreatable):
            if not sources - {group}:
                continue
            if self._readiness.is_shift(edit, group):
                wait = self._readiness.wait_for_shift(edit, group) if waits else None
            else:
                attachment = self._warm_ups.attachment(group, edit)
                if attachment is Attachment.NONE and group in edit.new_groups:
                    self._note_risk(edit, _UNWARMED)
                on_nlb = self._live.type == "network"
                wait = self._readiness.wait_for_switch(group, sources - {group}, attachment, on_nlb) if waits else None
            if wait:
                yield wait

    def _waits_behind_the_alb(self, edit: Edit) -> Iterator[Wait]:
        """The same for the groups that a frontend NLB's edit would send requests to by another port of its ALB."""
        for remap in self._staging.remaps:
            for group, sources in remap.handovers() if remap.group in edit.new_groups else ():
                if wait := self._readiness.wait_for_switch(group, sources, Attachment.PRESENT, on_nlb=False):
                    yield wait

    def _keep_checking(self, wait: Wait, edit: Edit, waiting: set[Edit]) -> None:
        """Delays the edit, and sees that AWS checks the group's targets meanwhile."""
        self._routing.delay(waiting, edit)
        if kept_rule := self._warm_ups.keep_checked(wait.group, edit):
            waiting.add(kept_rule)

    def _keep_groups_attached(self) -> None:
        """Sees that no wanted group loses its last rule, since it would start its health checks again."""
        while True:
            delayed_before = len(self._delayed)
            for group, (droppers, adders) in self._groups_changing_hands().items():
                deleted = [edit for edit in droppers if not edit.new]
                # The graph has a new rule made before any is changed, and every change before a deletion.
                if adders and (deleted or any(not edit.old for edit in adders)):
                    continue
                if group in self._warm_ups.live_rules:
                    self._delayed.add(self._warm_ups.live_rules[group])
                elif self._room.spare_rules > 0 and self._warm_ups.add_rule(group):
                    self._room.spare_rules -= 1
                elif adders:
                    for edit in droppers:
                        self._note_risk(edit, _BRIEFLY_DETACHED)
                else:
                    self._routing.delay(self._delayed, droppers[0])
            if len(self._delayed) == delayed_before:
                return

    def _groups_changing_hands(self) -> dict[str, tuple[list[Edit], list[Edit]]]:
        """Wanted groups that all their live rules let go of: the edits that do so, and those that take them up."""
        references = Counter(
            group
            for listener in self._routing.listeners.values()
            if listener.exists
            for actions in listener.live.all_actions()
            for group in groups_of(actions)
        )
        droppers: dict[str, list[Edit]] = {}
        adders: dict[str, list[Edit]] = {}
        for edit in self._routing.edits:
            if edit not in self._delayed:
                for group in edit.old_groups - edit.new_groups:
                    droppers.setdefault(group, []).append(edit)
                for group in edit.new_groups - edit.old_groups:
                    droppers.setdefault(group, [])
                    adders.setdefault(group, []).append(edit)
        elsewhere = {group for listener in self._routing.replaced for group in listener.forwarded_groups()}
        changing = {}
        for group, edits in droppers.items():
            loses_all_rules = bool(edits) and len(edits) == references[group]
            is_attached_anyway = group in self._warm_ups.new_rules or group in elsewhere
            is_crowded_out = group in self._warm_ups.crowded_out
            if loses_all_rules and group in self._kept and not is_attached_anyway and not is_crowded_out:
                changing[group] = edits, adders.get(group, [])
        return changing

    def _frees_something(self, uncreatable: set[str]) -> bool:
        """Whether this round frees room anyway, so that no trade is needed."""
        made = (edit for edit in self._routing.edits if edit not in self._delayed)
        if any(not edit.new or edit.old_groups - edit.new_groups - self._kept for edit in made):
            return True
        wanted = {group.arn for group in self._staging.stack.target_groups}
        unused = {group.arn for group in self._observed.live.target_groups} - self._observed.live.forwarded_groups()
        return bool(uncreatable and unused - wanted)

    def _trade(self, waiting: set[Edit], uncreatable: set[str]) -> None:
        """Makes one delayed step ahead of its turn. It is the round's only step, so that its order is certain."""
        if len(self._delayed) < len(self._routing.edits) or self._warm_ups.new_rules:
            return
        if uncreatable and not _groups_fit(self._staging.stack, self._observed):
            return
        finder = TradeFinder(self._routing, self._room, self._delayed, waiting, self._kept)
        if trade := finder.find(self._without_room, uncreatable):
            self._delayed = self._delayed.difference(trade.released)
            self._chosen_trade = trade
            for edit, risk in trade.risks.items():
                self._note_risk(edit, risk)


def _protects_a_backend(edit: Edit) -> bool:
    """Whether newly admitted clients would, until the edit is made, reach targets that are not meant for them."""
    return bool(edit.new and edit.new.screens_requests) or not edit.old_groups <= edit.new_groups


def _can_be_open(listener: Listener) -> bool:
    """An NLB cannot answer by itself, so a listener whose target group is parked is closed."""
    return listener.protocol in ("HTTP", "HTTPS") or not listener.default_rule.screens_requests


def _groups_fit(wanted: Stack, observed: Observed) -> bool:
    return own_groups(wanted, observed.live) <= observed.limits[Allowance(Quota.TARGET_GROUPS)].at_most


def own_groups(wanted: Stack, live: Stack) -> int:
    """How many target groups the stack is to have. A frozen member's are named only by its rules."""
    frozen = wanted.forwarded_groups() & {group.arn for group in live.target_groups}
    return len({group.arn for group in wanted.target_groups} | frozen)


def foresee_risks(wanted: Stack, observed: Observed, reads: Reads, settings: Settings) -> dict[RuleKey, str]:
    """Goes through all the rounds on paper, for a plan that shows the whole change."""
    risks: dict[RuleKey, str] = {}
    while True:
        staging = stage(wanted, observed, reads, settings, waits=False)
        risks = staging.risks | risks
        balancers = tuple(map(_as_deployed, staging.stack.load_balancers))
        if not staging.delayed or balancers == observed.live.load_balancers:
            return risks
        observed = dataclasses.replace(observed, live=replace(observed.live, load_balancers=balancers))


def _as_deployed(balancer: LoadBalancer) -> LoadBalancer:
    """Returns the load balancer with made-up ARNs for its rules, as if it were live."""
    listeners = []
    for listener in balancer.listeners:
        rules = (replace(rule, arn=f"{listener.arn}/{place}") for place, rule in enumerate(listener.rules))
        listeners.append(replace(listener, rules=tuple(rules)))
    return replace(balancer, listeners=tuple(listeners))
