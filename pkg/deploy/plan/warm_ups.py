"""Getting AWS to check a target group's health before the group gets requests.

AWS checks only a group that a listener uses. So a group that is waited for is attached by a rule that no request can
meet, or else with weight 0 in the action that is to switch to it.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property

from msgspec.structs import replace

from pkg.deploy.observe.observed import Observed, Reads
from pkg.deploy.plan.edits import Edit, RoutingEdits
from pkg.deploy.plan.readiness import Attachment, Readiness
from pkg.deploy.plan.room import Room, without_group
from pkg.model.owner import Owner
from pkg.model.routing import (
    HOST,
    SOURCE_IP,
    WARM_UP_DOMAIN,
    Condition,
    Forward,
    Rule,
    Weighted,
    forward_to,
    groups_of,
    receiving_groups,
)
from pkg.model.settings import Settings
from pkg.model.stack import Listener, LoadBalancer

_MOST_GROUPS_IN_AN_ACTION = 5


def warm_up_rule(name: str, group: str, listener: Listener, owner: Owner) -> Rule:
    """Returns a rule that attaches a group. No request can meet it: the domain and the source range are reserved."""
    conditions = Condition(HOST, (name.lower() + WARM_UP_DOMAIN,)), Condition(SOURCE_IP, ("192.0.2.1/32",))
    return Rule(conditions, (forward_to(group),), tags=listener.tags, owner=owner)


class WarmUps:
    """The warm-ups of one load balancer in one round."""

    def __init__(
        self,
        live: LoadBalancer,
        wanted: LoadBalancer,
        routing: RoutingEdits,
        room: Room,
        readiness: Readiness,
        observed: Observed,
        reads: Reads,
        settings: Settings,
    ) -> None:
        self._live = live
        self._wanted = wanted
        self._routing = routing
        self._room = room
        self._readiness = readiness
        self._observed = observed
        self._reads = reads
        self._may_weigh = settings.enabled("WeightedTargetGroups")
        self._attached = {group for listener in live.listeners for group in listener.forwarded_groups()}
        self._attachments: dict[str, Attachment] = {}
        self.interim_rules: dict[Edit, Rule] = {}  # a delayed edit's live rule, with new groups at weight 0
        # Groups that can get targets only while they are not attached. They then take another's place in one write.
        self.crowded_out: set[str] = set()
        self.new_rules: dict[str, int] = {}  # the groups that get a new warm-up rule, and its port
        self.live_rules: dict[str, Edit] = {}  # the groups that have one, and the edit that would remove it
        for edit in routing.edits:
            if edit.old and edit.old.is_warm_up:
                self.live_rules |= dict.fromkeys(edit.old_groups, edit)

    def attachment(self, group: str, edit: Edit) -> Attachment:
        """Returns how the group is attached while it is waited for.

        The room for it is set aside before health is known, so that the choice does not depend on health.
        """
        if group not in self._attachments:
            self._attachments[group] = self._choose_attachment(group, edit)
        return self._attachments[group]

    def _choose_attachment(self, group: str, edit: Edit) -> Attachment:
        room = self._room
        if self._readiness.is_crowded_out(group) and not self._gets_requests(group):
            self.crowded_out.add(group)
            return Attachment.NONE
        if group in self.live_rules and room.spare_rules > 0:
            room.spare_rules -= 1
            return Attachment.PRESENT
        if group in self._attached and (group not in self.live_rules or self._has_real_rule(group)):
            return Attachment.PRESENT
        port = self._port_for_warm_up(group)
        if port and room.spare_rules > 0 and room.has(rule_on=port, groups=[group]):
            room.spare_rules -= 1
            return Attachment.RULE
        if self._can_share(edit, group) and room.has(groups=[group]):
            return Attachment.WEIGHT_ZERO
        return Attachment.NONE

    def _gets_requests(self, group: str) -> bool:
        rules = (rule for listener in self._live.listeners for rule in (*listener.rules, listener.default_rule))
        return any(group in receiving_groups(rule.actions) for rule in rules if not rule.is_warm_up)

    def _has_real_rule(self, group: str) -> bool:
        rules = (rule for listener in self._live.listeners for rule in (*listener.rules, listener.default_rule))
        return any(group in groups_of(rule.actions) for rule in rules if not rule.is_warm_up)

    def _port_for_warm_up(self, group: str) -> int | None:
        """A listener that is to forward to the group can also take a warm-up rule for it."""
        return self._warm_up_ports.get(group) if self._live.type == "application" else None

    @cached_property
    def _warm_up_ports(self) -> dict[str, int]:
        # A listener that exists sorts last, and so is preferred.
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
        live = {other.arn: other for other in self._observed.live.target_groups}
        if not edit.old_groups <= live.keys():
            return False
        sharing = [groups[group], *(live[arn] for arn in edit.old_groups)]
        if len({(other.protocol, other.ip_address_type, other.protocol_version) for other in sharing}) > 1:
            return False
        for other in sharing[1:]:
            self._reads.need_detail(self._observed, other, "attributes")
        return all((other.attributes or {}).get("stickiness.enabled") != "true" for other in sharing)

    def keep_checked(self, group: str, edit: Edit) -> Edit | None:
        """Attaches a group that the edit waits for. If a live rule does that, returns its removal, to be delayed."""
        attachment = self._attachments.get(group)
        if attachment is Attachment.PRESENT and group in self.live_rules:
            return self.live_rules[group]
        if group in self.crowded_out and edit.old and group in edit.old_groups:
            self.interim_rules[edit] = without_group(self.interim_rules.get(edit, edit.old), group)
        elif attachment is Attachment.RULE and group not in self.new_rules:
            self.add_rule(group)
        elif attachment is Attachment.WEIGHT_ZERO and edit.old and self._can_share(edit, group):
            rule = self.interim_rules.get(edit, edit.old)
            forward = rule.actions[-1]
            assert isinstance(forward, Forward)
            if len(forward.targets) < _MOST_GROUPS_IN_AN_ACTION and self._room.take(groups=[group]):
                shared = replace(forward, targets=(*forward.targets, Weighted(group, 0)))
                self.interim_rules[edit] = replace(rule, actions=(*rule.actions[:-1], shared))
        return None

    def add_rule(self, group: str) -> bool:
        """Gives the group a warm-up rule. Returns whether there was a listener and room for it."""
        port = self._port_for_warm_up(group)
        if port is None or not self._room.take(rule_on=port, groups=[group]):
            return False
        self.new_rules[group] = port
        return True

    def added_to(self, listeners: Iterable[Listener]) -> Iterator[Listener]:
        """Yields the listeners with their new warm-up rules."""
        for listener in listeners:
            rules = [
                warm_up_rule(self._readiness.name_of(group), group, listener, self._owner_of(group))
                for group, port in self.new_rules.items()
                if port == listener.port
            ]
            yield replace(listener, rules=(*listener.rules, *rules))

    def _owner_of(self, group: str) -> Owner:
        rules = (rule for listener in self._wanted.listeners for rule in (*listener.rules, listener.default_rule))
        return next(rule.owner for rule in rules if group in groups_of(rule.actions))
