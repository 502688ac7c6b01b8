"""Statuses: a latest-wins store per object, and the writer that makes the cluster agree with it.

Reconcilers only put into the store, so they never wait for the API server. The writer compares with the cached object
and writes what differs. A new leader starts with an empty store and reconciles everything, so a status that its
predecessor never wrote is written although no object has changed.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pkg.k8s.api import ApiError
from pkg.k8s.meta import Json, Kind, Object, T
from pkg.runtime.cache import Caches
from pkg.runtime.clock import Clock
from pkg.runtime.failures import contained
from pkg.runtime.log import Log
from pkg.runtime.priority import Priority, RequeueAfter
from pkg.runtime.workers import Result, Workers
from pkg.runtime.writer import Writer

log = Log("status")


@dataclass(frozen=True)
class _Wish:
    uid: str
    patch_for: Callable[[Any], Json | None]
    strategic: bool
    on_written: Callable[[Any], None] | None


class Statuses:
    def __init__(self, caches: Caches, writer: Writer, clock: Clock) -> None:
        self._caches = caches
        self._writer = writer
        self._kinds = {cache.kind.name: cache.kind for cache in caches}
        self._lock = threading.Lock()
        self._wishes: dict[str, dict[str, _Wish]] = {}
        self.workers = Workers("status", self._write, clock, count=2)

    def put(
        self,
        kind: Kind[T],
        obj: T,
        part: str,
        patch_for: Callable[[T], Json | None],
        *,
        strategic: bool = False,
        priority: Priority = Priority.EDIT,
        on_written: Callable[[T], None] | None = None,
    ) -> None:
        """Replace the wish for one part of an object. Parts are written in the order in which they were first put.

        `patch_for` returns None when the object already agrees, and may be called many times. `on_written` is called
        after each write that succeeds, with the object as it was before.
        """
        key = f"{kind.name}:{obj.key}"
        with self._lock:
            if self._caches[kind].get(obj.key) is None:
                return
            wishes = self._wishes.setdefault(key, {})
            is_first = part not in wishes
            wishes[part] = wish = _Wish(obj.metadata.uid, patch_for, strategic, on_written)
        # After a start nearly every first wish is met already. A later one may have to undo a write in flight.
        if not is_first or self._patch_for(wish, self._caches[kind].get(obj.key)):
            self.workers.queue.add(key, priority)

    def write_now(self, obj: Object) -> bool:
        """Returns whether that succeeded. If not, the background writer tries again."""
        return not self._write(f"{obj.KIND}:{obj.key}").failed

    def flush(self, obj: Object) -> None:
        """Write now, on this thread: for an object that we are about to let go of, and no successor would look at."""
        if not self.write_now(obj):
            raise RequeueAfter(1, f"the status of {obj.ref} is not written yet")

    def drop(self, obj: Object, part: str) -> None:
        with self._lock:
            self._wishes.get(f"{obj.KIND}:{obj.key}", {}).pop(part, None)

    def changed(self, kind: Kind[T], old: T | None, new: T | None, initial: bool) -> None:
        """Forget what has gone, and restore what somebody has overwritten."""
        if old is None or (key := f"{kind.name}:{old.key}") not in self._wishes:
            return
        if new is None:
            with self._lock:
                self._wishes.pop(key, None)
        else:
            self.workers.queue.add_after(key, Priority.EDIT, 1)  # the delay bounds a fight with another writer

    def _patch_for(self, wish: _Wish, obj: Object | None) -> Json | None:
        if obj and obj.metadata.uid == wish.uid:
            with contained("status", obj.ref):
                return wish.patch_for(obj)
        return None

    def _write(self, key: str) -> Result:
        kind_name, _, object_key = key.partition(":")
        kind = self._kinds[kind_name]
        with self._lock:
            wishes = list(self._wishes.get(key, {}).values())
        failed = False
        for wish in wishes:
            obj = self._caches[kind].get(object_key)
            if obj and (patch := self._patch_for(wish, obj)):
                try:
                    written = self._writer.patch(kind, obj, patch, status="status" in patch, strategic=wish.strategic)
                    if written and wish.on_written:
                        wish.on_written(obj)
                except ApiError as error:
                    failed = True
                    if error.status != 409:
                        log.warning("cannot write a status", object=obj.ref, error=error)
        return Result(failed=failed)
