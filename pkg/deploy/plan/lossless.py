"""Steps that bring a full listener nearer to its end with no request going astray, as when rules are merged or parted.

It is always safe to put the first wanted rules ahead of all others: a request that meets one of them gets its final
answer, and any other gets its old one. So the wanted rules are made from the top down. Room comes from the old rules:
one can be deleted when those on top take all its requests, and overwritten when the next wanted rule takes the rest.
"""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from pkg.deploy.plan.edits import Edit, ListenerEdits
from pkg.deploy.plan.rule_pairs import is_contained, pair_rules, rule_fields
from pkg.model.overlap import OverlapIndex, covers, singly
from pkg.model.routing import Rule


def lossless_steps(live: Sequence[Rule], wanted: Sequence[Rule]) -> Iterator[tuple[Rule, ...]]:
    """Yields the rules that the listener can have next, best first. Some may need more room than there is."""
    live_of = pair_rules(live, wanted).live_of
    on_top: list[int] = []  # these are indexes in `live`
    for place, rule in enumerate(wanted):
        if place not in live_of or rule_fields(live[live_of[place]], rule):
            break
        on_top.append(live_of[place])
    below = sorted(set(range(len(live))).difference(on_top))
    top_rules = OverlapIndex((live[place], live[place]) for place in on_top)
    untaken = {
        place: [
            part for part in singly(live[place]) if not any(covers(rule, part) for rule in top_rules.overlapping(part))
        ]
        for place in sorted(set(below).difference(live_of.values()))
    }

    def rules_at(places: Sequence[int]) -> tuple[Rule, ...]:
        return tuple(live[place] for place in places)

    for place in (place for place, parts in untaken.items() if not parts):
        yield rules_at([*on_top, *(other for other in below if other != place)])
    if len(on_top) == len(wanted):
        return
    next_rule = wanted[len(on_top)]
    if len(on_top) in live_of:
        overwritable = [live_of[len(on_top)]]
    else:
        yield *rules_at(on_top), next_rule, *rules_at(below)
        overwritable = [place for place, parts in untaken.items() if all(covers(next_rule, part) for part in parts)]
    for place in overwritable:
        if on_top == list(range(len(on_top))):
            yield *live[:place], replace(next_rule, arn=live[place].arn), *live[place + 1 :]
        else:  # the order is a write of its own, and must come first
            yield rules_at([*on_top, *below])


def only_regroups(edit: Edit, listener: ListenerEdits) -> bool:
    """Whether each host and path of the edit's rules has the same actions before and after, though in another rule."""
    return (
        not listener.open_or_close
        and (edit.old is None or is_contained(edit.old, listener.new_rules, listener.new_index))
        and (edit.new is None or is_contained(edit.new, listener.old_rules, listener.old_index))
    )
