"""Matching a listener's live rules with the wanted ones, by their conditions."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass

from pkg.model.routing import Rule


@dataclass(frozen=True)
class Pairs:
    """All by index."""

    live_of: dict[int, int]  # wanted -> live
    in_place: set[int]  # the wanted rules that keep their order among themselves; the rest have moved, or are new


def pair_rules(live: Sequence[Rule], wanted: Sequence[Rule]) -> Pairs:
    free: dict[str, list[int]] = {}
    for index, rule in enumerate(live):
        free.setdefault(rule.identity, []).append(index)
    live_of = {index: found.pop(0) for index, rule in enumerate(wanted) if (found := free.get(rule.identity))}
    return Pairs(live_of, _longest_in_order(live_of))


def _longest_in_order(live_of: dict[int, int]) -> set[int]:
    ends: list[int] = []  # for each length, the wanted index that ends the best run of it
    before: dict[int, int | None] = {}
    for index, position in live_of.items():
        length = bisect.bisect_left(ends, position, key=live_of.__getitem__)
        before[index] = ends[length - 1] if length else None
        ends[length : length + 1] = [index]
    run: set[int] = set()
    last = ends[-1] if ends else None
    while last is not None:
        run.add(last)
        last = before[last]
    return run
