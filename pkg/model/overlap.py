"""Whether two rules can meet the same request, and an index that finds such rules without trying every pair."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Generic, TypeVar

from pkg.model.regexes import wildcard_match
from pkg.model.routing import HOST, METHOD, PATH, Condition, Rule

V = TypeVar("V")
Stem = tuple[str, ...]
_ANY = "*"
_DEEPEST = 12  # segments of a path that the index tells apart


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


def _hosts(rule: Rule) -> set[str]:
    condition = rule.condition(HOST)
    if condition is None or condition.regex_values or any(map(_has_wildcard, condition.values)):
        return {_ANY}
    return set(_patterns(condition))


def _stems(rule: Rule) -> set[Stem]:
    condition = rule.condition(PATH)
    if condition is None or condition.regex_values:
        return {()}
    return {_stem(pattern) for pattern in condition.values}


@lru_cache(maxsize=4096)
def _stem(pattern: str) -> Stem:
    """The segments that every matching path starts with."""
    segments = pattern.split("/", _DEEPEST)[:_DEEPEST]
    return tuple(itertools.takewhile(lambda segment: not _has_wildcard(segment), segments))


class _PathTree:
    """Two patterns can match the same path only if one's stem starts with the other's."""

    __slots__ = ("branches", "here")

    def __init__(self) -> None:
        self.here: list[int] = []
        self.branches: dict[str, _PathTree] = {}

    def add(self, stem: Stem, position: int) -> None:
        node = self
        for segment in stem:
            node = node.branches.get(segment) or node.branches.setdefault(segment, _PathTree())
        node.here.append(position)

    def along(self, stem: Sequence[str], *, and_below: bool) -> Iterator[int]:
        yield from self.here
        if stem and stem[0] in self.branches:
            yield from self.branches[stem[0]].along(stem[1:], and_below=and_below)
        elif and_below and not stem:
            for branch in self.branches.values():
                yield from branch.along((), and_below=True)


class OverlapIndex(Generic[V]):
    """Values filed under rules. They come back in the order in which they were added."""

    def __init__(self, entries: Iterable[tuple[Rule, V]] = ()) -> None:
        self._entries: list[tuple[Rule, V]] = []
        self._by_host: dict[str, _PathTree] = {}
        for rule, value in entries:
            self.add(rule, value)

    def add(self, rule: Rule, value: V) -> None:
        for host in _hosts(rule):
            for stem in _stems(rule):
                self._by_host.setdefault(host, _PathTree()).add(stem, len(self._entries))
        self._entries.append((rule, value))

    def overlapping(self, rule: Rule) -> Iterator[V]:
        hosts, stems = _hosts(rule), _stems(rule)
        trees = self._by_host.values() if _ANY in hosts else self._trees(hosts)
        positions = {position for tree in trees for stem in stems for position in tree.along(stem, and_below=True)}
        for position in sorted(positions):
            other, value = self._entries[position]
            if may_overlap(rule, other):
                yield value

    def candidates(self, host: str, path: str) -> list[V]:
        """Those whose rules one request may meet, and perhaps some more."""
        segments = path.split("/", _DEEPEST)
        positions = {
            position for tree in self._trees([host.lower()]) for position in tree.along(segments, and_below=False)
        }
        return [self._entries[position][1] for position in sorted(positions)]

    def _trees(self, hosts: Iterable[str]) -> list[_PathTree]:
        return [self._by_host[host] for host in (*hosts, _ANY) if host in self._by_host]


def shadowed(rules: Sequence[Rule]) -> Iterator[tuple[Rule, Rule]]:
    """Each rule that no request can reach, with the earlier one that takes them all."""
    earlier: OverlapIndex[Rule] = OverlapIndex()
    for rule in rules:
        if winner := next((other for other in earlier.overlapping(rule) if covers(other, rule)), None):
            yield rule, winner
        else:
            earlier.add(rule, rule)
