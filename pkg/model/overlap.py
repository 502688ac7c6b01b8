"""Whether two rules can meet the same request, and an index that finds such rules without trying every pair."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Generic, TypeVar

from pkg.model.regexes import wildcard_match
from pkg.model.routing import HOST, METHOD, PATH, Condition, Rule

V = TypeVar("V")
_ANY = "*"


def may_overlap(first: Rule, second: Rule) -> bool:
    """False only when no request can meet both."""
    if any(_exclusive(first.condition(field), second.condition(field)) for field in (HOST, PATH, METHOD)):
        return False
    return not first.is_warm_up and not second.is_warm_up


def covers(wide: Rule, narrow: Rule) -> bool:
    """True only when every request that meets the narrow rule meets the wide one."""
    return all(_implies(narrow, condition) for condition in wide.conditions)


def _implies(narrow: Rule, wide: Condition) -> bool:
    if wide.field == PATH and {"/*", "*"} & set(wide.values):
        return True
    for condition in narrow.conditions:
        if condition.field != wide.field:
            continue
        if condition.canonical() == wide.canonical():
            return True
        if wide.field in (HOST, PATH, METHOD) and condition.values and not condition.regex_values:
            patterns = [pattern for pattern in _patterns(wide) if "?" not in pattern]
            if all(any(wildcard_match(pattern, value) for pattern in patterns) for value in _patterns(condition)):
                return True
    return False


def _patterns(condition: Condition) -> Sequence[str]:
    return [value.lower() for value in condition.values] if condition.field == HOST else condition.values


def _exclusive(first: Condition | None, second: Condition | None) -> bool:
    if not first or not second or first.regex_values or second.regex_values:
        return False
    return all(_disjoint(one, other) for one in _patterns(first) for other in _patterns(second))


def _disjoint(one: str, other: str) -> bool:
    """Two patterns match nothing in common if they differ before their first wildcard or after their last."""
    if not _has_wildcard(one):
        return not wildcard_match(other, one)
    if not _has_wildcard(other):
        return not wildcard_match(one, other)
    first = one.replace("?", "*").split("*")
    second = other.replace("?", "*").split("*")
    same_start = first[0].startswith(second[0]) or second[0].startswith(first[0])
    same_end = first[-1].endswith(second[-1]) or second[-1].endswith(first[-1])
    return not (same_start and same_end)


def _has_wildcard(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern


def _keys(rule: Rule, field: str) -> set[str]:
    """The hosts, or the first segments of the paths, that the rule is limited to."""
    condition = rule.condition(field)
    if condition is None or condition.regex_values:
        return {_ANY}
    keys = {"/".join(pattern.split("/")[:2]) for pattern in _patterns(condition)}
    return {_ANY} if any(map(_has_wildcard, keys)) else keys


class OverlapIndex(Generic[V]):
    """Values filed under rules."""

    def __init__(self, entries: Iterable[tuple[Rule, V]] = ()) -> None:
        self._entries: list[tuple[Rule, V]] = []
        self._by_host: dict[str, dict[str, list[int]]] = {}
        for rule, value in entries:
            self.add(rule, value)

    def add(self, rule: Rule, value: V) -> None:
        for host in _keys(rule, HOST):
            for segment in _keys(rule, PATH):
                self._by_host.setdefault(host, {}).setdefault(segment, []).append(len(self._entries))
        self._entries.append((rule, value))

    def overlapping(self, rule: Rule) -> Iterator[V]:
        """In the order in which they were added."""
        positions: set[int] = set()
        segments = _keys(rule, PATH)
        for by_segment in _under(self._by_host, _keys(rule, HOST)):
            positions.update(*_under(by_segment, segments))
        for position in sorted(positions):
            other, value = self._entries[position]
            if may_overlap(rule, other):
                yield value


def _under(table: dict[str, V], keys: set[str]) -> list[V]:
    if _ANY in keys:
        return list(table.values())
    return [table[key] for key in (*keys, _ANY) if key in table]


def shadowed(rules: Sequence[Rule]) -> Iterator[tuple[Rule, Rule]]:
    """Each rule that no request can reach, with the earlier one that takes them all."""
    earlier: OverlapIndex[Rule] = OverlapIndex()
    for rule in rules:
        if winner := next((other for other in earlier.overlapping(rule) if covers(other, rule)), None):
            yield rule, winner
        else:
            earlier.add(rule, rule)
