"""Indexed caches of objects, and the handlers that hear of their changes.

Handlers run on the thread that makes the change, one change at a time. So when `synced` is set, every handler has
processed every object of the first list, and when `subscribe` returns, that handler has too. Handlers must be quick.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic

from msgspec.structs import replace

from pkg.k8s.meta import Kind, Object, Ref, T
from pkg.runtime.failures import report_unexpected

# (old, new, initial). One of old and new may be None; `initial` marks an object that was there before we looked.
Handler = Callable[[T | None, T | None, bool], None]


def version_number(resource_version: str) -> int:
    return int(resource_version) if resource_version.isdigit() else 0


def _only_version_differs(old: Object, new: Object) -> bool:
    return new == replace(old, metadata=replace(old.metadata, resource_version=new.metadata.resource_version))


class Cache(Generic[T]):
    def __init__(self, kind: Kind[T]) -> None:
        self.kind = kind
        self.synced = threading.Event()
        self.readable = True  # false for an optional kind that has no CRD or is forbidden, and so only seems empty
        self._objects: dict[str, T] = {}
        self._indexes: dict[str, dict[str, set[str]]] = {name: {} for name in kind.indexes}
        self._handlers: list[Handler[T]] = []
        self._reading = threading.Lock()
        self._changing = threading.RLock()
        self._position = 0  # the newest version that the informer has delivered
        self._ahead: dict[str, int] = {}  # our own writes, until the informer catches up with them

    def __len__(self) -> int:
        return len(self._objects)

    def get(self, key: str) -> T | None:
        return self._objects.get(key)

    def all(self) -> list[T]:
        with self._reading:
            return list(self._objects.values())

    def find(self, index: str, value: str) -> list[T]:
        with self._reading:
            return [self._objects[key] for key in sorted(self._indexes[index].get(value, ()))]

    def subscribe(self, handler: Handler[T], *, replay: bool = True) -> Callable[[], None]:
        """Returns the function that ends the subscription."""
        with self._changing:
            for obj in self.all() if replay else ():
                self._notify(handler, None, obj, True)
            self._handlers = [*self._handlers, handler]

        def cancel() -> None:
            with self._changing:
                self._handlers = [other for other in self._handlers if other is not handler]

        return cancel

    def observe(self, obj: T, *, deleted: bool = False) -> None:
        """Take a watch event. Handlers do not hear of one that changes only fields that we do not read."""
        key = obj.key
        with self._changing:
            self._position = version_number(obj.metadata.resource_version)
            if not self._caught_up(key, self._position):
                return
            if not deleted and (old := self._objects.get(key)) and _only_version_differs(old, obj):
                self._objects[key] = obj
            else:
                self._store(key, None if deleted else obj)

    def replace(self, pages: Iterable[tuple[list[T], str]]) -> str:
        """Take a complete list, page by page, and return its version. What it lacks was deleted unseen."""
        with self._changing:
            self._ahead.clear()
        listed: set[str] = set()
        version = ""
        for objects, version in pages:
            with self._changing:
                for obj in objects:
                    key = obj.key
                    listed.add(key)
                    old = self._objects.get(key)
                    changed = old is None or old.metadata.resource_version != obj.metadata.resource_version
                    if self._caught_up(key, version_number(version)) and changed:
                        self._store(key, obj)
        with self._changing:
            self._position = version_number(version)
            for key in self._objects.keys() - listed:
                if self._caught_up(key, self._position):
                    self._store(key, None)
            self.synced.set()
        return version

    def assume(self, obj: T) -> None:
        """Take the answer to our own write, so that the next pass does not repeat it."""
        version = version_number(obj.metadata.resource_version)
        with self._changing:
            if version > max(self._position, self._ahead.get(obj.key, 0)):
                self._ahead[obj.key] = version
                self._store(obj.key, obj)

    def _caught_up(self, key: str, version: int) -> bool:
        if self._ahead and self._ahead.get(key, 0) > version:
            return False
        self._ahead.pop(key, None)
        return True

    def _store(self, key: str, new: T | None) -> None:
        old = self._objects.get(key)
        if old is None and new is None:
            return
        with self._reading:
            for name, values_of in self.kind.indexes.items():
                index = self._indexes[name]
                for value in values_of(old) if old else ():
                    if keys := index.get(value):
                        keys.discard(key)
                        if not keys:
                            del index[value]
                for value in values_of(new) if new else ():
                    index.setdefault(value, set()).add(key)
            if new is None:
                del self._objects[key]
            else:
                self._objects[key] = new
        initial = not self.synced.is_set()
        for handler in self._handlers:
            self._notify(handler, old, new, initial)

    def _notify(self, handler: Handler[T], old: T | None, new: T | None, initial: bool) -> None:
        """A handler that fails on one object must still hear of the others, and so must the other handlers."""
        try:
            handler(old, new, initial)
        except Exception:
            obj = new or old
            report_unexpected("cache", obj and obj.ref)


class Caches:
    """One cache per kind."""

    def __init__(self, kinds: Iterable[Kind[Any]]) -> None:
        self._caches: dict[Kind[Any], Cache[Any]] = {kind: Cache(kind) for kind in kinds}

    def __getitem__(self, kind: Kind[T]) -> Cache[T]:
        return self._caches[kind]

    def __contains__(self, kind: Kind[Any]) -> bool:
        return kind in self._caches

    def __iter__(self) -> Iterator[Cache[Any]]:
        return iter(self._caches.values())

    def find(self, ref: Ref) -> Object | None:
        return next((cache.get(ref.key) for cache in self if cache.kind.name == ref.kind), None)

    @property
    def synced(self) -> bool:
        """False while any first list is under way, that of an informer that started late included."""
        return all(cache.synced.is_set() for cache in self)


def intent_changed(old: T | None, new: T | None) -> bool:
    return old is None or new is None or old.unreadable != new.unreadable or old.intent() != new.intent()
