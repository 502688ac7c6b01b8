"""What exists of one stack. Only the worker that holds the stack's key changes it, so it needs no lock."""

from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from pkg.model.routing import Rule
from pkg.model.stack import Listener, LoadBalancer, SecurityGroup, Stack, StackId, TargetGroup


@dataclass
class LiveStack:
    """Flat tables by ARN. A listener's or a rule's parent is in `parents`."""

    id: StackId
    balancers: dict[str, LoadBalancer] = field(default_factory=dict)
    listeners: dict[str, Listener] = field(default_factory=dict)
    rules: dict[str, Rule] = field(default_factory=dict)
    groups: dict[str, TargetGroup] = field(default_factory=dict)
    security_groups: dict[str, SecurityGroup] = field(default_factory=dict)
    parents: dict[str, str] = field(default_factory=dict)
    listeners_read: bool = False
    stale: bool = False
    reads: int = 0  # how often it has been read afresh
    # What may be ours although the tables lack it: ("LoadBalancer" or "TargetGroup", an ARN or a name).
    suspects: set[tuple[str, str]] = field(default_factory=set)
    rule_limit: int | None = None  # the account's quota, once AWS has shown it

    def _table(self, arn: str) -> dict[str, Any]:
        tables: list[dict[str, Any]] = [self.rules, self.listeners, self.groups, self.balancers, self.security_groups]
        return next((table for table in tables if arn in table), {})

    def get(self, arn: str) -> Any:
        return self._table(arn)[arn]

    def update(self, arn: str, **changes: Any) -> None:
        table = self._table(arn)
        table[arn] = replace(table[arn], **changes)

    def remove(self, arn: str) -> None:
        for child in [child for child, parent in self.parents.items() if parent == arn]:
            self.remove(child)
        self.parents.pop(arn, None)
        self._table(arn).pop(arn, None)

    def snapshot(self) -> Stack:
        rules: dict[str, list[Rule]] = {}
        for rule in sorted(self.rules.values(), key=lambda rule: rule.priority):
            rules.setdefault(self.parents[rule.arn], []).append(rule)
        listeners: dict[str, list[Listener]] = {}
        for found in sorted(self.listeners.values(), key=lambda listener: listener.port):
            listeners.setdefault(self.parents[found.arn], []).append(replace(found, rules=tuple(rules.get(found.arn, ()))))
        return Stack(
            self.id,
            tuple(replace(found, listeners=tuple(listeners.get(arn, ()))) for arn, found in self.balancers.items()),
            tuple(self.groups.values()),
            tuple(self.security_groups.values()),
        )
