"""Keeping what a broken member of a stack last deployed, while the other members go ahead."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from pkg.model.routing import Rule


class LiveRules:
    """Hands out one listener's live rules by identity. Of equal ones, the first to ask gets the first."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = [rule for rule in rules if not rule.is_warm_up]
        self._free: dict[str, list[Rule]] = {}
        for rule in self._rules:
            self._free.setdefault(rule.identity, []).append(rule)

    def take(self, identities: Iterable[str], owner: str) -> list[Rule]:
        taken = [found.pop(0) for identity in identities if (found := self._free.get(identity))]
        return [replace(rule, owner=owner) for rule in sorted(taken, key=lambda rule: rule.priority)]

    def with_unclaimed(self, rules: Sequence[Rule]) -> list[Rule]:
        """Add the live rules that nobody took. Each stays ahead of what it was ahead of: it may be a guard."""
        merged = list(rules)
        wanted = {rule.identity for rule in rules}
        unclaimed = {rule.arn for identity, found in self._free.items() if identity not in wanted for rule in found}
        for index, rule in enumerate(self._rules):
            if rule.arn in unclaimed:
                behind = {later.identity for later in self._rules[index + 1 :]}
                place = next((n for n, other in enumerate(merged) if other.identity in behind), len(merged))
                merged.insert(place, rule)
        return merged
