"""The members of a stack that several objects share: Ingresses in a group, or the routes of a Gateway.

A member whose spec cannot be deployed is frozen: what it has in AWS stays while the others go ahead. AWS cannot tell
whose a rule is, so each member has a record in the stack's state. A record may be lost, or be older than the rules,
as after a spell under another controller. Then whatever no record accounts for may be a frozen member's, and stays too.
"""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from msgspec.structs import replace

from pkg.building.context import Context
from pkg.k8s.meta import Ref
from pkg.model.owner import UNKNOWN_OWNER, Owner, owner_of_groups
from pkg.model.problems import ConfigError, Undetermined
from pkg.model.routing import Rule, groups_of
from pkg.model.stack import Stack
from pkg.model.state import ListenerRecord, MemberRecord
from pkg.runtime.failures import UNEXPECTED, report_unexpected
from pkg.runtime.priority import RequeueAfter


class Roster:
    def __init__(self, context: Context, live: Stack) -> None:
        self.records = context.state.members
        self._set_aside = context.exclusions.set_aside
        balancer = live.balancer()
        self.live_listeners = {listener.port: listener for listener in balancer.listeners} if balancer else {}
        self._groups = {group.arn: group for group in live.target_groups}
        self.frozen: dict[Owner, MemberRecord] = {}
        self.unrecorded: set[Owner] = set()  # frozen members that have deployed something, and we do not know what

    def freeze(self, owner: Owner, *, may_have_deployed: bool, retained: bool = False) -> None:
        """`may_have_deployed` counts only for a member that has no record."""
        if owner not in self.records and may_have_deployed:
            self.unrecorded.add(owner)
        else:
            self.frozen[owner] = replace(self.records.get(owner, MemberRecord()), retained=retained)

    def recorded(self, owner: Owner, port: int) -> ListenerRecord:
        return self.records.get(owner, MemberRecord()).listeners.get(port, ListenerRecord())

    def accounted_for(self, port: int) -> set[str]:
        return {part for owner in self.records for part in self.recorded(owner, port).parts}

    @cached_property
    def has_unrecorded_rules(self) -> bool:
        return any(
            {rule.identity for rule in listener.rules if not rule.is_warm_up} - self.accounted_for(port)
            for port, listener in self.live_listeners.items()
        )

    @property
    def has_deployed_frozen_member(self) -> bool:
        return bool(self.unrecorded) or any(record.listeners for record in self.frozen.values())

    def live_rules(self, port: int, members: Sequence[Owner]) -> "LiveRules":
        """`members` are in the order of their rules."""
        listener = self.live_listeners.get(port)
        rules = [rule for rule in listener.rules if not rule.is_warm_up] if listener else []
        claims: dict[str, list[tuple[Owner, bool]]] = {}  # by identity: each owner, and whether it is only pending
        for owner in dict.fromkeys([*members, *self.records]):
            record = self.recorded(owner, port)
            for identities, is_pending in ((record.rules, False), (record.pending, True)):
                for identity in identities:
                    claims.setdefault(identity, []).append((owner, is_pending))
        evident = [self._take_evident_claim(rule, claims.get(rule.identity, [])) for rule in rules]
        counts = Counter(rule.identity for rule, owner in zip(rules, evident, strict=True) if not owner)
        passed = _passed_members(rules, evident, members)
        claimants = {
            identity: self._likeliest(equal, counts[identity], members[: passed.get(identity, 0)])
            for identity, equal in claims.items()
        }
        owned = []
        for rule, owner in zip(rules, evident, strict=True):
            owners = claimants.get(rule.identity, [])
            owned.append(replace(rule, owner=owner or (owners.pop(0) if owners else UNKNOWN_OWNER)))
        return LiveRules([rule for rule in owned if not self._is_taken_back(rule, port)])

    def _take_evident_claim(self, rule: Rule, claims: list[tuple[Owner, bool]]) -> Owner:
        """An interrupted change leaves equal rules out of order, so their order alone does not say whose they are."""
        owners = [owner for owner, _ in claims]
        groups = [self._groups[arn] for arn in groups_of(rule.actions) if arn in self._groups]
        owner = owner_of_groups(groups, owners) if len(owners) > 1 else UNKNOWN_OWNER
        if owner:
            del claims[owners.index(owner)]
        return owner

    def _likeliest(self, claims: Sequence[tuple[Owner, bool]], count: int, passed: Sequence[Owner]) -> list[Owner]:
        """Equal rules go to their members in order.

        If there are too few, a pending one was perhaps never made, and a `passed` member's has perhaps been deleted.
        Among the rest, a working member can make its own again.
        """
        if count >= len(claims):
            return [owner for owner, _ in claims]
        doubts = [(is_pending, owner in passed, owner not in self.frozen) for owner, is_pending in claims]
        ranked = sorted(range(len(claims)), key=doubts.__getitem__)
        return [claims[place][0] for place in sorted(ranked[:count])]

    def _is_taken_back(self, rule: Rule, port: int) -> bool:
        return self.takes_back(rule.owner) and rule.identity not in self.recorded(rule.owner, port).rules

    def takes_back(self, owner: Owner) -> bool:
        """A member that is over a quota gives back the room that it took, unless an old rule has gone for it."""
        return self._set_aside.get(owner, False) and owner in self._intact

    def kept_parts(self, owner: Owner, port: int) -> tuple[str, ...]:
        record = self.recorded(owner, port)
        return replace(record, pending=()).parts if self.takes_back(owner) else record.parts

    @cached_property
    def _intact(self) -> set[Owner]:
        live = {port: {rule.identity for rule in listener.rules} for port, listener in self.live_listeners.items()}
        return {
            owner
            for owner, record in self.records.items()
            if all(live.get(port, set()).issuperset(listener.rules) for port, listener in record.listeners.items())
        }


