"""The values of annotations and of the ConfigMap, read as ingress-nginx reads them."""

import re
from collections.abc import Iterator, Mapping

from pkg.k8s.meta import Ref
from pkg.model.routing import canonical_cidr
from pkg.tools.nginx.notes import Effect, Note

MOST_RANGES = 300
_TRUE, _FALSE = ("1", "t", "T", "true", "True", "TRUE"), ("0", "f", "F", "false", "False", "FALSE")


def items_of(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))


def cidrs_of(text: str) -> tuple[str, ...]:
    """Reads a list of addresses and ranges. Raises ValueError."""
    cidrs = tuple(dict.fromkeys(map(canonical_cidr, items_of(text))))
    if len(cidrs) > MOST_RANGES:
        raise ValueError(f"it has more than {MOST_RANGES} ranges, and a rule takes two to four")
    return cidrs


class Values:
    """One object's settings. It remembers which were read, so that the rest can be reported."""

    def __init__(self, ref: Ref, values: Mapping[str, str], field_prefix: str) -> None:
        self.ref = ref
        self.notes: list[Note] = []
        self._values = values
        self._field_prefix = field_prefix
        self._read: set[str] = set()

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def note(self, effect: Effect, name: str, text: str, remedy: str = "") -> Note:
        self._read.add(name)
        self.notes.append(Note(effect, self.ref, self._field_prefix + name, text, remedy))
        return self.notes[-1]

    def unread(self) -> Iterator[str]:
        return iter(sorted(self._values.keys() - self._read))

    def note_empty(self) -> None:
        noted = {note.field for note in self.notes}
        for name in sorted(self._values):
            if not self.peek(name) and self._field_prefix + name not in noted:
                self.note(Effect.IGNORED, name, "it is empty")

    def text(self, name: str, default: str = "") -> str:
        self._read.add(name)
        return self.peek(name) or default

    def peek(self, name: str) -> str:
        """Returns a value that is still to be reported."""
        return self._values.get(name, "").strip()

    def flag(self, name: str, default: bool = False) -> bool:
        text = self.text(name)
        if text and text not in (*_TRUE, *_FALSE):
            self.note(Effect.IGNORED, name, f"{text[:40]!r} is neither true nor false")
        return text in _TRUE or (default and text not in _FALSE)

    def number(self, name: str, default: int = 0) -> int:
        text = self.text(name)
        if re.fullmatch(r"[0-9]{1,10}", text):
            return int(text)
        if text:
            self.note(Effect.IGNORED, name, f"{text[:40]!r} is not a whole number")
        return default
