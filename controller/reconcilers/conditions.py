"""Statuses that are made of conditions, as those of the Gateway API's objects and of GlobalAccelerators are."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pkg.gateway import statuses
from pkg.k8s.meta import Json, Kind, Object, timestamp
from pkg.runtime.clock import Clock
from pkg.runtime.status import Statuses


@dataclass(frozen=True)
class ConditionStatuses:
    store: Statuses
    clock: Clock

    def put(self, kind: Kind[Any], obj: Object, part: str, status_for: Callable[[Any], Json | None]) -> None:
        """Lists are replaced whole, so the patch holds only for the version that it was made from."""

        def patch_for(current: Any) -> Json | None:
            wanted = status_for(current) if current.metadata.generation == obj.metadata.generation else None
            status = statuses.with_times(wanted or {}, current.status, timestamp(self.clock.now()))
            if all(
                (current.status.get(key) or None) == (value or None) and (key in current.status or value != 0)
                for key, value in status.items()
            ):
                return None
            return {"metadata": {"resourceVersion": current.metadata.resource_version}, "status": status}

        self.store.put(kind, obj, part, patch_for)
