"""`lbc/merge-rules`: rules that do the same become one, with several hosts or several paths.

    a.example.com /api -> api          a.example.com|b.example.com /api -> api
    a.example.com /*   -> web    =>    a.example.com|b.example.com /*   -> web
    b.example.com /api -> api
    b.example.com /*   -> web

A rule joins an earlier one, and so moves ahead of those between them. It may only if none of these can meet one of its
requests and answer it differently. Only one object's rules are merged with each other, so each still has one owner.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pkg.building.splitting import fits_one_rule
from pkg.model.overlap import OverlapIndex
from pkg.model.owner import Owner
from pkg.model.pieces import MERGED_FIELDS, can_be_merged_on, identities_within, values_of, with_values
from pkg.model.routing import Rule


class _Merged(NamedTuple):
    rule: Rule
    field: str = ""  # the one in which its pieces differ, once it has several


def merge(rules: Sequence[Rule], owners: Collection[Owner], live: Sequence[Rule] = ()) -> list[Rule]:
    """Returns a listener's rules with those of these owners merged.

    Rules that share a live rule stay together. Otherwise one new host would push all later ones into the next rule.
    """
    if not owners:
        return list(rules)
    widest_last = sorted(live, key=lambda rule: len(identities_within(rule)))
    live_rule_of = {identity: rule.arn for rule in widest_last for identity in identities_within(rule)}

    def shared_live_rule(rule: Rule) -> Hashable:
        return live_rule_of.get(rule.identity) if rule.owner in owners else None

    def any_rule(rule: Rule) -> Hashable:
        return rule.owner in owners

    def merge_all(merged: list[_Merged], fields: Sequence[str]) -> list[_Merged]:
        while True:
            count = len(merged)
            for field in fields:
                merged = _join(merged, [field], any_rule)
            if len(merged) == count:
                return merged

    as_deployed = _join([_Merged(rule) for rule in rules], MERGED_FIELDS, shared_live_rule)
    fewest = min((merge_all(as_deployed, fields) for fields in (MERGED_FIELDS, MERGED_FIELDS[::-1])), key=len)
    return [merged.rule for merged in fewest]


def _effect(rule: Rule) -> Hashable:
    """Returns what two rules must have in common to be one."""
    return rule.owner, repr(rule.actions), rule.transforms, rule.client_secret


def _join(rules: Sequence[_Merged], fields: Sequence[str], batch_of: Callable[[Rule], Hashable]) -> list[_Merged]:
    """Has each rule join the first that it can, by one of the fields. Both must be of one batch, which is not false."""
    result: list[_Merged] = []
    earlier: OverlapIndex[tuple[int, Hashable]] = OverlapIndex()
    alike: dict[Hashable, list[int]] = {}  # the places in `result` of the rules that differ in only one field
    too_full: Counter[Hashable] = Counter()  # how many of the first of those places have no room for a rule of a size

    def unions(rule: Rule, keys: Mapping[str, Hashable], last_rival: int) -> Iterator[tuple[int, _Merged]]:
        for field, key in keys.items():
            places, values = alike.get(key, []), values_of(rule, field)
            size = key, len(values), sum(value.count("*") + value.count("?") for value in values)
            for index in range(max(too_full[size], bisect_right(places, last_rival)), len(places)):
                if union := _union(result[places[index]], rule, field):
                    yield places[index], union
                elif index == too_full[size]:
                    too_full[size] += 1

    for merged in rules:
        rule, effect, batch = merged.rule, _effect(merged.rule), batch_of(merged.rule)
        usable = [field for field in fields if batch and merged.field in ("", field) and can_be_merged_on(rule, field)]
        keys = {field: (batch, effect, field, with_values(rule, field, ["any"]).identity) for field in usable}
        rivals = (place for place, other in earlier.overlapping(rule) if other != effect) if keys else ()
        last_rival = max(rivals, default=-1)
        place, union = next(unions(rule, keys, last_rival), (len(result), None))
        if union:
            result[place] = union
        else:
            result.append(merged)
            for key in keys.values():
                alike.setdefault(key, []).append(place)
        earlier.add(rule, (place, effect))
    return result


def _union(first: _Merged, second: Rule, field: str) -> _Merged | None:
    """Returns the rule with the hosts or paths of both, if AWS allows that many."""
    if first.field not in ("", field):
        return None
    values = dict.fromkeys([*values_of(first.rule, field), *values_of(second, field)])
    union = with_values(first.rule, field, list(values))
    return _Merged(union, field) if fits_one_rule(union.conditions) else None
