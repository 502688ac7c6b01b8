"""Matching a listener's live rules with the wanted ones by their conditions, and telling how a pair differs."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass

from pkg.deploy.change import FieldChange, Fields
from pkg.model.overlap import OverlapIndex, covers, singly
from pkg.model.routing import Action, Actions, FixedResponse, Forward, Rule


@dataclass(frozen=True)
class Pairs:
    """Which live rule each wanted one is. Rules are given by their index."""

    live_of: dict[int, int]  # wanted -> live
    in_place: set[int]  # the wanted rules that keep their order among themselves; the rest have moved, or are new


def pair_rules(live: Sequence[Rule], wanted: Sequence[Rule]) -> Pairs:
    """Pairs rules that have the same conditions.

    A wanted rule that has the ARN of a live one is that one, whatever its conditions.
    """
    places = {rule.arn: place for place, rule in enumerate(live) if rule.arn}
    named = {index: places[rule.arn] for index, rule in enumerate(wanted) if rule.arn in places}
    taken = set(named.values())
    free: dict[str, list[int]] = {}
    for place, rule in enumerate(live):
        if place not in taken:
            free.setdefault(rule.identity, []).append(place)
    live_of = dict(named)
    # Where several rules have the same conditions, each keeps the live one that already does what it asks for.
    for needs_same_actions in (True, False):
        for index, rule in enumerate(wanted):
            if index in live_of:
                continue
            candidates = free.get(rule.identity, [])
            for place in candidates:
                if not needs_same_actions or same_actions(live[place].actions, rule.actions):
                    live_of[index] = place
                    candidates.remove(place)
                    break
    live_of = dict(sorted(live_of.items()))
    return Pairs(live_of, _longest_in_order(live_of))


def _same_action(live: Action, wanted: Action) -> bool:
    if isinstance(live, Forward) and isinstance(wanted, Forward):
        same_time = not wanted.sticky or wanted.sticky_seconds in (None, live.sticky_seconds)
        return sorted(live.targets) == sorted(wanted.targets) and live.sticky == wanted.sticky and same_time
    if isinstance(live, FixedResponse) and isinstance(wanted, FixedResponse):
        same_body = (live.message_body or "") == (wanted.message_body or "")
        # AWS may show a response that was given no content type as text/plain.
        same_type = live.content_type in (wanted.content_type, wanted.content_type or "text/plain")
        return live.status_code == wanted.status_code and same_body and same_type
    return live == wanted


def same_actions(live: Actions, wanted: Actions) -> bool:
    return len(live) == len(wanted) and all(map(_same_action, live, wanted))


def is_contained(rule: Rule, rules: Sequence[Rule], index: OverlapIndex[int]) -> bool:
    """Whether each of the rule's hosts and paths has the same actions in one of the rules, as when they are merged."""
    alike = [rules[place] for place in index.overlapping(rule) if same_actions(rules[place].actions, rule.actions)]
    return all(any(covers(other, part) for other in alike) for part in singly(rule))


def rule_fields(live: Rule, wanted: Rule) -> Fields:
    """Returns the differences that decide what becomes of a request."""
    fields = []
    if live.identity != wanted.identity:
        fields.append(FieldChange("conditions", live.describe(), wanted.describe()))
    if not same_actions(live.actions, wanted.actions):
        fields.append(FieldChange("actions", live.actions, wanted.actions))
    if set(live.transforms) != set(wanted.transforms):
        fields.append(FieldChange("transforms", live.transforms, wanted.transforms))
    return tuple(fields)


def _longest_in_order(live_of: dict[int, int]) -> set[int]:
    """Returns the most wanted rules whose live ones are in order already: a longest increasing subsequence."""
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
