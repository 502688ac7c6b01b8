"""The rules of an ALB's listeners.

New rules are made at the tail, where they take only requests that no rule had. One call then gives the final order,
with the old rules last, where they keep only requests that no new rule takes. Then the default action changes, and the
old rules go from the last up. So after each call, a request is routed as at the start or as at the end.
"""

import bisect
import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

from msgspec.structs import replace

from pkg.aws import lookups
from pkg.aws.client import Aws, tag_list
from pkg.aws.rule_codec import decode_rule, encode_actions, encode_conditions, encode_transforms
from pkg.deploy.change import Change, Description, EndStateRisk, Fields, Milestone, Stage, Verb
from pkg.deploy.execute.session import ApplySession
from pkg.deploy.kind import ResourceKind
from pkg.deploy.plan.comparison import Comparison, ListenerPair
from pkg.deploy.plan.matching import resolve_actions
from pkg.deploy.plan.rule_pairs import is_contained, pair_rules, rule_fields
from pkg.deploy.plan.secrets import rotated_secrets
from pkg.deploy.quotas import Allowance, Quota
from pkg.deploy.resources.routing_order import RoutingOrder, default_action_set, rules_created, rules_ordered
from pkg.deploy.resources.settings import tag_changes
from pkg.k8s.meta import Json
from pkg.model.overlap import OverlapIndex
from pkg.model.owner import Owners, owned_by
from pkg.model.routing import Rule
from pkg.model.stack import Listener, reference

DESCRIPTION = Description("rule", essentials=("actions",), fixed=("actions", "transforms"), identity="identity")
_ORDER = Description("listener", updated_as="rule order")
_ALL_PRIORITIES = range(1, 50001)
FALLS_THROUGH = EndStateRisk("its requests go to a later rule, or to the default action")
_NO_ROOM = "AWS has no room for a second rule, so some requests meet its new actions before it has its new place"


class Rules(ResourceKind):
    type = Rule

    def read_children(self, aws: Aws, parent: Any) -> Iterable[Rule]:
        if not isinstance(parent, Listener) or not parent.protocol.startswith("HTTP"):
            return ()
        rules = aws.list("elbv2", "DescribeRules", "Rules", ListenerArn=parent.arn, PageSize=lookups.PAGE_SIZE)
        return [decode_rule(rule, {}) for rule in rules if not rule["IsDefault"]]

    def compare(self, comparison: Comparison) -> Iterator[Change]:
        for pair in comparison.listener_pairs:
            if pair.wanted:
                yield from _RuleChanges(comparison, pair).changes()

    def withdraw(self, comparison: Comparison) -> Iterator[Change]:
        for change in self.compare(comparison):
            if change.verb is Verb.DELETE or any(field.name in ("actions", "conditions") for field in change.fields):
                yield change


