"""Statuses that are made of conditions, as those of the Gateway API's objects and of GlobalAccelerators are."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pkg.gateway.statuses import parent_of
from pkg.k8s.meta import Json, Kind, Object, timestamp
from pkg.runtime.clock import Clock
from pkg.runtime.status import Statuses


@dataclass(frozen=True)
class ConditionStatuses:
    store: Statuses
    clock: Clock

    def put(self, kind: Kind[Any], obj: Object, part: str, status_for: Callable[[Any], Json | None]) -> None:
        """Has a status written. Lists are replaced whole, so a patch names the version that it was made from."""

        def patch_for(current: Any) -> Json | None:
            wanted = status_for(current) if current.metadata.generation == obj.metadata.generation else None
            status = _with_times(wanted or {}, current.status, timestamp(self.clock.now()))
            if all(_has_value(current.status, key, value) for key, value in status.items()):
                return None
            return {"metadata": {"resourceVersion": current.metadata.resource_version}, "status": status}

        self.store.put(kind, obj, part, patch_for)


def _has_value(stored: Json, key: str, value: Any) -> bool:
    """Whether a field needs no write. Empty is the same as absent, except that a count of 0 must be shown."""
    if key not in stored and value == 0:
        return False
    return (stored.get(key) or None) == (value or None)


def _with_times(new: Any, old: Any, now: str) -> Any:
    """Adds a time to each condition. It keeps its old one while its status stands, so no change means no write."""
    if isinstance(new, dict):
        old = old if isinstance(old, dict) else {}
        timed = {key: _with_times(value, old.get(key), now) for key, value in new.items()}
        if "observedGeneration" in new and "type" in new:
            is_unchanged = old.get("status") == new["status"]
            timed["lastTransitionTime"] = old.get("lastTransitionTime", now) if is_unchanged else now
        return timed
    if not isinstance(new, list):
        return new
    by_name = {_name(entry): entry for entry in old or () if isinstance(entry, dict)}
    return [_with_times(entry, by_name.get(_name(entry)), now) if isinstance(entry, dict) else entry for entry in new]


def _name(entry: Json) -> str:
    """Returns what identifies a condition, a listener or a parent within its list."""
    return str(entry.get("type") or entry.get("name") or parent_of(entry))
