"""Reading the journal's records from Events."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import msgspec

from pkg.journal.record import HISTORY_KEY, RECORD_VERSION, Record
from pkg.k8s.client import Client
from pkg.k8s.core import EVENT
from pkg.k8s.meta import Meta, Struct

_PAGE_SIZE = 250


class _Event(Struct, frozen=True):
    metadata: Meta


class _Page(Struct, frozen=True):
    metadata: dict[str, object]
    items: list[_Event] | None = None


@dataclass
class Records:
    readable: list[Record] = field(default_factory=list)
    unreadable: int = 0  # Events that have the label, and a record of another version or none


def read_records(client: Client, namespace: str, progress: Callable[[str], None]) -> Records:
    """Reads those of one namespace, or of all. Raises ApiError."""
    records = Records()
    for event in _events(client, namespace):
        try:
            record = msgspec.json.decode(event.metadata.annotations.get(HISTORY_KEY, ""), type=Record)
        except (msgspec.DecodeError, RecursionError):
            record = None
        if record and record.version == RECORD_VERSION:
            records.readable.append(record)
        else:
            records.unreadable += 1
        progress(f"Reading Events: {len(records.readable)}")
    return records


def _events(client: Client, namespace: str) -> Iterator[_Event]:
    query: dict[str, str | int] = {"labelSelector": HISTORY_KEY, "limit": _PAGE_SIZE}
    while True:
        page = msgspec.json.decode(client.request("GET", EVENT.path(namespace), query=query), type=_Page)
        yield from page.items or ()
        if not (token := page.metadata.get("continue")):
            return
        query["continue"] = str(token)
