"""Evaluates identity policies. moto's own evaluation passes every condition but StringEquals, and knows no tags.

A policy with an element or operator that is not evaluated here is refused, so that none is passed unread.
"""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pkg.model.regexes import wildcard_match

_ELEMENTS = {"Sid", "Effect", "Action", "Resource", "Condition"}
_QUANTIFIERS = "", "ForAllValues", "ForAnyValue"
# Each takes the policy's value and the request's.
_COMPARISONS: dict[str, Callable[[str, str], bool]] = {"StringEquals": operator.eq, "StringLike": wildcard_match}


@dataclass(frozen=True)
class Permission:
    """One action on one resource, with the values of the request's condition keys."""

    action: str
    resource: str = "*"
    context: Mapping[str, Sequence[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class _Condition:
    quantifier: str
    operator: str
    key: str
    values: Sequence[str]

    def is_met(self, context: Mapping[str, Sequence[str]]) -> bool:
        given = [value for key, values in context.items() if key.lower() == self.key.lower() for value in values]
        if self.operator == "Null":
            return str(not given).lower() in self.values
        compare = _COMPARISONS[self.operator]
        matches = (any(compare(allowed, value) for allowed in self.values) for value in given)
        return all(matches) if self.quantifier == "ForAllValues" else any(matches)


class _Statement:
    def __init__(self, statement: Mapping[str, Any]) -> None:
        if unknown := sorted(statement.keys() - _ELEMENTS):
            raise ValueError(f"the sandbox cannot evaluate a policy's {unknown[0]}")
        self.allows = {"Allow": True, "Deny": False}[statement["Effect"]]
        self._actions = [action.lower() for action in _values(statement["Action"])]
        self._resources = _values(statement["Resource"])
        self._conditions = [
            _condition(name, key, values)
            for name, by_key in statement.get("Condition", {}).items()
            for key, values in by_key.items()
        ]

    def names(self, action: str) -> bool:
        return any(wildcard_match(pattern, action.lower()) for pattern in self._actions)

    def covers(self, permission: Permission) -> bool:
        is_named = any(wildcard_match(pattern, permission.resource) for pattern in self._resources)
        return is_named and all(condition.is_met(permission.context) for condition in self._conditions)


class Policies:
    """All the policy documents of one role."""

    def __init__(self, documents: Iterable[Mapping[str, Any]]) -> None:
        self._statements = [_Statement(each) for document in documents for each in _listed(document["Statement"])]
        self._by_action: dict[str, list[_Statement]] = {}

    def allow(self, permission: Permission) -> bool:
        """Whether a statement allows it, and none denies it."""
        action = permission.action
        if action not in self._by_action:
            self._by_action[action] = [statement for statement in self._statements if statement.names(action)]
        return {statement.allows for statement in self._by_action[action] if statement.covers(permission)} == {True}


def _condition(name: str, key: str, values: object) -> _Condition:
    quantifier, _, operator_name = name.rpartition(":")
    if name != "Null" and (quantifier not in _QUANTIFIERS or operator_name not in _COMPARISONS):
        raise ValueError(f"the sandbox cannot evaluate the condition operator {name}")
    return _Condition(quantifier, operator_name, key, _values(values))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _values(element: object) -> list[str]:
    values = [str(value).lower() if isinstance(value, bool) else str(value) for value in _listed(element)]
    if variable := next((value for value in values if "${" in value), None):
        raise ValueError(f"the sandbox cannot evaluate the policy variable in {variable}")
    return values
