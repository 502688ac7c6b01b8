"""A port of a frontend NLB that is to lead to another port of its ALB.

A target group has room for one port of one ALB, so the new port gets a new group:

    1   The ALB's new port gets its rules and its certificates. Then it is registered in the new group.
    2   The NLB switches once that is checked, and the backends that the new port has in place of others are ready.
    3   The old port closes, or loses the rules that have moved.

That needs room for both. At a quota, the old group's target is exchanged instead.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from pkg.deploy.observe.observed import Observed, Reads
from pkg.deploy.plan.edits import Edit, EditType
from pkg.deploy.quotas import Quota
from pkg.model.routing import receiving_groups
from pkg.model.stack import Listener, Stack

_NEEDED_QUOTAS = Quota.TARGET_GROUPS, Quota.LISTENERS, Quota.RULES, Quota.ATTACHED_GROUPS


@dataclass(frozen=True)
class Remap:
    group: str  # the NLB's new target group
    balancer: str  # the ALB
    old: Listener  # the live one that the NLB still leads to
    new: Listener  # the wanted one

    def needs_old_side_of(self, edit: Edit) -> bool:
        """Whether an edit of the ALB takes away what the NLB's requests need until it has switched."""
        if edit.port != self.old.port or edit.old is None:
            return False
        has_moved = edit.type is EditType.REMOVE and edit.old.identity in {rule.identity for rule in self.new.rules}
        return has_moved or edit.type is EditType.CLOSE

    def handovers(self) -> Iterator[tuple[str, set[str]]]:
        """Yields each target group that gets requests by the NLB's switch, with the groups that have them today."""
        old_rules = {rule.identity: rule for rule in (*self.old.rules, self.old.default_rule)}
        for rule in (*self.new.rules, self.new.default_rule):
            if old := old_rules.get(rule.identity):
                sources = receiving_groups(old.actions)
                for group in sorted(receiving_groups(rule.actions) - sources):
                    yield group, sources


def has_room_to_remap(observed: Observed) -> bool:
    return not any(allowance.quota in _NEEDED_QUOTAS for allowance in observed.limits)


def receiving_by_default(stack: Stack) -> set[str]:
    """Returns the target groups that get requests by a default action, which is all that an NLB's listener has."""
    listeners = (listener for balancer in stack.load_balancers for listener in balancer.listeners)
    return {group for listener in listeners for group in receiving_groups(listener.default_actions)}


def pending_remaps(wanted: Stack, observed: Observed, reads: Reads) -> Iterator[Remap]:
    """Yields those whose NLB has not switched yet."""
    live_alb, wanted_alb = observed.live.balancer(), wanted.balancer()
    if not (live_alb and wanted_alb and live_alb.arn == wanted_alb.arn and has_room_to_remap(observed)):
        return
    successors = {group.id: group for group in wanted.target_groups if group.balancer_targets}
    wanted_listeners = {(wanted_alb.arn, listener.port): listener for listener in wanted_alb.listeners}
    serving = receiving_by_default(observed.live)
    for group in observed.live.target_groups:
        successor = successors.get(group.id)
        if not successor or successor.arn == group.arn or group.arn not in serving:
            continue
        (target,) = successor.balancer_targets or ()
        if new := wanted_listeners.get((target.id, target.port)):
            reads.need_detail(observed, group, "balancer_targets")
            places = {(old.id, old.port) for old in group.balancer_targets or ()}
            for old in live_alb.listeners:
                if group.balancer_targets is None or (live_alb.arn, old.port) in places:  # if unread, it may be any
                    yield Remap(successor.arn, live_alb.arn, old, new)
