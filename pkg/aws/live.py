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

    recent: dict[str, float] = field(default_factory=dict)  # when we made each, until any read must show it

    @property
    def has_resources(self) -> bool:
        return bool(self.balancers or self.groups or self.security_groups or self.suspects)

    def lost(self, since: float) -> list[str]:
        """What we have made since then and a read has missed. Acting on that read would double or leak it."""
        self.recent = {arn: at for arn, at in self.recent.items() if at > since}
        missing = [arn for arn in self.recent if not self._table(arn)]
        kinds = {":loadbalancer/": "LoadBalancer", ":targetgroup/": "TargetGroup"}
        self.suspects.update((kind, arn) for arn in missing for mark, kind in kinds.items() if mark in arn)
        self.stale = self.stale or bool(missing)
        return missing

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
        self.recent.pop(arn, None)
        self._table(arn).pop(arn, None)

    def snapshot(self) -> Stack:
        rules: dict[str, list[Rule]] = {}
        for rule in sorted(self.rules.values(), key=lambda rule: rule.priority):
            rules.setdefault(self.parents[rule.arn], []).append(rule)
        listeners: dict[str, list[Listener]] = {}
        for found in sorted(self.listeners.values(), key=lambda listener: listener.port):
            listeners.setdefault(self.parents[found.arn], []).append(
                replace(found, rules=tuple(rules.get(found.arn, ())))
            )
        return Stack(
            self.id,
            tuple(replace(found, listeners=tuple(listeners.get(arn, ()))) for arn, found in self.balancers.items()),
            tuple(self.groups.values()),
            tuple(self.security_groups.values()),
        )
