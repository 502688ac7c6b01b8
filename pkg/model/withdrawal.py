"""A stack without what its frozen members had by another namespace's leave, once that leave has been taken back.

    Withdrawn           What happens
    a rule              it goes, also out of a rule that it was merged into
    a target group      its rules answer 500, and an NLB's listener is closed. Backends that had most requests serve on
    a certificate       it leaves the listener, unless another member has it there. A listener with none is closed
    a load balancer     it is no longer an accelerator's endpoint

Everything else stays as it is.
"""

from collections.abc import Collection, Mapping
from typing import Protocol, Self, runtime_checkable

from msgspec.structs import replace

from pkg.model.owner import Owner
from pkg.model.pieces import without_pieces
from pkg.model.routing import Actions, Forward, Rule, text_response
from pkg.model.stack import Listener, Stack
from pkg.model.state import MemberRecord

Withdrawn = Mapping[Owner, frozenset[str]]  # rules' identities, and ARNs


@runtime_checkable
class Borrowing(Protocol):
    """One of `Stack.others` that can refer to another namespace's resources."""

    def without(self, arns: Collection[str]) -> Self: ...


def without(stack: Stack, withdrawn: Withdrawn, records: Mapping[Owner, MemberRecord]) -> Stack:
    """Returns the stack less what is withdrawn. `records` tell which members have a certificate."""
    return _Withdrawal(stack, withdrawn, records).stack() if withdrawn else stack


class _Withdrawal:
    def __init__(self, stack: Stack, withdrawn: Withdrawn, records: Mapping[Owner, MemberRecord]) -> None:
        self._stack = stack
        self._withdrawn = withdrawn
        self._records = records
        self._anybodys = {part for parts in withdrawn.values() for part in parts}
        # A route's group is its own, whereas an Ingress borrows a group that its neighbour goes on using.
        self._routes_groups = {arn for owner, arns in withdrawn.items() if owner.kind.endswith("Route") for arn in arns}

    def stack(self) -> Stack:
        stack = self._stack
        balancers = tuple(
            replace(balancer, listeners=tuple(filter(None, map(self._listener, balancer.listeners))))
            for balancer in stack.load_balancers
        )
        others = tuple(
            other.without(self._anybodys) if isinstance(other, Borrowing) else other for other in stack.others
        )
        stack = replace(stack, load_balancers=balancers, others=others)
        unused = self._anybodys - stack.forwarded_groups()
        return replace(stack, target_groups=tuple(group for group in stack.target_groups if group.arn not in unused))

    def _listener(self, listener: Listener) -> Listener | None:
        default_actions = self._actions(listener.default_rule)
        if listener.protocol not in ("HTTP", "HTTPS") and not isinstance(default_actions[-1], Forward):
            return None
        staying = (without_pieces(rule, self._withdrawn.get(rule.owner, ())) for rule in listener.rules)
        rules = tuple(replace(rule, actions=self._actions(rule)) for rule in staying if rule)
        listener = replace(listener, rules=rules, default_actions=default_actions)
        lost = {arn for arn in listener.certificates if self._is_lost(arn, listener.port)}
        if not lost:
            return listener
        kept = [arn for arn in listener.certificates if arn not in lost]
        return replace(listener, certificate=kept[0], extra_certificates=tuple(kept[1:])) if kept else None

    def _is_lost(self, certificate: str, port: int) -> bool:
        if certificate not in self._anybodys:
            return False
        for owner, record in self._records.items():
            has_it = port in record.listeners and certificate in record.listeners[port].parts
            if has_it and certificate not in self._withdrawn.get(owner, ()):
                return False
        return True

    def _actions(self, rule: Rule) -> Actions:
        forward = rule.actions[-1]
        if not isinstance(forward, Forward):
            return rule.actions
        lost = set(self._withdrawn.get(rule.owner, ()))
        if rule.owner.kind in ("", "Gateway"):  # no record says which route's the rule is
            lost |= self._routes_groups
        kept = tuple(target for target in forward.targets if target.group not in lost)
        if kept == forward.targets:
            return rule.actions
        # A canary must not inherit the share of the backend that it is compared with.
        if 2 * sum(target.weight for target in kept) < max(1, sum(target.weight for target in forward.targets)):
            return (text_response("500"),)
        return *rule.actions[:-1], replace(forward, targets=kept)
