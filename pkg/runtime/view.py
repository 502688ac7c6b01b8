"""Reading the caches so that a change to what was read wakes the reader.

A view records each key or index before it looks, misses included. There is thus no table of which kind wakes which,
and no moment at which an event can be missed.

A view raises Undetermined for an unreadable object, so no caller can take one for absent, or act on half of it. A
caller that deals with such objects itself passes `partial=True`.
"""

import contextlib
import copy
import threading
from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from pkg.k8s.meta import Kind, Object, Ref, T
from pkg.k8s.names import ObjectName
from pkg.model.problems import Undetermined
from pkg.runtime.cache import Caches, intent_changed
from pkg.runtime.right_of_way import RIGHT_OF_WAY

Read = tuple[Kind[Any], str, str]  # kind, index ("" for the key itself, "*" for everything), value
Fetch = Callable[[Kind[Any], ObjectName], Any]
OnEdit = Callable[[str, Object | None, Object | None], None]  # is given the reader, and the old and new object
_STATUS = "/status"  # in the place of an index


def why_unreadable(obj: Object) -> Undetermined:
    return Undetermined(
        f"{obj.ref} cannot be read ({obj.metadata.unreadable}), so what depends on it stays as it is deployed",
        "Correct that field, or install the CRD of a version that this controller supports",
    )


def require_readable(*objects: Object) -> None:
    for obj in objects:
        if obj.unreadable:
            raise why_unreadable(obj)


class View:
    def __init__(self, caches: Caches, fetch: Fetch, record: Callable[[Read], None] = lambda read: None) -> None:
        """`fetch` reads the kinds that have no cache, by name."""
        self._caches = caches
        self._fetch = fetch
        self._record = record
        self._seen: dict[Ref, Object] | None = None

    def collecting(self, seen: dict[Ref, Object]) -> "View":
        """The same view, which also puts each object that is read into `seen`."""
        view = copy.copy(self)
        view._seen = seen
        return view

    def latest(self, ref: Ref) -> Object | None:
        """An object of any kind that has a cache. This read wakes nobody."""
        return self._caches.find(ref)

    def can_read(self, kind: Kind[Any]) -> bool:
        """False for a kind that is not watched, has no CRD or is forbidden, and so only seems to have no objects."""
        return kind in self._caches and self._caches[kind].readable and self._caches[kind].synced.is_set()

    def _checked(self, objects: list[T], partial: bool) -> list[T]:
        if self._seen is not None:
            self._seen.update((obj.ref, obj) for obj in objects)
        if not partial:
            require_readable(*objects)
        return objects

    def get(self, kind: Kind[T], key: str, *, partial: bool = False) -> T | None:
        obj = self._get(kind, key)
        return obj and self._checked([obj], partial)[0]

    def get_with_status(self, kind: Kind[T], key: str) -> T | None:
        """A change of the object's status wakes this reader too."""
        self._record((kind, _STATUS, key))
        return self.get(kind, key)

    def find(self, kind: Kind[T], index: str, value: str, *, partial: bool = False) -> list[T]:
        return self._checked(self._find(kind, index, value), partial)

    def all(self, kind: Kind[T], *, partial: bool = False) -> list[T]:
        self._record((kind, "*", ""))
        return self._checked(sorted(self._caches[kind].all(), key=lambda obj: obj.key), partial)

    def fetch(self, kind: Kind[T], name: ObjectName) -> T | None:
        """Read an object of a kind that has no cache."""
        self._record((kind, "", str(name)))
        obj: T | None = self._fetch(kind, name)
        return obj and self._checked([obj], partial=False)[0]

    def _get(self, kind: Kind[T], key: str) -> T | None:
        self._record((kind, "", key))
        return self._caches[kind].get(key)

    def _find(self, kind: Kind[T], index: str, value: str) -> list[T]:
        self._record((kind, index, value))
        return self._caches[kind].find(index, value)


def _is_edit(old: T | None, new: T | None) -> bool:
    if old and new:
        old = replace(old, metadata=replace(old.metadata, finalizers=new.metadata.finalizers))
    return intent_changed(old, new)


class Dependencies:
    """Who read what, for the keys of one queue."""

    def __init__(
        self, caches: Caches, fetch: Fetch, wake: Callable[[str, bool], None], on_edit: OnEdit | None = None
    ) -> None:
        """`on_edit` is told, before a reader is woken, that more than an object's status and finalizers has changed."""
        self._on_edit = on_edit
        self._caches = caches
        self._fetch = fetch
        self._wake = wake
        self._lock = threading.Lock()
        self._readers: dict[Read, set[str]] = {}
        self._reads: dict[str, set[Read]] = {}

    @contextlib.contextmanager
    def view(self, reader: str) -> Iterator[View]:
        """For one pass. A pass that ends early keeps the dependencies of the one before."""
        made: set[Read] = set()

        def record(read: Read) -> None:
            RIGHT_OF_WAY.give()  # a build makes no call to AWS for a long while
            if read not in made:
                made.add(read)
                with self._lock:
                    self._readers.setdefault(read, set()).add(reader)
                    self._reads.setdefault(reader, set()).add(read)

        yield View(self._caches, self._fetch, record)
        self._keep_only(reader, made)

    def forget(self, reader: str) -> None:
        self._keep_only(reader, set())

    def _keep_only(self, reader: str, kept: set[Read]) -> None:
        with self._lock:
            for read in self._reads.pop(reader, set()) - kept:
                self._readers[read].discard(reader)
                if not self._readers[read]:
                    del self._readers[read]
            if kept:
                self._reads[reader] = kept

    def is_read(self, kind: Kind[Any], key: str) -> bool:
        return (kind, "", key) in self._readers

    def changed(self, kind: Kind[T], old: T | None, new: T | None, initial: bool) -> None:
        reads: set[Read] = {(kind, "*", "")}
        for obj in (old, new):
            if obj is not None:
                reads.add((kind, "", obj.key))
                reads.update((kind, name, value) for name, values in kind.indexes.items() for value in values(obj))
        with self._lock:
            readers = {reader for read in reads for reader in self._readers.get(read, ())}
            of_status = set(self._readers.get((kind, _STATUS, new.key), ())) if new else set()
        if not (readers and intent_changed(old, new)):
            readers = of_status if getattr(old, "status", None) != getattr(new, "status", None) else set()
        elif self._on_edit and not initial and _is_edit(old, new):
            for reader in readers:
                self._on_edit(reader, old, new)
        for reader in readers:
            self._wake(reader, initial)
