"""Reading the caches so that a change to what was read wakes the reader.

A view records each key or index before it looks, misses included. There is thus no table of which kind wakes which,
and no moment at which an event can be missed.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

from pkg.k8s.meta import Kind, T
from pkg.runtime.cache import Caches, intent_changed

Read = tuple[Kind[Any], str, str]  # kind, index ("" for the key itself, "*" for everything), value
Fetch = Callable[[Kind[Any], str], Any]


class View:
    def __init__(self, caches: Caches, fetch: Fetch, record: Callable[[Read], None] = lambda read: None) -> None:
        """`fetch` reads the kinds that have no cache, by name."""
        self._caches, self._fetch, self._record = caches, fetch, record

    def get(self, kind: Kind[T], key: str) -> T | None:
        self._record((kind, "", key))
        found: T | None = self._caches[kind].get(key) if kind in self._caches else self._fetch(kind, key)
        return found

    def find(self, kind: Kind[T], index: str, value: str) -> list[T]:
        self._record((kind, index, value))
        return self._caches[kind].find(index, value)

    def all(self, kind: Kind[T]) -> list[T]:
        self._record((kind, "*", ""))
        return sorted(self._caches[kind].all(), key=lambda obj: obj.key)


class Dependencies:
    """Who read what, for the keys of one queue."""

    def __init__(self, caches: Caches, fetch: Fetch, wake: Callable[[str, bool], None]) -> None:
        self._caches, self._fetch, self._wake = caches, fetch, wake
        self._lock = threading.Lock()
        self._readers: dict[Read, set[str]] = {}
        self._reads: dict[str, set[Read]] = {}

    @contextlib.contextmanager
    def view(self, owner: str) -> Iterator[View]:
        """For one pass. A pass that ends early keeps the dependencies of the one before."""
        made: set[Read] = set()

        def record(read: Read) -> None:
            if read not in made:
                made.add(read)
                with self._lock:
                    self._readers.setdefault(read, set()).add(owner)
                    self._reads.setdefault(owner, set()).add(read)

        yield View(self._caches, self._fetch, record)
        self._keep_only(owner, made)

    def forget(self, owner: str) -> None:
        self._keep_only(owner, set())

    def _keep_only(self, owner: str, kept: set[Read]) -> None:
        with self._lock:
            for read in self._reads.pop(owner, set()) - kept:
                self._readers[read].discard(owner)
                if not self._readers[read]:
                    del self._readers[read]
            if kept:
                self._reads[owner] = kept

    def is_read(self, kind: Kind[Any], key: str) -> bool:
        return (kind, "", key) in self._readers

    def changed(self, kind: Kind[T], old: T | None, new: T | None, initial: bool) -> None:
        reads: set[Read] = {(kind, "*", "")}
        for obj in (old, new):
            if obj is not None:
                reads.add((kind, "", obj.key))
                reads.update((kind, name, value) for name, values in kind.indexes.items() for value in values(obj))
        with self._lock:
            owners = {owner for read in reads for owner in self._readers.get(read, ())}
        if owners and intent_changed(old, new):
            for owner in owners:
                self._wake(owner, initial)
