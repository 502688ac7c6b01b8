"""Telling a repair from an edit where one pass makes both: a repair puts back what AWS had after the pass before."""

from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from typing import Any

import msgspec

from pkg.deploy.change import Change, FieldChange, Verb
from pkg.deploy.plan.rule_pairs import same_actions
from pkg.model.routing import Rule
from pkg.model.stack import Listener, Stack


class Baseline:
    """What a stack had at the end of a pass. It is asked about each change of the next, in their order."""

    def __init__(self, live: Stack) -> None:
        self.live = live
        self._edited: set[Hashable] = set()  # the identities of what has been changed for an edit since
        self._has_deleted = False

    @cached_property
    def _by_arn(self) -> dict[str, Any]:
        return {resource.arn: resource for resource in _resources(self.live)}

    @cached_property
    def _arns_by_identity(self) -> dict[Hashable, list[str]]:
        arns: dict[Hashable, list[str]] = {}
        for arn, resource in self._by_arn.items():
            arns.setdefault(_identity(resource), []).append(arn)
        return arns

    def is_restored_by(self, change: Change, exists: Callable[[str], bool]) -> bool:
        identity = _identity(change.resource)
        if identity not in self._edited and self._restores(change, exists):
            return True
        self._edited.add(identity)
        self._has_deleted |= change.verb is Verb.DELETE  # children go too, and may then be made again
        return False

    def _restores(self, change: Change, exists: Callable[[str], bool]) -> bool:
        resource = change.resource
        if change.verb is Verb.CREATE:
            return not self._has_deleted and not all(map(exists, self._arns_by_identity.get(_identity(resource), ())))
        known = self._by_arn.get(getattr(resource, "arn", ""))
        if change.verb is Verb.DELETE:
            return isinstance(resource, Rule | Listener) and known is None and change.parent in self._by_arn
        return bool(known and change.fields) and all(_is_put_back(field, known) for field in change.fields)


def _resources(stack: Stack) -> Iterator[Any]:
    yield from (*stack.load_balancers, *stack.target_groups, *stack.security_groups, *stack.others)
    for listener in stack.listeners():
        yield from (listener, *listener.all_rules)


def _identity(resource: Any) -> Hashable:
    return type(resource).__name__, resource.identity if isinstance(resource, Rule) else getattr(resource, "id", None)


def _is_put_back(field: FieldChange, known: Any) -> bool:
    """A field may have only the keys that change, and a set may be put back in several steps."""
    had = known.describe() if field.name == "conditions" else getattr(known, field.name, None)
    if had is None:
        return False
    if field.name.endswith("actions"):
        return same_actions(had, field.new)
    if isinstance(field.new, dict):
        had = had if isinstance(had, dict) else msgspec.structs.asdict(had)
        changed = (key for key in field.old | field.new if field.old.get(key) != field.new.get(key))
        return all(had.get(key) == field.new.get(key) for key in changed)
    if isinstance(field.new, list | tuple):
        return all((element in had) == (element in field.new) for element in set(field.old or ()) ^ set(field.new))
    return bool(had == field.new)
