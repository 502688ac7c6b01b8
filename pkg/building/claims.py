"""Merging the members' claims into the group's settings."""

import contextlib
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from pkg.annotations.declaration import Annotation
from pkg.model.owner import Owner
from pkg.model.problems import ConfigError

V = TypeVar("V")


_LONGEST_STORED = 512  # characters of JSON; a longer value is recorded as its digest
_DIGEST = "sha256:"
BY_CLASS = "class:"


class Blame(Exception):
    """The group's value of a setting cannot be used. Whoever claimed it is at fault."""

    def __init__(self, key: str, fault: ConfigError) -> None:
        self.key, self.fault = key, fault


@contextlib.contextmanager
def blaming(key: str) -> Iterator[None]:
    try:
        yield
    except ConfigError as fault:
        raise Blame(key, fault) from None


def _comparable(value: Any) -> Any:
    value = sorted(set(value)) if isinstance(value, list) else value
    text = json.dumps(value, sort_keys=True)
    return value if len(text) <= _LONGEST_STORED else _DIGEST + hashlib.sha256(text.encode()).hexdigest()[:32]


def same(one: Any, other: Any) -> bool:
    """Either may be a recorded digest."""
    return bool(one == other or (one is not None and other is not None and _comparable(one) == _comparable(other)))


def recordable(claims: Mapping[str, Any]) -> dict[str, Any]:
    """A record only has to tell whether a value has changed, so its size need not grow with the value's."""
    return {
        key: value if is_applied_while_frozen(key) or len(json.dumps(value)) <= _LONGEST_STORED else _comparable(value)
        for key, value in claims.items()
    }


def is_applied_while_frozen(key: str) -> bool:
    """Other settings of a frozen member keep their live values. These are needed to work out the others' settings."""
    return key.startswith((BY_CLASS, "frontend/"))


def each(claims: Mapping[str, Any], name: str) -> dict[str, str]:
    """The tags or attributes under a name."""
    return {key.removeprefix(f"{name}:"): value for key, value in claims.items() if key.startswith(f"{name}:")}


class Claims:
    def __init__(self, claims: Iterable[Mapping[str, Any]]) -> None:
        """The first to claim a setting has it."""
        merged: dict[str, Any] = {}
        for found in claims:
            merged |= {key: value for key, value in found.items() if key not in merged}
        self.values = merged | {key.removeprefix(BY_CLASS): v for key, v in merged.items() if key.startswith(BY_CLASS)}

    def get(self, annotation: Annotation[V], scope: str = "") -> V | None:
        found: V | None = self.values.get(scope + annotation.name)
        return found

    def value(self, annotation: Annotation[V], scope: str = "") -> V:
        found = self.get(annotation, scope)
        return annotation.default_value() if found is None else found

    def ports(self, before: str, after: str) -> dict[int, Any]:
        """The values of the keys that have a port between these two."""
        found = ((key.removeprefix(before).removesuffix(after), key) for key in self.values if key.endswith(after))
        return dict(sorted((int(port), self.values[key]) for port, key in found if port.isdecimal()))


def conflicts(
    claimants: Mapping[Owner, Mapping[str, Any]],
    in_force: Mapping[Owner, Mapping[str, Any]],
    is_idle: Callable[[str], object],
) -> Iterator[tuple[Owner, str, ConfigError]]:
    """Yields the owner, the key and the fault. A value that is in force wins; after it, the first claimant's."""
    overridden = {
        key.removeprefix(BY_CLASS) for found in claimants.values() for key in found if key.startswith(BY_CLASS)
    }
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
            yield owner, key, _conflict(key, claims[key], *winners[key])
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
