"""Writes entries: each to the log at once, and those with one cause together to an Event."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from pkg.journal.edits import Author, Edit, read_author
from pkg.journal.record import HISTORY_KEY, RECORD_VERSION, Cause, Entry, Record, Why
from pkg.k8s.core import SECRET
from pkg.k8s.meta import Kind, Object, Ref, seconds_of
from pkg.runtime.cache import Caches
from pkg.runtime.clock import Clock
from pkg.runtime.events import Events
from pkg.runtime.log import Log
from pkg.runtime.view import Fetch

log = Log("deploy")
_MOST_BYTES = 48_000  # then an Event is sent; the API server takes 256 KiB of annotations
_LONGEST_WAIT = 10.0  # of an entry for those that follow it
_MOST_WRITERS = 2000
_MOST_NAMED = 3  # changes in an Event's message


class Journal:
    """What all passes of one leadership share."""

    def __init__(self, caches: Caches, fetch: Fetch, events: Events, clock: Clock, *, enabled: bool) -> None:
        self.caches = caches
        self.clock = clock
        self.enabled = enabled
        self._fetch = fetch
        self._events = events
        self._kinds: dict[str, Kind[Any]] = {SECRET.name: SECRET} | {cache.kind.name: cache.kind for cache in caches}
        self._lock = threading.Lock()  # for the two fields below
        self._last_writers: dict[str, str] = {}  # by UID, the least recently asked for first
        self._lost = 0

    def cause_of(self, edit: Edit) -> Cause:
        if edit.author is None:
            edit.author = self._or_last_writer(edit.obj, read_author(edit, self._kinds[edit.obj.KIND], self._fetch))
        return Cause(edit.why, str(edit.obj.ref), *edit.author)

    def _or_last_writer(self, obj: Object, author: Author) -> Author:
        """Remembers who writes each object, since one that has no finalizer cannot be read once it is deleted."""
        with self._lock:
            last = self._last_writers.pop(obj.metadata.uid, "")
            self._last_writers[obj.metadata.uid] = author.manager or last
            if len(self._last_writers) > _MOST_WRITERS:
                del self._last_writers[next(iter(self._last_writers))]
        return author if author.manager else Author(last)

    def send(self, subject: Object, record: Record) -> None:
        severity, reason = ("Warning", "DriftRepaired") if record.cause.why == Why.DRIFT else ("Normal", "Changed")
        with self._lock:
            text = msgspec.json.encode(msgspec.structs.replace(record, lost=self._lost)).decode()
            metadata = {"labels": {HISTORY_KEY: str(RECORD_VERSION)}, "annotations": {HISTORY_KEY: text}}
            at = seconds_of(record.entries[-1].time)
            is_queued = self._events.insist(subject, severity, reason, _message(record), metadata, at)
            self._lost = 0 if is_queued else self._lost + len(record.entries)


def _message(record: Record) -> str:
    changes = list(dict.fromkeys(entry.change for entry in record.entries))
    more = f", and {len(changes) - _MOST_NAMED} more" if len(changes) > _MOST_NAMED else ""
    cause = str(record.cause)
    return f"{cause[0].upper()}{cause[1:]}. Had to {', '.join(changes[:_MOST_NAMED])}{more}. See `lbc history`."


@dataclass
class _Unsent:
    subject: Object
    since: float
    entries: list[Entry] = field(default_factory=list)
    size: int = 0


class Page:
    """The entries of one pass."""

    def __init__(self, journal: Journal, stack: str, addresses: Callable[[], Iterable[str]] = tuple) -> None:
        self._journal = journal
        self._stack = stack
        self._addresses = addresses
        self._unsent: dict[tuple[Cause, Ref], _Unsent] = {}

    def log(self, cause: Cause, entry: Entry, **more: str) -> None:
        log.info(
            entry.change,
            stack=self._stack,
            cause=cause.why,
            object=cause.object,
            manager=cause.manager,
            byManager=cause.by_manager,
            fields=msgspec.to_builtins(entry.fields),
            **more,
        )

    def add(self, subject: Object, cause: Cause, entry: Entry) -> None:
        """The Event will be about `subject`, and in its namespace."""
        now = self._journal.clock.monotonic()
        unsent = self._unsent.setdefault((cause, subject.ref), _Unsent(subject, now))
        unsent.entries.append(entry)
        unsent.size += len(msgspec.json.encode(entry))
        if unsent.size >= _MOST_BYTES or now >= next(iter(self._unsent.values())).since + _LONGEST_WAIT:
            self.send()

    def send(self) -> None:
        addresses = tuple(sorted(set(self._addresses()))) if self._unsent else ()
        for (cause, _), unsent in self._unsent.items():
            record = Record(RECORD_VERSION, self._stack, cause, tuple(unsent.entries), addresses)
            self._journal.send(unsent.subject, record)
        self._unsent = {}
