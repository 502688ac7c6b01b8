"""Putting changes in an order in which each comes after all that it must follow."""

import dataclasses
import heapq
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pkg.deploy.change import Change, Milestone, Verb

_NO_ORDER = "no order of writes keeps every request routed as before or as after"


@dataclass(frozen=True)
class Graph:
    changes: list[Change] = field(default_factory=list)
    predecessors: dict[Change, list[Change]] = field(default_factory=dict)


def order(changes: Sequence[Change]) -> Graph:
    """Sorts the changes topologically. They keep their given order as far as they can, and optional ones come last."""
    providers: dict[Milestone, list[int]] = {}
    for index, change in enumerate(changes):
        for milestone in change.provides:
            providers.setdefault(milestone, []).append(index)
    predecessors = [
        {other for milestone in change.follows for other in providers.get(milestone, ())} - {index}
        for index, change in enumerate(changes)
    ]
    successors: list[list[int]] = [[] for _ in changes]
    for index, others in enumerate(predecessors):
        for other in others:
            successors[other].append(index)
    unplaced_count = [len(others) for others in predecessors]
    ready = [(changes[index].optional, index) for index, count in enumerate(unplaced_count) if not count]
    heapq.heapify(ready)
    placed: dict[int, Change] = {}
    graph = Graph()
    while len(placed) < len(changes):
        if ready:
            _, index = heapq.heappop(ready)
            change = changes[index]
        else:
            index = _cycle_breaker(changes, predecessors, placed)
            change = dataclasses.replace(changes[index], risk="; ".join(filter(None, [_NO_ORDER, changes[index].risk])))
        graph.changes.append(change)
        graph.predecessors[change] = [placed[other] for other in sorted(predecessors[index]) if other in placed]
        placed[index] = change
        for other in successors[index]:
            unplaced_count[other] -= 1
            if not unplaced_count[other] and other not in placed:
                heapq.heappush(ready, (changes[other].optional, other))
    return graph


def _cycle_breaker(changes: Sequence[Change], predecessors: Sequence[set[int]], placed: Mapping[int, Change]) -> int:
    """Returns the index of a change on a cycle to make all the same, preferring one that needs no creation."""

    def unplaced_predecessor(index: int) -> int:
        return min(predecessors[index] - placed.keys())

    path: list[int] = []
    index = next(index for index in range(len(changes)) if index not in placed)
    while index not in path:
        path.append(index)
        index = unplaced_predecessor(index)
    cycle = path[path.index(index) :]

    def needs_something_new(index: int) -> bool:
        return any(changes[other].verb is Verb.CREATE for other in predecessors[index] - placed.keys())

    return min(cycle, key=lambda index: (needs_something_new(index), index))
