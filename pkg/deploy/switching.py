"""Make before break: live traffic does not move to a target group that has no healthy target yet.

AWS checks health only in a group that a listener uses. So the stack is first deployed in a held form, in which the
old routes stay, and the new group is attached where it gets no request.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum

from msgspec.structs import replace

from pkg.deploy.compare import rule_fields
from pkg.deploy.rule_pairs import pair_rules
from pkg.model.routing import (
    HOST,
    SOURCE_IP,
    WARM_UP_DOMAIN,
    Actions,
    Condition,
    Forward,
    Rule,
    Weighted,
    forward_to,
    may_overlap,
    targets_of,
)
from pkg.model.stack import Listener, Stack, TargetGroup

_MOST_GROUPS = 5


class Attachment(Enum):
    RULE = "a last rule that cannot match"
    WEIGHT_ZERO = "weight 0"
    NONE = "no way"


@dataclass
class Move:
    group: TargetGroup
    listener: str  # where it is attached
    rule: str | None  # the identity of the live rule that takes it with weight 0; None for the default action
    attachment: Attachment
    sources: set[str] = field(default_factory=set)  # the groups that lose traffic to it


def _receiving(actions: Actions) -> set[str]:
    return {target.group for target in targets_of(actions) if target.weight}


def find_moves(
    wanted: Stack, live: Stack, warming: Collection[str], rule_limit: int | None, weighted: bool
) -> dict[str, Move]:
    """By ARN. `warming` names the groups that we have attached. Any other attached one is the user's choice."""
    listeners = {listener.arn: listener for listener in live.listeners()}
    real = (
        a
        for one in listeners.values()
        for a in (one.default_actions, *(r.actions for r in one.rules if not r.is_warm_up))
    )
    attached = {target.group for actions in real for target in targets_of(actions)}
    cold = {g.arn: g for g in wanted.target_groups if g.binding and (g.arn not in attached or g.name in warming)}
    groups = {group.arn: group for group in live.target_groups}
    counts = (sum(not rule.is_warm_up for one in stack.listeners() for rule in one.rules) for stack in (wanted, live))
    room = len(cold) if rule_limit is None else rule_limit - max(counts)
    moves: dict[str, Move] = {}
    for listener in wanted.listeners():
        old = listeners.get(listener.arn)
        for actions, identity, replaced, sources in _takeovers(old, listener, cold) if old else ():
            for arn in (arn for arn in sorted(_receiving(actions) & cold.keys()) if sources - {arn}):
                if arn not in moves:
                    attachment = Attachment.NONE
                    if listener.protocol.startswith("HTTP") and room > 0:
                        attachment, room = Attachment.RULE, room - 1
                    elif (
                        weighted
                        and old
                        and old.protocol == listener.protocol
                        and _can_share(replaced, cold[arn], groups)
                    ):
                        attachment = Attachment.WEIGHT_ZERO
                    moves[arn] = Move(cold[arn], listener.arn, identity, attachment)
                moves[arn].sources |= sources - {arn}
    return moves


def _takeovers(
    old: Listener, new: Listener, cold: Collection[str]
) -> Iterator[tuple[Actions, str | None, Actions, set[str]]]:
    """Each wanted action, the live one that it replaces in place, and the groups that have its requests now."""
    yield new.default_actions, None, old.default_actions, _receiving(old.default_actions)
    live = {rule.identity: rule for rule in reversed(old.rules)}
    ahead: set[str] = set()
    for rule in new.rules:
        if same := live.get(rule.identity):
            yield rule.actions, rule.identity, same.actions, _receiving(same.actions)
        elif any(group in cold for group in _receiving(rule.actions)):
            rivals = [other.actions for other in old.rules if other.identity not in ahead and may_overlap(rule, other)]
            yield rule.actions, None, (), set().union(*map(_receiving, (*rivals, old.default_actions)))
        ahead.add(rule.identity)


def _can_share(actions: Actions, group: TargetGroup, live: dict[str, TargetGroup]) -> bool:
    """Whether AWS takes the group into this action with weight 0."""
    if not actions or not isinstance(forward := actions[-1], Forward) or "QUIC" in group.protocol:
        return False
    others = [live.get(target.group) for target in forward.targets if target.group != group.arn]

    def fits(other: TargetGroup | None) -> bool:
        shape = ("protocol", "ip_address_type", "protocol_version")
        alike = other and all(getattr(other, name) == getattr(group, name) for name in shape)
        return bool(other and alike and (other.attributes or {}).get("stickiness.enabled") != "true")

    return not forward.sticky and len(others) < _MOST_GROUPS and all(map(fits, [group, *others]))


