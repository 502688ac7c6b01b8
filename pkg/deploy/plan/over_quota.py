"""An end state that cannot fit a quota, and whose fault that is. `room` deals with those that can."""

import dataclasses
from collections import Counter
from collections.abc import Iterator

from pkg.building.context import Build
from pkg.building.quotas import where_it_goes
from pkg.deploy.change import Change, Description, Verb, no_write
from pkg.deploy.observe.observed import Observed
from pkg.deploy.plan.graph import order
from pkg.deploy.plan.staging import own_groups
from pkg.deploy.quotas import Quota, default_limits, usage
from pkg.model.owner import Owner
from pkg.model.routing import groups_of
from pkg.model.stack import Stack
from pkg.model.state import MemberRecord

_NOUNS = {
    Quota.RULES: "rules",
    Quota.LISTENERS: "listeners",
    Quota.ATTACHED_GROUPS: "target groups",
    Quota.TARGET_GROUPS: "target groups",
}


def what_can_never_fit(build: Build, wanted: Stack, observed: Observed) -> Iterator[Change]:
    """Yields a change with a fault for each quota that the end would pass.

    The member that has grown the most is at fault, and not whoever AWS refused last. Of several, it is the newest.
    """
    for allowance, limit in observed.limits.items():
        if allowance.quota not in _NOUNS or limit.is_of_targets:
            continue
        is_account = allowance.quota is Quota.TARGET_GROUPS
        needed = own_groups(wanted, observed.live) if is_account else usage(wanted, allowance)
        if needed <= limit.at_most:
            continue
        if allowance.quota is Quota.RULES:  # the limit is what others have left us, but the user is told of all
            needed += sum(len(listener.foreign_rules) for listener in wanted.listeners())
        growth = _growth(allowance.quota, build, wanted, observed)
        grown = [owner for owner in reversed(build.separable) if growth[owner] > 0]
        balancer, noun = wanted.balancer(), _NOUNS[allowance.quota]
        assert balancer
        yield Change(
            Description("load balancer"),
            Verb.UPDATE,
            balancer,
            f"{balancer.name} to have {needed} {noun}{where_it_goes(wanted, noun)}",
            no_write,
            owners=(max(grown, key=growth.__getitem__),) if grown else balancer.owners_of(),
            fault=limit.error,
            part=noun,
        )


def _growth(quota: Quota, build: Build, wanted: Stack, observed: Observed) -> Counter[Owner]:
    """Returns, for each working member, how much more it asks for than it had before its present change."""
    growth: Counter[Owner] = Counter()
    live_ports = {listener.port for listener in observed.live.listeners()}
    old_groups = _groups_of_finished_rules(observed)
    for owner in build.separable:
        new = build.members.get(owner, MemberRecord())
        old = observed.state.members.get(owner, MemberRecord())
        if quota is Quota.RULES:
            growth[owner] = _rule_count(new) - _rule_count(old)
        elif quota is Quota.LISTENERS:
            growth[owner] = len(new.listeners.keys() - live_ports)
        else:
            growth[owner] = sum(group.owner == owner and group.arn not in old_groups for group in wanted.target_groups)
    return growth


def _rule_count(record: MemberRecord) -> int:
    return sum(len(listener.rules) for listener in record.listeners.values())


def _groups_of_finished_rules(observed: Observed) -> set[str]:
    """Returns the target groups that live rules forward to, without those of an unfinished change's rules."""
    finished = {
        (owner, port, identity)
        for owner, record in observed.state.members.items()
        for port, listener in record.listeners.items()
        for identity in listener.rules
    }
    groups: set[str] = set()
    for listener in observed.live.listeners():
        for rule in listener.rules:
            if (rule.owner, listener.port, rule.identity) in finished:
                groups |= groups_of(rule.actions)
    return groups


def with_foreseen_trades(changes: list[Change], live: Stack) -> list[Change]:
    """Adds a risk to what would have to go first at a default quota, for the quotas that `staging` does not cover."""
    marked = list(changes)
    for allowance, limit in default_limits(live).items():
        if allowance.quota not in (Quota.PERMISSIONS, Quota.CERTIFICATES):
            continue
        peak = used = usage(live, allowance)
        for change in order(changes).changes:
            used += change.takes.get(allowance, 0) - change.frees.get(allowance, 0)
            peak = max(peak, used)
        if used <= limit.at_most < peak:
            risk = f"at AWS's default quota of {limit.at_most}, some of the old go before all the new are there"
            marked = [
                dataclasses.replace(change, risk=f"{change.risk}; {risk}") if allowance in change.frees else change
                for change in marked
            ]
    return marked
