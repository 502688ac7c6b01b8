"""The members' records: who owns what is live, and what to store before a round of writes."""

from collections import Counter
from collections.abc import Collection, Mapping

from msgspec.structs import replace

from pkg.building.context import Build
from pkg.deploy.observe.observed import Observed
from pkg.model.owner import UNKNOWN_OWNER, Owner, owner_of_groups
from pkg.model.routing import Rule, groups_of, text_response
from pkg.model.stack import DEFAULT_ACTION_KEY, Listener, Stack
from pkg.model.state import DEFAULT_ACTION, ListenerRecord, MemberRecord


def live_with_owners(build: Build, observed: Observed) -> Stack:
    """Returns what exists, with owners. A stack of one object keeps no records, because all of it is that object's."""
    records = observed.state.members
    is_of_one_object = len(build.standings) == 1 and not build.members and not records
    return with_owners(observed.live, records, next(iter(build.standings)) if is_of_one_object else UNKNOWN_OWNER)


def with_owners(live: Stack, records: Mapping[Owner, MemberRecord], sole_owner: Owner) -> Stack:
    """Returns the live stack with the owners that the records give its rules. The rest are `sole_owner`'s."""
    claimants: dict[tuple[int, str], list[Owner]] = {}
    for with_pending in (False, True):  # a settled claim comes before a pending one
        for owner, record in records.items():
            for port, listener in record.listeners.items():
                parts = listener.pending if with_pending else replace(listener, pending=()).parts
                for part in parts:
                    claimants.setdefault((port, part), []).append(owner)
    groups = {group.arn: group for group in live.target_groups}

    def owner_of(rule: Rule, port: int) -> Owner:
        owners = claimants.get((port, rule.identity), [sole_owner])
        if len(owners) == 1:
            return owners[0]
        return owner_of_groups((groups[arn] for arn in groups_of(rule.actions) if arn in groups), owners) or owners[0]

    def owned(listener: Listener) -> Listener:
        rules = (replace(rule, owner=owner_of(rule, listener.port)) for rule in listener.rules)
        default = {DEFAULT_ACTION_KEY: claimants.get((listener.port, DEFAULT_ACTION), [sole_owner])[0]}
        return replace(listener, rules=tuple(rules), owners=default)

    balancers = (replace(balancer, listeners=tuple(map(owned, balancer.listeners))) for balancer in live.load_balancers)
    return replace(live, load_balancers=tuple(balancers))


def next_records(
    old: Mapping[Owner, MemberRecord], new: Mapping[Owner, MemberRecord], live: Stack, unfinished: Collection[Owner]
) -> dict[Owner, MemberRecord]:
    """Returns the records to store before a round of writes.

    A member whose change is unfinished keeps its old record, and all that it may add is entered beforehand.
    So whenever we are interrupted, every rule that we have made has an owner.
    """
    main = live.balancer()
    present = {listener.port: _parts(listener) for listener in main.listeners} if main else {}
    records = {}
    for owner in dict.fromkeys([*new, *old]):
        if owner not in unfinished and UNKNOWN_OWNER not in unfinished:
            if owner in new:
                records[owner] = _with_pending(new[owner], MemberRecord(), present)
        else:
            wanted = new.get(owner, MemberRecord())
            before = old.get(owner, MemberRecord(wanted.order))
            records[owner] = _with_pending(replace(before, retained=wanted.retained), wanted, present)
    return records


def _parts(listener: Listener) -> set[str]:
    """Returns what a record can claim of the listener: rules, certificates, and a default action other than 404."""
    parts = {rule.identity for rule in listener.rules} | set(listener.extra_certificates)
    if listener.certificate:
        parts.add(listener.certificate)
    if listener.default_actions != (text_response("404"),):
        parts.add(DEFAULT_ACTION)
    return parts


def _with_pending(record: MemberRecord, wanted: MemberRecord, present: Mapping[int, set[str]]) -> MemberRecord:
    """Returns the record with what `wanted` adds to it as pending. What was pending stays so only while it exists."""
    listeners = {}
    for port in dict.fromkeys([*record.listeners, *wanted.listeners]):
        listener = record.listeners.get(port, ListenerRecord())
        settled = replace(listener, pending=())
        coming = replace(wanted.listeners.get(port, ListenerRecord()), pending=()).parts
        pending = Counter(coming) - Counter(settled.parts)
        pending |= Counter(part for part in listener.pending if part in present.get(port, ()))
        is_settled = bool(settled.parts) or f"{port}/protocol" in record.settings or not listener.pending
        if pending or port in wanted.listeners or is_settled or port in present:
            listeners[port] = replace(settled, pending=tuple(pending.elements()))
    return replace(record, listeners=listeners)
