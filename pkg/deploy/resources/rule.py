"""The rules of an ALB's listeners.

New rules are made at the tail, where they take only requests that no rule had. One call then gives the final order,
with the old rules last, where they keep only requests that no new rule takes. Then the default action changes, and the
old rules go from the last up. So after each call, a request is routed as at the start or as at the end.
"""

import bisect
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
from pkg.deploy.plan.rule_pairs import pair_rules, rule_fields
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
_FALLS_THROUGH = EndStateRisk("its requests go to a later rule, or to the default action")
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


class _RuleChanges:
    def __init__(self, comparison: Comparison, pair: ListenerPair) -> None:
        assert pair.wanted
        self._comparison = comparison
        self._listener = pair.wanted
        self._live = pair.live.rules if pair.live else ()
        self._order = RoutingOrder(comparison, pair)
        self._pairs = pair_rules(self._live, self._listener.rules)
        self._priorities = _ALL_PRIORITIES if pair.wanted.priorities is None else pair.wanted.priorities
        self._has_room = comparison.room(Allowance(Quota.RULES, pair.balancer.arn)) == math.inf
        self._has_room &= len(self._live) + len(self._listener.rules) <= len(self._priorities)
        self._rotated = rotated_secrets(comparison.observed.state, pair.live, pair.wanted)
        self._written: OverlapIndex[Milestone] = OverlapIndex()  # the creations and modifications
        self._created: OverlapIndex[Milestone] = OverlapIndex()
        self._before_order: list[Milestone] = []
        self._ordered = rules_ordered(self._listener)
        self._compacted = Stage.STEP, (self._listener.arn, "compacted")

    def changes(self) -> Iterator[Change]:
        allowed = self._priorities
        priorities = {rule.arn: rule.priority for rule in self._live}
        last = max(priorities.values(), default=0)
        tail = bisect.bisect_right(allowed, last)  # the place of the next new rule's priority
        has_new = len(self._listener.rules) > len(self._pairs.in_place)
        is_compact = list(priorities.values()) == list(allowed[: len(priorities)])
        if has_new and not is_compact and tail + len(self._listener.rules) > len(allowed) >= len(self._live):
            yield self._reorder(list(self._live), provides=[self._compacted])
            tail = len(self._live)
            priorities = dict(zip(priorities, allowed, strict=False))
        final: list[Rule] = []
        late: list[Change] = []
        for place, rule in enumerate(self._listener.rules):
            old = self._live[self._pairs.live_of[place]] if place in self._pairs.live_of else None
            rule = self._tagged(rule, place + 1, old)
            fields = (*rule_fields(old, rule), *self._rotated.get(place, ())) if old else ()
            overtaken, uncovered = self._disturbed(place, old) if old and fields else (False, False)
            if old is None or (overtaken and uncovered and self._has_room):
                priority = allowed[tail] if tail < len(allowed) else 0
                tail += 1
                rule = replace(rule, arn=reference(f"{self._listener.arn}/{tail}"), priority=priority)
                yield self._creation(rule)
            else:
                rule = replace(rule, arn=old.arn, priority=priorities[old.arn])
                if fields and overtaken:
                    late.append(self._modification(old, rule, fields, [self._ordered], _NO_ROOM if uncovered else ""))
                elif fields:
                    yield self._modification(old, rule, fields, [])
                    self._before_order += [(Stage.STEP, rule.arn)] if uncovered else []
                # The tag that repeats the priority is left to the audit on purpose.
                yield from tag_changes(DESCRIPTION, old, rule, self._name(rule), owned_by(rule.owner), routine=True)
            final.append(rule)
        staying = {rule.arn for rule in final}
        going = [rule for rule in self._live if rule.arn not in staying]
        fits = len(final) + len(going) <= len(allowed)  # a range that has shrunk is filled once enough rules have gone
        if fits and any(rule.priority != priority for rule, priority in zip(final, allowed, strict=False)):
            options = self._order.options(None, None, [*self._before_order, self._compacted])
            moved = [rule for place, rule in enumerate(final) if place not in self._pairs.in_place]
            owners = owned_by(*(rule.owner for rule in (*moved, *going)))
            yield self._reorder([*final, *going], [*options["provides"], self._ordered], options["follows"], owners)
        yield from late
        yield from self._deletions(going)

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
        wanted = OverlapIndex((rule, place) for place, rule in enumerate(self._listener.rules))
        live = OverlapIndex((rule, place) for place, rule in enumerate(self._live))
        return wanted, live, {old: new for new, old in self._pairs.live_of.items()}

    def _disturbed(self, place: int, old: Rule) -> tuple[bool, bool]:
        """Whether the new order takes requests from a rule, and whether it gives it others.

        Its new actions must not meet the first kind, nor its old actions the second.
        """
        wanted, live, new_places = self._indexes
        rule, old_place = self._listener.rules[place], self._pairs.live_of[place]
        ahead = (other for other in wanted.overlapping(rule) if other < place)
        overtaken = any(self._pairs.live_of.get(other, math.inf) > old_place for other in ahead)
        was_ahead = (other for other in live.overlapping(old) if other < old_place)
        return overtaken, any(new_places.get(other, math.inf) > place for other in was_ahead)

    def _change(self, verb: Verb, rule: Rule, apply: Callable[[ApplySession], None], **options: Any) -> Change:
        options.setdefault("owners", owned_by(rule.owner))
        return Change(DESCRIPTION, verb, rule, self._name(rule), apply, parent=self._listener.arn, **options)

    def _creation(self, rule: Rule) -> Change:
        options = self._order.options(None, rule, [self._compacted, *self._created.overlapping(rule)])
        done = Stage.STEP, rule.arn
        options["provides"] += [done, rules_created(self._listener)]
        self._created.add(rule, done)
        self._written.add(rule, done)
        self._before_order.append(done)
        options["waits_for"] = "" if rule.priority else "a free priority in its class's range"
        risk = self._comparison.risk(self._listener, rule)
        return self._change(Verb.CREATE, rule, partial(_create, self._listener.arn, rule), risk=risk, **options)

    def _modification(self, old: Rule, rule: Rule, fields: Fields, follows: list[Milestone], risk: str = "") -> Change:
        options = self._order.options(old, rule, follows)
        options["provides"].append((Stage.STEP, rule.arn))
        self._written.add(rule, (Stage.STEP, rule.arn))
        risks = (self._comparison.risk(self._listener, one) for one in (old, rule))
        return self._change(
            Verb.UPDATE,
            rule,
            partial(_modify, rule, {field.name for field in fields}),
            fields=fields,
            risk=next(filter(None, risks), risk),
            takes_away=old.identity != rule.identity,
            **options,
        )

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
        later: OverlapIndex[Milestone] = OverlapIndex()
        wanted = {rule.identity for rule in self._listener.rules}
        for rule in reversed(going):
            follows = [self._ordered, *self._written.overlapping(rule), *later.overlapping(rule)]
            if not rule.is_warm_up:
                follows.append(default_action_set(self._listener))
            options = self._order.options(rule, None, follows)
            options["provides"].append((Stage.STEP, rule.arn))
            later.add(rule, (Stage.STEP, rule.arn))
            harmless = rule.is_warm_up or rule.identity in wanted
            risk = self._comparison.risk(self._listener, rule) or ("" if harmless else _FALLS_THROUGH)
            yield self._change(Verb.DELETE, rule, partial(_delete, rule.arn), risk=risk, **options)


def _enter(session: ApplySession, answer: Json, rule: Rule, tags: dict[str, str]) -> Rule:
    """AWS never returns a client secret, so the live rule keeps the one that we gave it."""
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
    session.created(rule.arn, _enter(session, answer, rule, rule.tags), parent)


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
        replace(_enter(session, answer, rule, old.resource.tags), priority=old.resource.priority), old.parent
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


def _delete(arn: str, session: ApplySession) -> None:
    with session.deleting(arn):
        session.aws.elb("DeleteRule", RuleArn=arn)
