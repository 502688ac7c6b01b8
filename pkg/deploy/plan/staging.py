"""The next stack on the way to the wanted one: what can be deployed now, with no request lost and within the quotas.

The planner compares the live stack with this one, and plans again once it is deployed. So a change that needs several
steps keeps no list of them: each round finds its place from what exists.
"""

import dataclasses
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from pkg.deploy.observe.observed import Observed, Reads
from pkg.deploy.plan.edits import Edit, RoutingEdits
from pkg.deploy.plan.readiness import Attachment, Readiness, Wait
from pkg.deploy.plan.room import Room, Trader
from pkg.deploy.quotas import Allowance, Quota
from pkg.model.owner import Owner
from pkg.model.routing import HOST, SOURCE_IP, WARM_UP_DOMAIN, Condition, Forward, Rule, Weighted, forward_to, groups_of
from pkg.model.settings import Settings
from pkg.model.stack import Listener, LoadBalancer, Stack, is_reference

_MOST_GROUPS_IN_AN_ACTION = 5
_UNWARMED = "AWS cannot check the new target group's health before it gets the traffic"
_NO_KEEPER = "a target group that it lets go of has no rule for a moment, and starts its health checks again"

RuleKey = tuple[str, str]  # a listener's ARN, and the identity of a live or wanted rule


@dataclass
class Staging:
    stack: Stack
    waits: list[Wait] = field(default_factory=list)
    held: list[Edit] = field(default_factory=list)
    short_of_room: bool = False
    risks: dict[RuleKey, str] = field(default_factory=dict)
    # By load balancer: the ports on which a new guard is held back. They must not admit new clients yet.
    unguarded_ports: set[tuple[str, int]] = field(default_factory=set)


def stage(wanted: Stack, observed: Observed, reads: Reads, settings: Settings, *, waits: bool) -> Staging:
    """Without `waits`, every group is taken to be ready."""
    staging = Staging(wanted)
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
    staging.stack = replace(staged, target_groups=tuple(g for g in wanted.target_groups if g.arn not in unused))
    return staging


def _uncreatable(wanted: Stack, observed: Observed) -> set[str]:
    limit = observed.limits.get(Allowance(Quota.TARGET_GROUPS))
    new = [group.arn for group in wanted.target_groups if is_reference(group.arn)]
    return set(new[max(0, limit.at_most - len(observed.live.target_groups)) :]) if limit else set()


def warm_up_rule(name: str, group: str, listener: Listener, owner: Owner) -> Rule:
    """It attaches a group, and no request can meet it: the domain and the source range are reserved."""
    conditions = Condition(HOST, (name.lower() + WARM_UP_DOMAIN,)), Condition(SOURCE_IP, ("192.0.2.1/32",))
    return Rule(conditions, (forward_to(group),), tags=listener.tags, owner=owner)


