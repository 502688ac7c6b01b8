"""Whose each live rule is.

A record names a rule by its identity, which is made of its conditions. Several members may have rules of one identity.
Then the target groups that a rule forwards to decide, and failing that the order of the rules.
"""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from pkg.building.records import Records
from pkg.model.owner import UNKNOWN_OWNER, Owner, owner_of_groups
from pkg.model.routing import Rule, groups_of


class _Claim(NamedTuple):
    """One record's mention of a rule."""

    owner: Owner
    is_pending: bool  # an unfinished change may or may not have made the rule


def rules_with_owners(records: Records, port: int, members: Sequence[Owner], frozen: Collection[Owner]) -> list[Rule]:
    """Returns a listener's live rules, each with its owner if a record names it. `members` are in rule order."""
    listener = records.live_listeners.get(port)
    rules = [rule for rule in listener.rules if not rule.is_warm_up] if listener else []
    claims = _claims_by_identity(records, port, members)
    evident_owners = [_take_evident_claim(records, rule, claims.get(rule.identity, [])) for rule in rules]

    undecided = Counter(rule.identity for rule, owner in zip(rules, evident_owners, strict=True) if not owner)
    passed_counts = _count_passed_members(rules, evident_owners, members)
    likely_owners = {}
    for identity, its_claims in claims.items():
        passed = members[: passed_counts.get(identity, 0)]
        likely_owners[identity] = _likeliest(its_claims, undecided[identity], passed=passed, frozen=frozen)

    owned = []
    for rule, owner in zip(rules, evident_owners, strict=True):
        if not owner and likely_owners.get(rule.identity):
            owner = likely_owners[rule.identity].pop(0)
        owned.append(replace(rule, owner=owner))
    return owned


def _claims_by_identity(records: Records, port: int, members: Sequence[Owner]) -> dict[str, list[_Claim]]:
    claims: dict[str, list[_Claim]] = {}
    for owner in dict.fromkeys([*members, *records.stored]):
        record = records.on_port(owner, port)
        for identity in record.rules:
            claims.setdefault(identity, []).append(_Claim(owner, is_pending=False))
        for identity in record.pending:
            claims.setdefault(identity, []).append(_Claim(owner, is_pending=True))
    return claims


def _take_evident_claim(records: Records, rule: Rule, claims: list[_Claim]) -> Owner:
    """Returns the one of several claimants whose target group the rule forwards to, and removes its claim.

    An interrupted change leaves equal rules out of order, so their order alone does not say whose they are.
    """
    if len(claims) < 2:
        return UNKNOWN_OWNER
    claimants = [claim.owner for claim in claims]
    groups = [records.live_groups[arn] for arn in groups_of(rule.actions) if arn in records.live_groups]
    owner = owner_of_groups(groups, claimants)
    if owner:
        del claims[claimants.index(owner)]
    return owner


def _count_passed_members(
    rules: Sequence[Rule], evident_owners: Sequence[Owner], members: Sequence[Owner]
) -> dict[str, int]:
    """Counts, for each identity, the members whose rules have ended before its first rule of no evident owner."""
    places = {owner: place for place, owner in enumerate(members)}
    passed: dict[str, int] = {}
    reached = 0
    for rule, owner in zip(rules, evident_owners, strict=True):
        if owner:
            reached = max(reached, places.get(owner, 0))
        else:
            passed.setdefault(rule.identity, reached)
    return passed


def _likeliest(
    claims: Sequence[_Claim], count: int, *, passed: Collection[Owner], frozen: Collection[Owner]
) -> list[Owner]:
    """Returns the owners of `count` equal rules, in order.

    If there are more claims than rules, a pending one was perhaps never made, and a `passed` member's has perhaps been
    deleted. Among the rest a frozen member comes first, since a working one can make its rule again.
    """
    if count >= len(claims):
        return [claim.owner for claim in claims]

    def doubt(place: int) -> tuple[bool, bool, bool]:
        claim = claims[place]
        return claim.is_pending, claim.owner in passed, claim.owner not in frozen

    least_doubted = sorted(range(len(claims)), key=doubt)[:count]
    return [claims[place].owner for place in sorted(least_doubted)]


class LiveRules:
    """One listener's live rules, each with the owner that the records give it."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._by_owner: dict[Owner, list[Rule]] = {}
        for rule in rules:
            self._by_owner.setdefault(rule.owner, []).append(rule)

    def of(self, owner: Owner) -> list[Rule]:
        return self._by_owner.get(owner, [])

    def with_unclaimed(self, rules: Sequence[Rule], keep: Callable[[Rule], bool] = lambda rule: True) -> list[Rule]:
        """Adds the live rules that have no owner. Each stays ahead of what it was ahead of: it may be a guard."""
        unclaimed = {rule.arn for rule in self._unclaimed_beside(rules) if keep(rule)}
        first_places: dict[str, int] = {}
        for place, rule in enumerate(rules):
            first_places.setdefault(rule.identity, place)

        ahead_of: dict[int, list[Rule]] = {}  # by a place in `rules`
        place = len(rules)
        for rule in reversed(self._rules):
            if rule.arn in unclaimed:
                ahead_of.setdefault(place, []).insert(0, rule)
            else:
                place = min(place, first_places.get(rule.identity, place))

        merged = []
        for place, rule in enumerate(rules):
            merged += [*ahead_of.get(place, ()), rule]
        return merged + ahead_of.get(len(rules), [])

    def _unclaimed_beside(self, rules: Sequence[Rule]) -> list[Rule]:
        """Returns the live rules that have no owner, less those that one of `rules` takes over."""
        newly_wanted = Counter(rule.identity for rule in rules)
        newly_wanted.subtract(rule.identity for rule in self._rules if rule.owner)
        unclaimed = []
        for rule in self.of(UNKNOWN_OWNER):
            if newly_wanted[rule.identity] > 0:
                newly_wanted[rule.identity] -= 1
            else:
                unclaimed.append(rule)
        return unclaimed