def _passed_members(rules: Sequence[Rule], evident: Sequence[Owner], members: Sequence[Owner]) -> dict[str, int]:
    """By identity: how many members' rules have ended before the first such rule of no evident owner."""
    places = {owner: place for place, owner in enumerate(members)}
    passed: dict[str, int] = {}
    reached = 0
    for rule, owner in zip(rules, evident, strict=True):
        if owner:
            reached = max(reached, places.get(owner, 0))
        else:
            passed.setdefault(rule.identity, reached)
    return passed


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
        """Add the live rules that have no owner. Each stays ahead of what it was ahead of: it may be a guard."""
        wanted = Counter(rule.identity for rule in rules)
        wanted.subtract(rule.identity for rule in self._rules if rule.owner)
        places = {rule.identity: place for place, rule in reversed(list(enumerate(rules)))}
        unclaimed = set()
        for rule in self.of(UNKNOWN_OWNER):
            if wanted[rule.identity] > 0:  # a working member has it now
                wanted[rule.identity] -= 1
            elif keep(rule):
                unclaimed.add(rule.arn)
        ahead_of: dict[int, list[Rule]] = {}
        place = len(rules)
        for rule in reversed(self._rules):
            if rule.arn in unclaimed:
                ahead_of.setdefault(place, []).insert(0, rule)
            else:
                place = min(place, places.get(rule.identity, place))
        merged = []
        for place, rule in enumerate(rules):
            merged += [*ahead_of.get(place, ()), rule]
        return merged + ahead_of.get(len(rules), [])


@contextlib.contextmanager
def building_member(member: Ref) -> Iterator[None]:
    """A mistake in our own code that one member brings out freezes that member alone."""
    try:
        yield
    except (ConfigError, RequeueAfter):
        raise
    except Exception:
        report_unexpected("build", member)
        raise Undetermined(UNEXPECTED.wrong, UNEXPECTED.remedy) from None
