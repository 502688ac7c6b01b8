"""Make before break: requests that reach a healthy target do not move to a group that is not ready for them.

A group is ready when a target that its Service selects now is healthy. Nothing waits if the groups that lose the
requests have no healthy target either. A change of weights among attached groups is a canary's step, whose controller
starts its clock when it writes the weight. So a rising share waits in two cases only:

    A promotion: its Service selects the very pods that serve in the groups that lose. Up to --switch-timeout.
    A rise from 0. Up to 30 s, or until one of its own targets is unhealthy.

No wait ends by a time-out while the group has no target, or lacks a node rule, since requests would then reach nothing.
"""

from dataclasses import dataclass, field
from enum import Enum, auto

from pkg.deploy.observe.observed import GroupHealth, Observed, Reads
from pkg.deploy.plan.edits import Edit, EditType
from pkg.model.routing import Actions, receiving_groups, targets_of
from pkg.model.stack import Stack, is_reference

RISE_FROM_ZERO_SECONDS = 30.0
_UNCHECKED_SECONDS = 20.0  # AWS may not check an NLB's group that has weight 0; its targets then stay `unused`


class Attachment(Enum):
    """How a group gets its health checks while it waits. AWS checks only a group that a listener uses."""

    PRESENT = auto()
    RULE = auto()  # a last rule that no request can meet
    WEIGHT_ZERO = auto()
    NONE = auto()  # there is no way, so having a registered target must do


@dataclass
class Wait:
    """For one target group that is not ready."""

    group: str
    name: str
    is_shift: bool  # a change of weights, and not a switch
    since: float  # 0 until the group exists and can be checked
    overdue: bool
    lacks_node_rule: bool = False
    edits: list[Edit] = field(default_factory=list)


def group_name(arn: str) -> str:
    return arn.partition(":targetgroup/")[2].partition("/")[0] or "outside"


def _shares(actions: Actions) -> dict[str, float]:
    """Returns each group's fraction of the requests."""
    total = sum(target.weight for target in targets_of(actions))
    return {target.group: target.weight / total if total else 0 for target in targets_of(actions)}


class Readiness:
    def __init__(self, wanted: Stack, observed: Observed, reads: Reads, switch_timeout: float) -> None:
        self._observed = observed
        self._reads = reads
        self._timeout = switch_timeout
        self.groups = {group.arn: group for group in (*observed.live.target_groups, *wanted.target_groups)}
        self._attached = observed.live.forwarded_groups()
        self._bound = {binding.spec.target_group_arn for binding in observed.bindings}
        self._bound |= {arn for arn, group in self.groups.items() if group.target_type == "alb"}  # the stack fills it

    def name_of(self, group: str) -> str:
        return self.groups[group].name if group in self.groups else group_name(group)

    def is_crowded_out(self, group: str) -> bool:
        """Whether the load balancer has no room for even one of the group's targets."""
        bindings = (binding for binding in self._observed.bindings if binding.spec.target_group_arn == group)
        if not any(binding.is_short_of_room for binding in bindings):
            return False
        health = self._reads.health_of(self._observed, group)
        return health is not None and not health.registered

    def is_shift(self, edit: Edit, group: str) -> bool:
        """Whether the edit only changes the group's weight. The weight 0 by which we warm it up does not count."""
        if edit.type is not EditType.MODIFY or group not in edit.old_groups or not edit.old:
            return False
        return group in receiving_groups(edit.old.actions) or self.name_of(group) not in self._observed.state.warming

    def wait_for_switch(self, group: str, sources: set[str], attachment: Attachment, on_nlb: bool) -> Wait | None:
        """Returns the wait before requests may move from the groups `sources` to this one, or None if they may now."""
        known = self.groups.get(group)
        if self._stays_empty(group):
            return None
        health = self._reads.health_of(self._observed, group)
        if health is None or health.ready or self._is_filled_by_others(group, health):
            return None
        if attachment is Attachment.NONE and health.can_serve:
            return None
        if not self._any_healthy(sources):
            return None
        can_be_checked = group in self._attached or (attachment is Attachment.NONE and not is_reference(group))
        since = 0.0
        if can_be_checked and (known is None or group in self._bound) and not health.registering:
            since = self._observed.state.warming.get(self.name_of(group)) or self._observed.now
        waited = self._observed.now - since if since else 0
        if on_nlb and health.unused and health.can_serve and waited >= _UNCHECKED_SECONDS:
            return None
        is_overdue = health.can_serve and waited >= self._timeout
        lacks_rule = health.registered and health.shut_out
        name = self.name_of(group)
        return Wait(group, name, is_shift=False, since=since, overdue=is_overdue, lacks_node_rule=lacks_rule)

    def wait_for_shift(self, edit: Edit, group: str) -> Wait | None:
        """Returns the wait before the group's share may rise, or None if it may now."""
        assert edit.old and edit.new
        before, after = _shares(edit.old.actions), _shares(edit.new.actions)
        if after.get(group, 0) <= before[group] or self._stays_empty(group):
            return None
        health = self._reads.health_of(self._observed, group)
        losers = {other for other, share in before.items() if after.get(other, 0) < share}
        if health is None or health.ready or self._is_filled_by_others(group, health):
            return None
        if not self._any_healthy(losers):
            return None
        since = self._observed.state.shifting.get(self.name_of(group)) or self._observed.now
        waited = self._observed.now - since if health.can_serve else 0
        if not health.registered:
            return Wait(group, self.name_of(group), is_shift=True, since=since, overdue=False)
        if self._is_promotion(health, losers):
            return Wait(group, self.name_of(group), is_shift=True, since=since, overdue=waited >= self._timeout)
        if before[group] or health.failing:
            return None
        return Wait(
            group,
            self.name_of(group),
            is_shift=True,
            since=since,
            overdue=waited >= min(RISE_FROM_ZERO_SECONDS, self._timeout),
        )

    def _stays_empty(self, group: str) -> bool:
        """No wait for such a group would end. The judge has decided whether requests may go to it."""
        return group in self.groups and self.groups[group].stays_empty

    def _is_filled_by_others(self, group: str, health: GroupHealth) -> bool:
        """Whether a user has named the group by its ARN, and neither a binding nor AWS tells us of any target."""
        return group not in self.groups and health.service is None and not health.expects_targets

    def _any_healthy(self, groups: set[str]) -> bool:
        """Whether one of the groups has a healthy target. One not read yet counts, so that no more are read for now."""
        for group in sorted(groups):
            health = self._reads.health_of(self._observed, group)
            if health is None or health.healthy:
                return True
        return False

    def _is_promotion(self, health: GroupHealth, losers: set[str]) -> bool:
        """Whether the group's Service selects all the pods that serve in the groups that lose requests."""
        of_losers = (self._reads.health_of(self._observed, group) for group in losers)
        pods = [pod for loser in of_losers if loser for pod in loser.serving_pods]
        service = health.service
        if not pods or service is None:
            return False
        return all(pod.namespace == service.namespace and service.selects(pod.metadata.labels) for pod in pods)
