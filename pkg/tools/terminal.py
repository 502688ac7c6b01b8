"""Text for a terminal: escaping, colour and trees. The commands strip the colour when the output is no terminal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

# ANSI's Select Graphic Rendition codes.
_COLOURS = {"red": 31, "green": 32, "yellow": 33, "magenta": 35, "cyan": 36}
_RESET = 0
_BOLD = 1
_DIM = 2


def printable(text: object) -> str:
    """Escapes control characters, so that a user's text cannot steer the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))


def styled(text: object, colour: str | None = None, *, bold: bool = False, dim: bool = False) -> str:
    """Escapes the text, and wraps it in the codes for this style."""
    codes = [_COLOURS[colour]] if colour else []
    if bold:
        codes.append(_BOLD)
    if dim:
        codes.append(_DIM)
    return "".join(map(_sequence, codes)) + printable(text) + _sequence(_RESET)


def table_lines(rows: Sequence[Sequence[str]]) -> list[str]:
    """Escapes the cells, and pads them into columns. Nothing is cut or wrapped, so that each row can be searched."""
    escaped = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*escaped, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in escaped]


def first_few(texts: Sequence[str], most: int = 3, separator: str = ", ") -> str:
    more = [f"and {len(texts) - most} more"] if len(texts) > most else []
    return separator.join([*texts[:most], *more])


def _sequence(code: int) -> str:
    return f"\033[{code}m"


@dataclass
class Node:
    """A tree of labels, drawn with box characters."""

    label: str
    children: Sequence["Node"] = field(default_factory=list)

    def lines(self, own_prefix: str = "", children_prefix: str = "") -> Iterator[str]:
        yield own_prefix + self.label
        for child in self.children:
            if child is self.children[-1]:
                yield from child.lines(children_prefix + "└─ ", children_prefix + "   ")
            else:
                yield from child.lines(children_prefix + "├─ ", children_prefix + "│  ")
