"""Merging the members' claims into the group's settings.

A claim is the value that one member gives to a setting that the whole group shares, under a flat key.
"""

import contextlib
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from pkg.annotations.declaration import Annotation
from pkg.model.owner import Owner
from pkg.model.problems import ConfigError, Obstacle

V = TypeVar("V")


_LONGEST_STORED = 512  # characters of JSON; a longer value is recorded as its digest
_DIGEST = "sha256:"
BY_CLASS = "class:"


class SettingError(Exception):
    """The group's value of a setting cannot be used. Whoever claimed it is at fault."""

    def __init__(self, key: str, fault: Obstacle) -> None:
        self.key = key
        self.fault = fault


@contextlib.contextmanager
def using_setting(key: str) -> Iterator[None]:
    """Turns an Obstacle of the block into a SettingError for this setting."""
    try:
        yield
    except Obstacle as fault:
        raise SettingError(key, fault) from None


def _comparable(value: Any) -> Any:
    value = sorted(set(value)) if isinstance(value, list) else value
    text = json.dumps(value, sort_keys=True)
    return value if len(text) <= _LONGEST_STORED else _DIGEST + hashlib.sha256(text.encode()).hexdigest()[:32]


def same(first: Any, second: Any) -> bool:
    """Whether two values of a setting are equal. Either may be a recorded digest."""
    if first == second:
        return True
    return first is not None and second is not None and _comparable(first) == _comparable(second)


def recordable(claims: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the claims with long values as digests. A record only has to tell whether a value has changed."""
    return {
        key: value if is_applied_while_frozen(key) or len(json.dumps(value)) <= _LONGEST_STORED else _comparable(value)
        for key, value in claims.items()
    }


def is_applied_while_frozen(key: str) -> bool:
    """Whether a frozen member's recorded value is used, not the live one: the others' settings depend on it."""
    return key.startswith((BY_CLASS, "frontend/"))


def keyed_values(claims: Mapping[str, Any], name: str) -> dict[str, str]:
    """Returns the tags or attributes that are claimed under `name:KEY`, by key."""
    return {key.removeprefix(f"{name}:"): value for key, value in claims.items() if key.startswith(f"{name}:")}


class Claims:
    """The settings of a group. The first to claim a setting has it, but a class's value beats any annotation."""

    def __init__(self, claims: Iterable[Mapping[str, Any]]) -> None:
        merged: dict[str, Any] = {}
        for of_member in claims:
            merged |= {key: value for key, value in of_member.items() if key not in merged}
        by_class = {key.removeprefix(BY_CLASS): value for key, value in merged.items() if key.startswith(BY_CLASS)}
        self.values = merged | by_class

    def get(self, annotation: Annotation[V], scope: str = "") -> V | None:
        value: V | None = self.values.get(scope + annotation.name)
        return value

    def value(self, annotation: Annotation[V], scope: str = "") -> V:
        """Returns the claimed value, or else the annotation's default."""
        claimed = self.get(annotation, scope)
        return annotation.default_value() if claimed is None else claimed

    def ports(self, before: str, after: str) -> dict[int, Any]:
        """Returns the values of the keys that have a port between these two texts, in the order of the ports."""
        by_port = {}
        for key, value in self.values.items():
            port = key.removeprefix(before).removesuffix(after)
            if key.endswith(after) and port.isdecimal():
                by_port[int(port)] = value
        return dict(sorted(by_port.items()))


class Conflict(NamedTuple):
    loser: Owner
    key: str
    fault: ConfigError


def conflicts(
    claimants: Mapping[Owner, Mapping[str, Any]],
    in_force: Mapping[Owner, Mapping[str, Any]],
    is_idle: Callable[[str], object],
) -> Iterator[Conflict]:
    """Yields each claim that loses. A value that is in force wins; after it, the first claimant's."""
    all_keys = {key for claims in claimants.values() for key in claims}
    overridden = {key.removeprefix(BY_CLASS) for key in all_keys if key.startswith(BY_CLASS)}
    winners: dict[str, tuple[Owner, Any]] = {}
    for owner, claims in claimants.items():
        for key, value in claims.items():
            if same(in_force.get(owner, {}).get(key), value):
                winners.setdefault(key, (owner, value))
    for owner, claims in claimants.items():
        contested = [key for key in claims if key not in overridden and not key.startswith(BY_CLASS)]
        lost = [key for key in contested if key in winners and not same(winners[key][1], claims[key])]
        lost = [key for key in lost if not is_idle(key)]
        for key in lost:
            yield Conflict(owner, key, _conflict(key, claims[key], *winners[key]))
        if not lost:  # a member that has lost something gets no say in the rest
            winners |= {key: (owner, claims[key]) for key in contested if key not in winners}


def _conflict(key: str, value: Any, winner: Owner, winning: Any) -> ConfigError:
    if key.endswith("/default-backend"):
        return ConfigError(f"{winner} already has the default backend of this listener", "Remove it from one of them")
    if key.endswith("/service"):
        return ConfigError(f"{winner} of the same group has port {key.partition('/')[0]}", "Use another port")
    return ConfigError(
        f"{key} is {json.dumps(value)[:200]} here, and {json.dumps(winning)[:200]} on {winner} of the same group",
        "Give the same value on both, or remove it from one",
    )
