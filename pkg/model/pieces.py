"""A rule with several hosts or paths, seen as the narrower rules that it stands for.

AWS does not say which rules have been merged into one. But guards, loans and records name a rule by its conditions,
so a merged rule is taken apart into those of its pieces that somebody names.
"""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache

from msgspec.structs import replace

from pkg.model.routing import HOST, PATH, Condition, Rule

MERGED_FIELDS = HOST, PATH


def values_of(rule: Rule, field: str) -> tuple[str, ...]:
    """Returns a rule's hosts or paths, whether they are patterns or regular expressions."""
    condition = rule.condition(field)
    return (condition.values or condition.regex_values) if condition else ()


def with_values(rule: Rule, field: str, values: Sequence[str]) -> Rule:
    """Returns the rule with these in place of its hosts or paths."""

    def changed(condition: Condition) -> Condition:
        if condition.field != field:
            return condition
        return replace(condition, **{"values" if condition.values else "regex_values": tuple(values)})

    return replace(rule, conditions=tuple(map(changed, rule.conditions)))


def can_be_merged_on(rule: Rule, field: str) -> bool:
    condition = rule.condition(field)
    return condition is not None and bool(condition.values) != bool(condition.regex_values)


@lru_cache(maxsize=4096)
def _pieces(conditions: tuple[Condition, ...]) -> Mapping[str, tuple[str, tuple[str, ...]]]:
    """Returns the field and the values of each narrower rule, by its identity, widest first. A rule has five values."""
    rule, pieces = Rule(conditions, ()), {}
    for field in MERGED_FIELDS:
        values = values_of(rule, field) if can_be_merged_on(rule, field) else ()
        for size in range(len(values) - 1, 0, -1):
            for chosen in itertools.combinations(values, size):
                pieces[with_values(rule, field, chosen).identity] = field, chosen
    return pieces


def identities_within(rule: Rule) -> list[str]:
    """Returns the rule's own identity, and that of each rule with only some of its hosts, or some of its paths."""
    return [rule.identity, *_pieces(rule.conditions)]


def _take_out(rule: Rule, identities: Collection[str]) -> tuple[list[Rule], list[Rule]]:
    """Returns the rule's pieces that have these identities, and a rule for the other requests, if any are left."""
    if rule.identity in identities:
        return [rule], []
    for identity, (field, chosen) in _pieces(rule.conditions).items() if identities else ():
        if identity in identities:
            others = [value for value in values_of(rule, field) if value not in chosen]
            named, rest = _take_out(with_values(rule, field, others), identities) if others else ([], [])
            return [with_values(rule, field, chosen), *named], rest
    return [], [rule]


def taken_apart(rule: Rule, identities: Collection[str]) -> Iterator[Rule]:
    """Yields rules that together answer as this one does, as many as possible of them with these identities."""
    return itertools.chain(*_take_out(rule, identities))


def without_pieces(rule: Rule, identities: Collection[str]) -> Rule | None:
    """Returns the rule less its pieces that have these identities, or None if nothing is left."""
    _, rest = _take_out(rule, identities)
    return rest[0] if rest else None
