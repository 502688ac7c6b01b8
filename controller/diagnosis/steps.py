"""A check, and how a list of them is shown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from controller.planning.text import printable, styled
from pkg.k8s.meta import Json

VERSION = 1
_MARKS = {"ok": ("✓", "green"), "warning": ("!", "yellow"), "broken": ("✗", "red")}


@dataclass(frozen=True)
class Step:
    state: str  # ok, warning or broken
    text: str
    remedy: str = ""
    depth: int = 0


def ok(text: str, depth: int = 0) -> Step:
    return Step("ok", text, "", depth)


def warning(text: str, remedy: str, depth: int = 0) -> Step:
    return Step("warning", text, remedy, depth)


def broken(text: str, remedy: str, depth: int = 0) -> Step:
    return Step("broken", text, remedy, depth)


def step_lines(steps: Sequence[Step]) -> Iterator[str]:
    for step in steps:
        yield f"{'  ' * step.depth}{styled(*_MARKS[step.state])} {printable(step.text)}"
        if step.remedy:
            yield f"{'  ' * step.depth}  → {printable(step.remedy)}."


def steps_document(steps: Sequence[Step]) -> Json:
    entries = [
        {"state": step.state, "text": step.text, "remedy": step.remedy or None, "depth": step.depth} for step in steps
    ]
    return {"version": VERSION, "ok": all(step.state != "broken" for step in steps), "steps": entries}