def hold(wanted: Stack, live: Stack, waiting: dict[str, Move]) -> Stack:
    """The wanted stack, but for the routes that would send live traffic to these groups."""
    listeners = {listener.arn: listener for listener in live.listeners()}

    def held(listener: Listener) -> Listener:
        old = listeners.get(listener.arn)
        return _attach(_hold_listener(old, listener, waiting.keys()), waiting.values()) if old else listener

    return replace(
        wanted,
        load_balancers=tuple(replace(one, listeners=tuple(map(held, one.listeners))) for one in wanted.load_balancers),
    )


def _only_weights_differ(old: Rule, new: Rule) -> bool:
    def unweighted(rule: Rule) -> Rule:
        last = rule.actions[-1]
        if isinstance(last, Forward):
            return replace(
                rule,
                actions=(*rule.actions[:-1], replace(last, targets=tuple(Weighted(t.group) for t in last.targets))),
            )
        return rule

    return not rule_fields(unweighted(old), unweighted(new))


def _hold_listener(old: Listener, new: Listener, waiting: Collection[str]) -> Listener:
    """A change that shares requests with a held one is held too, or those would take a third route meanwhile."""
    live = [rule for rule in old.rules if not rule.is_warm_up]
    pairs = pair_rules(live, new.rules)
    wanted_of = {position: index for index, position in pairs.live_of.items()}

    def waits(actions: Actions) -> bool:
        return any(group in waiting for group in _receiving(actions))

    # By wanted index, and a rule that goes by the complement of its live index.
    changes = {~position: rule for position, rule in enumerate(live) if position not in wanted_of}
    for index, rule in enumerate(new.rules):
        if (
            index not in pairs.in_place
            or waits(rule.actions)
            or not _only_weights_differ(live[pairs.live_of[index]], rule)
        ):
            changes[index] = rule
    held = {key for key, rule in changes.items() if key >= 0 and waits(rule.actions)}
    default_changes = old.default_actions != new.default_actions
    hold_default = waits(new.default_actions)
    while True:
        hold_default = hold_default or (default_changes and any(key >= 0 and key not in pairs.live_of for key in held))
        more = {key for key in changes if key < 0 and hold_default} - held
        more |= {
            key for key in changes.keys() - held if any(may_overlap(changes[key], changes[other]) for other in held)
        }
        if not more:
            break
        held |= more
    rules: list[tuple[int, Rule]] = []
    for position, rule in enumerate(live):
        key = wanted_of.get(position, ~position)
        if key in held or key in pairs.in_place:
            rules.append((key, rule if key in held else new.rules[key]))
    place = 0
    for index, rule in enumerate(new.rules):
        if index in pairs.in_place:
            place = next(n for n, (key, _) in enumerate(rules) if key == index) + 1
        elif index not in held:
            rules.insert(place, (index, rule))
            place += 1
    if hold_default and old.protocol != new.protocol:
        return old
    new = replace(new, rules=tuple(rule for _, rule in rules))
    return replace(new, default_actions=old.default_actions, client_secret=None) if hold_default else new


def _with_weight_zero(actions: Actions, group: str) -> Actions:
    last = actions[-1]
    if (
        not isinstance(last, Forward)
        or len(last.targets) >= _MOST_GROUPS
        or any(t.group == group for t in last.targets)
    ):
        return actions
    return *actions[:-1], replace(last, targets=(*last.targets, Weighted(group, 0)))


def _attach(listener: Listener, moves: Iterable[Move]) -> Listener:
    default, rules = listener.default_actions, list(listener.rules)
    for move in (move for move in moves if move.listener == listener.arn):
        group = move.group
        if move.attachment is Attachment.RULE:
            never = Condition(HOST, (group.name.lower() + WARM_UP_DOMAIN,)), Condition(SOURCE_IP, ("0.0.0.0/32",))
            rules.append(Rule(never, (forward_to(group.arn),), tags=listener.tags, owner=group.owner))
        elif move.attachment is Attachment.WEIGHT_ZERO and move.rule is None:
            default = _with_weight_zero(default, group.arn)
        elif move.attachment is Attachment.WEIGHT_ZERO:
            rules = [
                replace(r, actions=_with_weight_zero(r.actions, group.arn)) if r.identity == move.rule else r
                for r in rules
            ]
    return replace(listener, default_actions=default, rules=tuple(rules))
