"""How much of the quotas that an account can have raised a stack uses. They are only measured, never enforced."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pkg.annotations import own
from pkg.building.merging import merge
from pkg.k8s.ingress import Ingress
from pkg.model.guests import invitation_of, maker_of
from pkg.model.network import family_of
from pkg.model.owner import UNKNOWN_OWNER, Owner
from pkg.model.stack import Stack

NEAR_QUOTA = 0.9
_NAMED_USERS = 3


class Usage(NamedTuple):
    quota: str
    used: int
    default: int

    @property
    def ratio(self) -> float:
        return self.used / self.default


def quota_usage(stack: Stack) -> list[Usage]:
    """Measures the stack against AWS's defaults: we cannot read what an account has had raised."""
    listeners = list(stack.listeners())
    families = [family_of(rule.source) for group in stack.security_groups for rule in group.permissions]
    return [
        Usage("rules", sum(len(listener.all_rules) for listener in listeners), 100),
        Usage("listeners", max((len(balancer.listeners) for balancer in stack.load_balancers), default=0), 50),
        Usage("certificates", sum(len(listener.extra_certificates) for listener in listeners), 25),
        Usage("target groups", len(stack.target_groups), 100),
        Usage("security group rules", max(families.count("ipv4"), families.count("ipv6")), 60),
    ]


def where_it_goes(stack: Stack, quota: str) -> str:
    """Returns, in brackets, who uses most of a quota and what merging would save. It may be empty."""
    users = Counter(filter(None, _users(stack, quota)))
    notes = []
    if len(users) > 1:
        notes.append(", ".join(f"{count} for {owner}" for owner, count in users.most_common(_NAMED_USERS)))
    savings = _savings(stack) if quota == "rules" else None
    if savings and invitation_of(stack.balancer()):
        notes.append(f"{own.MERGE_RULES.key()} has no effect beside {own.GUEST_CLUSTERS.key()}")
    elif savings:
        owners = ", ".join(str(owner) for owner, _ in savings.most_common(_NAMED_USERS))
        others = f" and {len(savings) - _NAMED_USERS} more" if len(savings) > _NAMED_USERS else ""
        notes.append(f'{own.MERGE_RULES.key()}: "true" on {owners}{others} would save {savings.total()}')
    return f" ({'; '.join(notes)})" if notes else ""


def _users(stack: Stack, quota: str) -> Sequence[Owner | str]:
    """Returns the owner of each thing that counts against the quota."""
    listeners = list(stack.listeners())
    if quota == "rules":
        makers = (maker_of(rule.tags) for listener in listeners for rule in listener.foreign_rules)
        others = [f"the cluster {maker.cluster}" if maker else "somebody else" for maker in makers]
        return [*(rule.owner for listener in listeners for rule in listener.rules), *others]
    if quota == "certificates":
        return [
            listener.owners.get(arn, UNKNOWN_OWNER) for listener in listeners for arn in listener.extra_certificates
        ]
    return [group.owner for group in stack.target_groups] if quota == "target groups" else []


def _savings(stack: Stack) -> Counter[Owner]:
    """Returns how many rules each Ingress would need less if they were merged."""
    savings: Counter[Owner] = Counter()
    for listener in stack.listeners():
        ingresses = {rule.owner for rule in listener.rules if rule.owner.kind == Ingress.KIND}
        savings.update(rule.owner for rule in listener.rules)
        savings.subtract(rule.owner for rule in merge(listener.rules, ingresses))
    return +savings