class _RuleChanges:
    """Works out the changes to one wanted listener's rules. A rule's place is its index in the listener."""

    def __init__(self, comparison: Comparison, pair: ListenerPair) -> None:
        assert pair.wanted
        self._comparison = comparison
        self._listener = pair.wanted
        self._live = pair.live.rules if pair.live else ()
        self._order = RoutingOrder(comparison, pair)
        self._pairs = pair_rules(self._live, self._listener.rules)
        self._priorities = _ALL_PRIORITIES if pair.wanted.priorities is None else pair.wanted.priorities
        # Whether a rule can be made anew beside its old self.
        self._has_room = comparison.room(Allowance(Quota.RULES, pair.balancer.arn)) == math.inf
        self._has_room &= len(self._live) + len(self._listener.rules) <= len(self._priorities)
        self._rotated = rotated_secrets(comparison.observed.state, pair.live, pair.wanted)
        self._written: OverlapIndex[Milestone] = OverlapIndex()  # the creations and modifications
        self._created: OverlapIndex[Milestone] = OverlapIndex()
        self._live_priorities = {rule.arn: rule.priority for rule in self._live}
        # The index in `_priorities` of the next new rule's.
        self._tail = bisect.bisect_right(self._priorities, max(self._live_priorities.values(), default=0))
        self._final: list[Rule] = []
        self._before_order: list[Milestone] = []
        self._after_order: list[Change] = []
        self._ordered = rules_ordered(self._listener)
        self._compacted = Stage.STEP, (self._listener.arn, "compacted")

    def changes(self) -> Iterator[Change]:
        if self._must_compact():
            yield self._reorder(list(self._live), provides=[self._compacted])
            self._tail = len(self._live)
            self._live_priorities = dict(zip(self._live_priorities, self._priorities, strict=False))
        for place, rule in enumerate(self._listener.rules):
            yield from self._writes(place, rule)
        staying = {rule.arn for rule in self._final}
        going = [rule for rule in self._live if rule.arn not in staying]
        yield from self._final_order(going)
        yield from self._after_order
        yield from self._deletions(going)

    def _writes(self, place: int, rule: Rule) -> Iterator[Change]:
        """Creates or modifies the wanted rule at a place, and adds it to `_final` with its ARN and its priority."""
        old = self._live[self._pairs.live_of[place]] if place in self._pairs.live_of else None
        rule = self._tagged(rule, place + 1, old)
        fields = (*rule_fields(old, rule), *self._rotated.get(place, ())) if old else ()
        loses_requests, gains_requests = self._effect_of_reorder(place, old) if old and fields else (False, False)
        if old is None or (loses_requests and gains_requests and self._has_room):
            rule = self._at_tail(rule)
            self._final.append(rule)
            yield self._creation(rule)
            return
        rule = replace(rule, arn=old.arn, priority=self._live_priorities[old.arn])
        self._final.append(rule)
        if loses_requests:
            risk = _NO_ROOM if gains_requests else ""
            self._after_order.append(self._modification(old, rule, fields, [self._ordered], risk))
        elif fields:
            yield self._modification(old, rule, fields, [])
            if gains_requests:
                self._before_order.append((Stage.STEP, rule.arn))
        # The tag that repeats the priority is left to the audit on purpose.
        yield from tag_changes(DESCRIPTION, old, rule, self._name(rule), owned_by(rule.owner), routine=True)

    def _at_tail(self, rule: Rule) -> Rule:
        """Returns a new rule with the next priority after all others. With 0 it waits for a free one."""
        priority = self._priorities[self._tail] if self._tail < len(self._priorities) else 0
        self._tail += 1
        return replace(rule, arn=reference(f"{self._listener.arn}/{self._tail}"), priority=priority)

    def _final_order(self, going: list[Rule]) -> Iterator[Change]:
        """Puts the wanted rules in their order, and those that are to go after them."""
        final, allowed = self._final, self._priorities
        fits = len(final) + len(going) <= len(allowed)  # a range that has shrunk is filled once enough rules have gone
        if fits and any(rule.priority != priority for rule, priority in zip(final, allowed, strict=False)):
            moved = [rule for place, rule in enumerate(final) if place not in self._pairs.in_place]
            owners = owned_by(*(rule.owner for rule in (*moved, *going)))
            follows = [*self._before_order, self._compacted]
            yield self._order.ordered(self._reorder([*final, *going], [self._ordered], follows, owners), None, None)

    def _must_compact(self) -> bool:
        """Whether the live rules must close their gaps first, so that the new ones find priorities after them."""
        allowed = self._priorities
        has_new = len(self._listener.rules) > len(self._pairs.in_place)
        is_compact = [rule.priority for rule in self._live] == list(allowed[: len(self._live)])
        may_run_out = self._tail + len(self._listener.rules) > len(allowed)
        return has_new and not is_compact and may_run_out and len(self._live) <= len(allowed)

    def _name(self, rule: Rule) -> str:
        return f"{rule.describe()} on {self._listener.port}"

    def _tagged(self, rule: Rule, priority: int, old: Rule | None) -> Rule:
        comparison = self._comparison
        live_tags = old.tags if old else {}
        resource_id = f"{self._listener.port}:{priority}"
        if not comparison.fix_priority_tags:  # or one new rule would cost a call for each that it pushes down
            resource_id = live_tags.get(comparison.live.id.resource_tag, resource_id)
        return replace(rule, tags=comparison.routing_tags(rule.tags, resource_id, live_tags))

    @cached_property
    def _indexes(self) -> tuple[OverlapIndex[int], OverlapIndex[int], dict[int, int]]:
        """The places of the wanted rules and of the live ones, and the new place of each live rule that stays."""
        wanted = OverlapIndex((rule, place) for place, rule in enumerate(self._listener.rules))
        live = OverlapIndex((rule, place) for place, rule in enumerate(self._live))
        return wanted, live, {old: new for new, old in self._pairs.live_of.items()}

    def _effect_of_reorder(self, place: int, old: Rule) -> tuple[bool, bool]:
        """Whether the new order takes requests from a rule, and whether it gives it others.

        Its new actions must not meet the first kind, nor its old actions the second.
        """
        wanted, live, new_places = self._indexes
        rule, old_place = self._listener.rules[place], self._pairs.live_of[place]
        ahead = (other for other in wanted.overlapping(rule) if other < place)
        loses_requests = any(self._pairs.live_of.get(other, math.inf) > old_place for other in ahead)
        was_ahead = (other for other in live.overlapping(old) if other < old_place)
        gains_requests = any(new_places.get(other, math.inf) > place for other in was_ahead)
        return loses_requests, gains_requests

    def _change(
        self, verb: Verb, rule: Rule, apply: Callable[[ApplySession], None], follows: list[Milestone], risk: str
    ) -> Change:
        return Change(
            DESCRIPTION,
            verb,
            rule,
            self._name(rule),
            apply,
            parent=self._listener.arn,
            owners=owned_by(rule.owner),
            provides=[(Stage.STEP, rule.arn)],
            follows=follows,
            risk=risk,
        )

    def _creation(self, rule: Rule) -> Change:
        follows = [self._compacted, *self._created.overlapping(rule)]
        done = Stage.STEP, rule.arn
        self._created.add(rule, done)
        self._written.add(rule, done)
        self._before_order.append(done)
        risk = self._comparison.risk(self._listener, rule)
        change = dataclasses.replace(
            self._change(Verb.CREATE, rule, partial(_create, self._listener.arn, rule), follows, risk),
            provides=[done, rules_created(self._listener)],
            waits_for="" if rule.priority else "a free priority in its class's range",
        )
        return self._order.ordered(change, None, rule)

    def _modification(self, old: Rule, rule: Rule, fields: Fields, follows: list[Milestone], risk: str = "") -> Change:
        self._written.add(rule, (Stage.STEP, rule.arn))
        risk = self._comparison.risk(self._listener, old) or self._comparison.risk(self._listener, rule) or risk
        change = self._change(
            Verb.UPDATE, rule, partial(_modify, rule, {field.name for field in fields}), follows, risk
        )
        change = dataclasses.replace(change, fields=fields, takes_away=old.identity != rule.identity)
        return self._order.ordered(change, old, rule)

    def _reorder(
        self,
        rules: list[Rule],
        provides: list[Milestone],
        follows: Sequence[Milestone] = (),
        owners: Owners = (),
    ) -> Change:
        listener = replace(self._listener, rules=tuple(rules))
        name = f"{listener.protocol} {listener.port}"
        apply = partial(_reorder, rules, self._priorities)
        return Change(_ORDER, Verb.REORDER, listener, name, apply, owners=owners, provides=provides, follows=follows)

    def _deletions(self, going: list[Rule]) -> Iterator[Change]:
        """Deletes from the last rule up, so that a rule's requests never fall to another that is to go."""
        later: OverlapIndex[Milestone] = OverlapIndex()
        wanted = {rule.identity for rule in self._listener.rules}
        for rule in reversed(going):
            follows = [self._ordered, *self._written.overlapping(rule), *later.overlapping(rule)]
            if not rule.is_warm_up:
                follows.append(default_action_set(self._listener))
            later.add(rule, (Stage.STEP, rule.arn))
            is_still_wanted = rule.identity in wanted or is_contained(rule, self._listener.rules, self._indexes[0])
            harmless = rule.is_warm_up or is_still_wanted
            risk = self._comparison.risk(self._listener, rule) or ("" if harmless else FALLS_THROUGH)
            change = self._change(Verb.DELETE, rule, partial(delete_rule, rule.arn), follows, risk)
            yield self._order.ordered(change, rule, None)


