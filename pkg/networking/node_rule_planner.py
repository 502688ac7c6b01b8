"""The node rules' planner: a pure function from what bindings need of one security group to the writes.

All bindings share the rules: for one source group and protocol there is one rule, spanning every port in use. So a rule
can be narrowed or revoked only once every binding that names its source has said what it needs.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from pkg.model.stack import Permission

DESCRIPTION = "elbv2.k8s.aws/targetGroupBinding=shared"
_LAST_PORT = 65535


def spanning(needs: Iterable[Permission]) -> set[Permission]:
    """One rule per source group and protocol. Rules for CIDRs stay as they are."""
    rules: set[Permission] = set()
    spans: dict[tuple[str, str], Permission] = {}
    for need in needs:
        if need.source.startswith("sg-"):
            if need.to_port == 0:  # in a span, upstream takes the port 0 for every port
                need = Permission(need.protocol, 0, _LAST_PORT, need.source)
            span = spans.get((need.protocol, need.source), need)
            low, high = min(span.from_port, need.from_port), max(span.to_port, need.to_port)
            spans[need.protocol, need.source] = Permission(need.protocol, low, high, need.source)
        else:
            rules.add(need)
    return rules | set(spans.values())


@dataclass(frozen=True)
class ObservedGroup:
    live: Mapping[Permission, str]  # with each rule's description
    needs: set[Permission]
    lingering: set[Permission]  # no longer needed, and kept for a while unless there is no room
    is_settled: Callable[[str], bool]  # whether every need of a source is known
    span: bool
    is_full: bool = False
    inherited: Collection[Permission] = ()  # held by the takeover guard: never revoked, and never made anew


@dataclass(frozen=True)
class RulePlan:
    """In this order. A rule of `revoke` goes only once all of its source's in `authorize` are there."""

    revoke_first: frozenset[Permission]  # they serve nothing
    # One of these rules is revoked, and its wider successor is authorized at once. Should that fail, it is put back.
    trade: Mapping[Permission, Permission]
    authorize: frozenset[Permission]
    revoke: frozenset[Permission]


def plan_rules(group: ObservedGroup) -> RulePlan:
    ours = [rule for rule, description in group.live.items() if DESCRIPTION in description]
    still_there = {held for held in group.inherited if any(rule.covers(held) for rule in ours)}
    group = replace(group, needs=group.needs | still_there)
    authorize, revoke = _difference(group, group.needs if group.is_full else group.needs | group.lingering)
    if not group.is_full or not authorize:
        return RulePlan(frozenset(), {}, frozenset(authorize), frozenset(revoke))
    idle = {rule for rule in revoke if group.is_settled(rule.source) and not any(map(rule.covers, group.needs))}
    if idle:
        return RulePlan(frozenset(idle), {}, frozenset(authorize), frozenset(revoke - idle))
    trade: dict[Permission, Permission] = {}
    for new in sorted(authorize):
        alike = (old for old in sorted(revoke) if (old.protocol, old.source) == (new.protocol, new.source))
        served = (old for old in alike if all(new.covers(need) for need in group.needs if old.covers(need)))
        if old := next((old for old in served if old not in trade), None):
            trade[old] = new
    return RulePlan(frozenset(), trade, frozenset(authorize - set(trade.values())), frozenset(revoke - trade.keys()))


def _difference(group: ObservedGroup, needs: set[Permission]) -> tuple[set[Permission], set[Permission]]:
    live, settled = group.live, group.is_settled
    ours = {rule for rule, description in live.items() if DESCRIPTION in description}
    merge = spanning if group.span else set
    wanted = merge(need for need in needs if settled(need.source))
    uncovered = [need for need in needs if not settled(need.source) and not any(rule.covers(need) for rule in live)]
    widened = {(need.protocol, need.source) for need in uncovered}
    wider = merge([*uncovered, *(rule for rule in ours if (rule.protocol, rule.source) in widened)])
    revoke = {rule for rule in ours - wanted if settled(rule.source)}
    if group.span:  # whoever needs a rule is as well served by a wider one
        spans = {rule for rule in ours | wider if rule.source.startswith("sg-") and not settled(rule.source)}
        revoke |= {rule for rule in spans & ours if any(other != rule and other.covers(rule) for other in spans)}
    return (wanted | wider) - live.keys(), revoke
