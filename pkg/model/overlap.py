"""Whether two rules can meet the same request, and an index that finds such rules without trying every pair."""

import bisect
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Generic, TypeVar

from pkg.model.regexes import wildcard_match
from pkg.model.routing import HOST, METHOD, PATH, Condition, Rule

V = TypeVar("V")
_END = "\0"  # ends the stem of a pattern that has no wildcard, so that no longer stem starts with it


def may_overlap(first: Rule, second: Rule) -> bool:
    """False only when no request can meet both."""
    if any(_exclusive(first.condition(field), second.condition(field)) for field in (HOST, PATH, METHOD)):
        return False
    return not first.is_warm_up and not second.is_warm_up


def covers(wide: Rule, narrow: Rule) -> bool:
    """True only when every request that meets the narrow rule meets the wide one."""
    return all(_implies(narrow, condition) for condition in wide.conditions)


def singly(rule: Rule) -> list[Rule]:
    """Returns a rule for each of its hosts with each of its paths. Their other conditions are the rule's."""

    def alternatives(condition: Condition) -> list[Condition]:
        if condition.field not in (HOST, PATH):
            return [condition]
        plain = [Condition(condition.field, (value,)) for value in condition.values]
        return [*plain, *(Condition(condition.field, regex_values=(regex,)) for regex in condition.regex_values)]

    return [Rule(conditions, rule.actions) for conditions in itertools.product(*map(alternatives, rule.conditions))]


def _implies(narrow: Rule, wide: Condition) -> bool:
    if wide.field == PATH and {"/*", "*"} & set(wide.values):
        return True
    for condition in narrow.conditions:
        if condition.field != wide.field:
            continue
        if _is_among(condition, wide):
            return True
        if wide.field in (HOST, PATH, METHOD) and condition.values and not condition.regex_values:
            patterns = [pattern for pattern in _patterns(wide) if "?" not in pattern]
            if all(any(wildcard_match(pattern, value) for pattern in patterns) for value in _patterns(condition)):
                return True
    return False


def _is_among(narrow: Condition, wide: Condition) -> bool:
    """Whether the wide condition lists all of the narrow one's values."""
    _, header, values, regexes = narrow.canonical()
    _, wide_header, wide_values, wide_regexes = wide.canonical()
    return header == wide_header and set(values) <= set(wide_values) and set(regexes) <= set(wide_regexes)


def _patterns(condition: Condition) -> Sequence[str]:
    return [value.lower() for value in condition.values] if condition.field == HOST else condition.values


def _exclusive(first: Condition | None, second: Condition | None) -> bool:
    if not first or not second or first.regex_values or second.regex_values:
        return False
    return all(_disjoint(pattern, other) for pattern in _patterns(first) for other in _patterns(second))


def _disjoint(pattern: str, other: str) -> bool:
    """Two patterns match nothing in common if they differ before their first wildcard or after their last."""
    if not _has_wildcard(pattern):
        return not wildcard_match(other, pattern)
    if not _has_wildcard(other):
        return not wildcard_match(pattern, other)
    first = pattern.replace("?", "*").split("*")
    second = other.replace("?", "*").split("*")
    same_start = first[0].startswith(second[0]) or second[0].startswith(first[0])
    same_end = first[-1].endswith(second[-1]) or second[-1].endswith(first[-1])
    return not (same_start and same_end)


def _has_wildcard(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern


def _stems(rule: Rule, field: str) -> set[str]:
    """Returns what each matching path starts with, or what each matching host ends with, written backwards."""
    condition = rule.condition(field)
    if condition is None or condition.regex_values:
        return {""}
    return {_stem(pattern[::-1] if field == HOST else pattern) for pattern in _patterns(condition)}


@lru_cache(maxsize=4096)
def _stem(pattern: str) -> str:
    return (pattern + _END).replace("?", "*").partition("*")[0]


class _ByStem(Generic[V]):
    """Two patterns can match the same text only if one's stem starts with the other's."""

    __slots__ = ("_lengths", "_new_value", "_sorted", "_values")

    def __init__(self, new_value: Callable[[], V]) -> None:
        self._new_value = new_value
        self._values: dict[str, V] = {}
        self._sorted: list[str] = []
        self._lengths: set[int] = set()

    def at(self, stem: str) -> V:
        if stem not in self._values:
            self._values[stem] = self._new_value()
            self._lengths.add(len(stem))
            bisect.insort(self._sorted, stem)
        return self._values[stem]

    def starting(self, text: str) -> list[V]:
        """Returns the values of the stems that the text starts with."""
        values = self._values
        return [values[start] for length in self._lengths if length <= len(text) and (start := text[:length]) in values]

    def meeting(self, stem: str) -> list[V]:
        """Returns those, and the values of the stems that start with this one."""
        values = self.starting(stem)
        index = bisect.bisect_right(self._sorted, stem)
        while index < len(self._sorted) and self._sorted[index].startswith(stem):
            values.append(self._values[self._sorted[index]])
            index += 1
        return values


class OverlapIndex(Generic[V]):
    """Values filed under rules. They come back in the order in which they were added."""

    def __init__(self, entries: Iterable[tuple[Rule, V]] = ()) -> None:
        self._entries: list[tuple[Rule, V]] = []
        self._by_host: _ByStem[_ByStem[list[int]]] = _ByStem(lambda: _ByStem(list))
        for rule, value in entries:
            self.add(rule, value)

    def add(self, rule: Rule, value: V) -> None:
        for host, path in itertools.product(_stems(rule, HOST), _stems(rule, PATH)):
            self._by_host.at(host).at(path).append(len(self._entries))
        self._entries.append((rule, value))

    def overlapping(self, rule: Rule) -> Iterator[V]:
        paths = _stems(rule, PATH)
        by_paths = (by_path for host in _stems(rule, HOST) for by_path in self._by_host.meeting(host))
        filed = (positions for by_path in by_paths for path in paths for positions in by_path.meeting(path))
        for position in sorted(set().union(*filed)):
            other, value = self._entries[position]
            if may_overlap(rule, other):
                yield value

    def candidates(self, host: str, path: str) -> list[V]:
        """Those whose rules one request may meet, and perhaps some more."""
        by_paths = self._by_host.starting(host.lower()[::-1] + _END)
        filed = (positions for by_path in by_paths for positions in by_path.starting(path + _END))
        return [self._entries[position][1] for position in sorted(set().union(*filed))]


def shadowed(rules: Sequence[Rule]) -> Iterator[tuple[Rule, Rule]]:
    """Each rule that no request can reach, with the earlier one that takes them all."""
    earlier: OverlapIndex[Rule] = OverlapIndex()
    for rule in rules:
        if winner := next((other for other in earlier.overlapping(rule) if covers(other, rule)), None):
            yield rule, winner
        else:
            earlier.add(rule, rule)