def _written_rule(answer: Json, rule: Rule, tags: dict[str, str]) -> Rule:
    """Returns the rule in AWS's answer. That never has the client secret, so it keeps the one that we gave it."""
    return replace(decode_rule(answer["Rules"][0], tags), client_secret=rule.client_secret)


def _create(listener: str, rule: Rule, session: ApplySession) -> None:
    parent = session.arn(listener)
    answer = session.elb(
        "CreateRule",
        ListenerArn=parent,
        Priority=rule.priority,
        Conditions=encode_conditions(rule.conditions),
        Actions=encode_actions(resolve_actions(rule.actions, session.arns), rule.client_secret),
        Transforms=encode_transforms(rule.transforms),
        Tags=tag_list(rule.tags),
    )
    session.created(rule.arn, _written_rule(answer, rule, rule.tags), parent)


def _modify(rule: Rule, fields: set[str], session: ApplySession) -> None:
    answer = session.elb(
        "ModifyRule",
        RuleArn=rule.arn,
        Conditions=encode_conditions(rule.conditions) if "conditions" in fields else None,
        Actions=encode_actions(resolve_actions(rule.actions, session.arns), rule.client_secret),
        Transforms=encode_transforms(rule.transforms),
        ResetTransforms=True if "transforms" in fields and not rule.transforms else None,
    )
    old = session.live.entries[rule.arn]
    session.live.put(
        replace(_written_rule(answer, rule, old.resource.tags), priority=old.resource.priority), old.parent
    )


def _reorder(rules: Sequence[Rule], priorities: Sequence[int], session: ApplySession) -> None:
    live = session.live
    placed = zip((session.arn(rule.arn) for rule in rules), priorities, strict=False)
    wanted = {arn: priority for arn, priority in placed if arn in live}
    moved = {arn: priority for arn, priority in wanted.items() if live.get(arn).priority != priority}
    if moved:
        session.elb("SetRulePriorities", RulePriorities=[{"RuleArn": arn, "Priority": to} for arn, to in moved.items()])
    for arn, priority in moved.items():
        live.update(arn, priority=priority)


def delete_rule(arn: str, session: ApplySession) -> None:
    with session.deleting(arn):
        session.aws.elb("DeleteRule", RuleArn=arn)
