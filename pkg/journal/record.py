"""What an Event of the journal stores. docs/reference/state.md describes the format."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from pkg.model.state import Stored

RECORD_VERSION = 1
HISTORY_KEY = "lbc/history"  # of the label that marks such an Event, and of the annotation that has its record


class Why(StrEnum):
    CREATION = "creation"  # of the object; so are the next two
    EDIT = "edit"
    DELETION = "deletion"
    DRIFT = "drift"  # something else had changed AWS
    LOOKUP = "lookup"  # what is looked up has changed, such as the certificates in ACM
    UNKNOWN = "unknown"  # it was due when the leader began


class Cause(Stored, frozen=True):
    why: str
    object: str  # the one that was edited; or else one that asks for what has changed
    manager: str = ""  # the field manager that last wrote it
    by_manager: bool = False  # the edit is known to be that manager's

    def __str__(self) -> str:
        texts: dict[str, str] = {
            Why.DRIFT: f"drift: something else had changed what {self.object} asks for",
            Why.LOOKUP: f"no edit: what is looked up for {self.object} has changed",
            Why.UNKNOWN: f"found at a start: drift, or a change for {self.object} while no controller ran",
        }
        text = texts.get(self.why, f"{self.why} of {self.object}")
        if self.by_manager:
            return f"{text}, by {self.manager}"
        if self.manager and self.why not in texts:
            return f"{text}, by an unknown client (the object's last known writer is {self.manager})"
        return text  # where no edit is the cause, naming the object's last writer would read as blame


class Field(Stored, frozen=True):
    name: str
    old: Any
    new: Any


class Entry(Stored, frozen=True):
    """One change."""

    time: str
    change: str
    fields: tuple[Field, ...] = ()
    owners: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()  # of a rule
    shared: bool = False  # it can affect every host and member of the stack


class Record(Stored, frozen=True):
    """Changes to one stack that have one cause."""

    version: int
    stack: str
    cause: Cause
    entries: tuple[Entry, ...]
    addresses: tuple[str, ...] = ()  # the ARNs and DNS names that the stack had before and after
    lost: int = 0  # changes to any stack, since the record before this one, that only the log has


def precise_timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