class _Stager:
    """For one load balancer that exists."""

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
        self._reads = reads
        self._readiness = readiness
        self._staging = staging
        self._may_weigh = settings.enabled("WeightedTargetGroups")
        self._routing = RoutingEdits(live, wanted)
        self._room = Room(live, wanted, observed.limits)
        self._attached = {group for listener in live.listeners for group in listener.forwarded_groups()}
        self._kept = {group for listener in wanted.listeners for group in listener.forwarded_groups()}
        self._held: set[Edit] = set()
        self._without_room: list[Edit] = []
        self._stand_ins: dict[Edit, Rule] = {}
        self._attachments: dict[str, Attachment] = {}
        self._warm_ups: dict[str, int] = {}  # the groups that get a new warm-up rule, and its port
        self._live_warm_ups = {
            group: edit for edit in self._routing.edits if edit.old and edit.old.is_warm_up for group in edit.old_groups
        }

    def stage(self, uncreatable: set[str], *, waits: bool) -> LoadBalancer:
        routing = self._routing
        if not routing.edits:
            return self._wanted
        waiting: set[Edit] = set()
        for edit in routing.edits:
            if edit.new_groups & uncreatable:
                self._hold_for_room(edit)
            for wait in self._waits(edit, uncreatable, waits=waits):
                if not wait.overdue:
                    self._keep_checking(wait, edit, waiting)
        self._held |= waiting
        for edit in routing.edits:
            if edit not in self._held and not self._room.take_for(edit):
                self._hold_for_room(edit)
        self._keep_groups_attached()
        if self._without_room and self._room.end_fits and not self._frees_something(uncreatable):
            self._trade(waiting, uncreatable)
        held = [edit for edit in routing.edits if edit in self._held and edit not in self._live_warm_ups.values()]
        self._staging.held += held
        self._staging.unguarded_ports |= {(self._live.arn, e.port) for e in held if self._shields(e)}
        return replace(self._wanted, listeners=tuple(self._with_warm_ups(routing.staged(self._held, self._stand_ins))))

    def _shields(self, edit: Edit) -> bool:
        """Whether newly admitted clients would, until the edit is made, reach a backend that is not meant for them."""
        old, new = ({self._backend_ids.get(arn, arn) for arn in side} for side in (edit.old_groups, edit.new_groups))
        return bool(edit.new and edit.new.is_guard) or not old <= new

    @cached_property
    def _backend_ids(self) -> dict[str, str]:
        """By target group. A group and the one that replaces it have the same id."""
        stacks = self._observed.live, self._staging.stack
        return {group.arn: group.id for stack in stacks for group in stack.target_groups}

    def _hold_for_room(self, edit: Edit) -> None:
        self._without_room.append(edit)
        self._staging.short_of_room = True
        self._routing.hold(self._held, edit)

    def _note_risk(self, edit: Edit, risk: str) -> None:
        for rule in filter(None, (edit.old, edit.new)):
            if risk:
                self._staging.risks[self._routing.listeners[edit.port].live.arn, rule.identity] = risk

    def _waits(self, edit: Edit, uncreatable: set[str], *, waits: bool) -> Iterator[Wait]:
        sources, destinations = self._routing.handover(edit)
        for group in sorted(destinations - uncreatable):
            if not sources - {group}:
                continue
            if self._readiness.is_shift(edit, group):
                wait = self._readiness.wait_for_shift(edit, group) if waits else None
            else:
                attachment = self._attachment(group, edit)
                if attachment is Attachment.NONE and group in edit.new_groups:
                    self._note_risk(edit, _UNWARMED)
                on_nlb = self._live.type == "network"
                wait = self._readiness.wait_for_switch(group, sources - {group}, attachment, on_nlb) if waits else None
            if wait:
                wait.edits.append(edit)
                self._staging.waits.append(wait)
                yield wait

    def _attachment(self, group: str, edit: Edit) -> Attachment:
        """The room for it is set aside before health is known, so that the choice does not depend on health."""
        if group not in self._attachments:
            self._attachments[group] = self._choose_attachment(group, edit)
        return self._attachments[group]

    def _choose_attachment(self, group: str, edit: Edit) -> Attachment:
        room = self._room
        if group in self._live_warm_ups and room.spare_rules > 0:
            room.spare_rules -= 1
            return Attachment.PRESENT
        if group in self._attached and (group not in self._live_warm_ups or self._real_users(group)):
            return Attachment.PRESENT
        port = self._port_for_warm_up(group)
        if port and room.spare_rules > 0 and room.has(rule_on=port, groups=[group]):
            room.spare_rules -= 1
            return Attachment.RULE
        if self._can_share(edit, group) and room.has(groups=[group]):
            return Attachment.WEIGHT_ZERO
        return Attachment.NONE

    def _real_users(self, group: str) -> bool:
        rules = (rule for listener in self._live.listeners for rule in (*listener.rules, listener.default_rule))
        return any(group in groups_of(rule.actions) for rule in rules if not rule.is_warm_up)

    def _port_for_warm_up(self, group: str) -> int | None:
        """A listener that is to forward to the group can also take a warm-up rule for it."""
        return self._warm_up_ports.get(group) if self._live.type == "application" else None

    @cached_property
    def _warm_up_ports(self) -> dict[str, int]:
        listeners = sorted(self._routing.listeners.values(), key=lambda listener: listener.exists)
        return {group: listener.wanted.port for listener in listeners for group in listener.wanted.forwarded_groups()}

    def _can_share(self, edit: Edit, group: str) -> bool:
        """Whether AWS takes the group into the edit's live action with weight 0."""
        listener, groups = self._routing.listeners[edit.port], self._readiness.groups
        if not (self._may_weigh and edit.old and edit.old_groups and group in edit.new_groups and group in groups):
            return False
        forward = edit.old.actions[-1]
        if not isinstance(forward, Forward) or forward.sticky or len(forward.targets) >= _MOST_GROUPS_IN_AN_ACTION:
            return False
        if listener.live.protocol != listener.wanted.protocol or "QUIC" in groups[group].protocol:
            return False
        live = {one.arn: one for one in self._observed.live.target_groups}
        if not edit.old_groups <= live.keys():
            return False
        sharing = [groups[group], *(live[arn] for arn in edit.old_groups)]
        if len({(one.protocol, one.ip_address_type, one.protocol_version) for one in sharing}) > 1:
            return False
        for one in sharing[1:]:
            self._reads.need_detail(self._observed, one, "attributes")
        return all((one.attributes or {}).get("stickiness.enabled") != "true" for one in sharing)

    def _keep_checking(self, wait: Wait, edit: Edit, waiting: set[Edit]) -> None:
        """Hold the edit, and see that AWS checks the group's targets meanwhile."""
        self._routing.hold(waiting, edit)
        group, attachment = wait.group, self._attachments.get(wait.group)
        if attachment is Attachment.PRESENT and group in self._live_warm_ups:
            waiting.add(self._live_warm_ups[group])
        elif attachment is Attachment.RULE and group not in self._warm_ups:
            self._add_warm_up(group)
        elif attachment is Attachment.WEIGHT_ZERO and edit.old and self._can_share(edit, group):
            rule = self._stand_ins.get(edit, edit.old)
            forward = rule.actions[-1]
            assert isinstance(forward, Forward)
            if len(forward.targets) < _MOST_GROUPS_IN_AN_ACTION and self._room.take(groups=[group]):
                shared = replace(forward, targets=(*forward.targets, Weighted(group, 0)))
                self._stand_ins[edit] = replace(rule, actions=(*rule.actions[:-1], shared))

    def _add_warm_up(self, group: str) -> bool:
        port = self._port_for_warm_up(group)
        if port is None or not self._room.take(rule_on=port, groups=[group]):
            return False
        self._warm_ups[group] = port
        return True

    def _keep_groups_attached(self) -> None:
        """A group that loses its last rule starts its health checks again, so one that is still wanted never does."""
        while True:
            held_before = len(self._held)
            for group, (droppers, adders) in self._groups_changing_hands().items():
                deleted = [edit for edit in droppers if not edit.new]
                # The graph has a new rule made before any is changed, and every change before a deletion.
                if adders and (deleted or any(not edit.old for edit in adders)):
                    continue
                if group in self._live_warm_ups:
                    self._held.add(self._live_warm_ups[group])
                elif self._room.spare_rules > 0 and self._add_warm_up(group):
                    self._room.spare_rules -= 1
                elif adders:
                    for edit in droppers:
                        self._note_risk(edit, _NO_KEEPER)
                else:
                    self._routing.hold(self._held, droppers[0])
            if len(self._held) == held_before:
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
        hands: dict[str, tuple[list[Edit], list[Edit]]] = {}
        for edit in self._routing.edits:
            if edit not in self._held:
                for group in edit.old_groups - edit.new_groups:
                    hands.setdefault(group, ([], []))[0].append(edit)
                for group in edit.new_groups - edit.old_groups:
                    hands.setdefault(group, ([], []))[1].append(edit)
        elsewhere = {group for listener in self._routing.replaced for group in listener.forwarded_groups()}
        return {
            group: edits
            for group, edits in hands.items()
            if 0 < references[group] == len(edits[0])
            if group in self._kept and group not in self._warm_ups and group not in elsewhere
        }

    def _frees_something(self, uncreatable: set[str]) -> bool:
        made = (edit for edit in self._routing.edits if edit not in self._held)
        if any(not edit.new or edit.old_groups - edit.new_groups - self._kept for edit in made):
            return True
        wanted = {group.arn for group in self._staging.stack.target_groups}
        unused = {group.arn for group in self._observed.live.target_groups} - self._observed.live.forwarded_groups()
        return bool(uncreatable and unused - wanted)

    def _trade(self, waiting: set[Edit], uncreatable: set[str]) -> None:
        """A trade is the round's only step, so that its order is certain."""
        if len(self._held) < len(self._routing.edits) or self._warm_ups:
            return
        if uncreatable and not _groups_fit(self._staging.stack, self._observed):
            return
        trader = Trader(self._routing, self._room, self._held, waiting, self._kept)
        if trade := trader.trade(self._without_room, uncreatable):
            self._held = self._held.difference(trade.released)
            self._stand_ins |= trade.stand_ins
            for edit, risk in trade.risks.items():
                self._note_risk(edit, risk)

    def _with_warm_ups(self, listeners: list[Listener]) -> Iterator[Listener]:
        for listener in listeners:
            if listener.protocol not in ("HTTP", "HTTPS") and listener.default_rule.is_guard:
                continue  # an NLB cannot answer by itself, so a parked listener is closed
            rules = [
                warm_up_rule(self._readiness.name_of(group), group, listener, self._owner_of(group))
                for group, port in self._warm_ups.items()
                if port == listener.port
            ]
            yield replace(listener, rules=(*listener.rules, *rules))

    def _owner_of(self, group: str) -> Owner:
        rules = (rule for listener in self._wanted.listeners for rule in (*listener.rules, listener.default_rule))
        return next(rule.owner for rule in rules if group in groups_of(rule.actions))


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
        if not staging.held or balancers == observed.live.load_balancers:
            return risks
        observed = dataclasses.replace(observed, live=replace(observed.live, load_balancers=balancers))


def _as_deployed(balancer: LoadBalancer) -> LoadBalancer:
    listeners = tuple(
        replace(one, rules=tuple(replace(rule, arn=f"{one.arn}/{place}") for place, rule in enumerate(one.rules)))
        for one in balancer.listeners
    )
    return replace(balancer, listeners=listeners)
