"""The answer of `lbc history`, as a document and as text."""

import itertools
import json
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from pkg.journal.record import Cause, Why
from pkg.k8s.meta import Json, seconds_of, timestamp
from pkg.tools.history.events import Records
from pkg.tools.history.scope import Scope
from pkg.tools.terminal import printable, styled

VERSION = 1
RETENTION = (
    "Events last as long as the API server's --event-ttl: one hour by default. The controller's log has the rest."
)


def history_document(subject: str, since: float, records: Records, scope: Scope, gaps: Sequence[str]) -> Json:
    changes = []
    lost = 0
    for record in records.readable:
        recent = [entry for entry in record.entries if seconds_of(entry.time) >= since]
        lost += record.lost if recent else 0
        cause = record.cause
        changes += [
            {"time": entry.time, "stack": record.stack, "change": entry.change}
            | {"fields": msgspec.to_builtins(entry.fields), "cause": cause.why, "object": cause.object}
            | {"manager": cause.manager or None, "byManager": cause.by_manager}
            for entry in recent
            if scope.covers(record, entry)
        ]
    notes = list(gaps)
    if lost:
        notes.append(
            f"The API server took no Events for a while, so {lost} change(s) are only in the controller's log."
        )
    if records.unreadable:
        notes.append(f"{records.unreadable} Event(s) have a record that this release cannot read.")
    return {
        "version": VERSION,
        "subject": subject,
        "since": timestamp(since),
        "changes": sorted(changes, key=lambda change: seconds_of(change["time"])),
        "complete": not notes,
        "notes": [*notes, RETENTION],
    }


def history_lines(document: Json) -> Iterator[str]:
    for cause, changes in itertools.groupby(document["changes"], _cause):
        yield styled(str(cause)[0].upper() + str(cause)[1:], "yellow" if cause.why == Why.DRIFT else None, bold=True)
        for change in changes:
            yield f"  {styled(change['time'].partition('.')[0] + 'Z', dim=True)}  {printable(change['change'])}"
            for field in change["fields"]:
                yield printable(f"      {field['name']}: {_value(field['old'])} → {_value(field['new'])}")
    if not document["changes"]:
        yield printable(f"No Event records a change to {document['subject']} since {document['since']}.")
    yield ""
    yield from map(printable, document["notes"])


def _cause(change: Json) -> Cause:
    return Cause(change["cause"], change["object"], change["manager"] or "", change["byManager"])


def _value(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(part, str) for part in value):
        value = ", ".join(value)
    if value is None or value == "":
        return "(none)"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
