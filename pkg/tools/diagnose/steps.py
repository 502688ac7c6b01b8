"""A check, and how a list of them is shown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pkg.aws.errors import AwsError
from pkg.k8s.api import ApiError
from pkg.k8s.meta import Json
from pkg.model.problems import Undetermined
from pkg.tools.terminal import printable, styled

VERSION = 1
_MARKS = {"ok": ("✓", "green"), "warning": ("!", "yellow"), "unchecked": ("?", "yellow"), "broken": ("✗", "red")}
READ_ONLY_POLICY = "Give this command AWS credentials with the policy config/iam/read-only.json"


@dataclass(frozen=True)
class Step:
    state: str  # ok, warning or broken
    text: str
    remedy: str = ""
    depth: int = 0
    checked: bool = True  # false for a warning that something could not be looked at
    fails: bool = False  # true if that was essential, so that the command cannot succeed


def ok(text: str, depth: int = 0) -> Step:
    return Step("ok", text, "", depth)


def warning(text: str, remedy: str, depth: int = 0) -> Step:
    return Step("warning", text, remedy, depth)


def broken(text: str, remedy: str, depth: int = 0) -> Step:
    return Step("broken", text, remedy, depth)


def unchecked(what: str, why: object, remedy: str, depth: int = 0, *, fails: bool = False) -> Step:
    return Step("warning", f"Could not check {what}: {why}", remedy, depth, checked=False, fails=fails)


def unless_refused(what: str, steps: Iterator[Step], depth: int = 0, *, essential: bool = True) -> Iterator[Step]:
    """Yields the steps. If a read fails, one "could not check" takes the place of those that are left."""
    try:
        yield from steps
    except ApiError as error:
        yield unchecked(what, error, "Run this as a user who may read that", depth, fails=essential)
    except (AwsError, Undetermined) as error:
        yield unchecked(what, error, READ_ONLY_POLICY, depth, fails=essential)


def succeeded(steps: Sequence[Step]) -> bool:
    return not any(step.state == "broken" or step.fails for step in steps)


def step_lines(steps: Sequence[Step]) -> Iterator[str]:
    for step in steps:
        mark = _MARKS[step.state if step.checked else "unchecked"]
        yield f"{'  ' * step.depth}{styled(*mark)} {printable(step.text)}"
        if step.remedy:
            yield f"{'  ' * step.depth}  → {printable(step.remedy)}."


def conclusion_lines(steps: Sequence[Step]) -> list[str]:
    """Ends `lbc explain`: names the first broken link of the chain, or says that none is broken."""
    for position, step in enumerate(steps):
        if step.state == "broken":
            is_surely_first = all(earlier.checked for earlier in steps[:position])
            heading = "First broken link" if is_surely_first else "First broken link of those that could be checked"
            return [styled(f"{heading}: {step.text}.", "red"), printable(f"{step.remedy}.")]
    if count := sum(not step.checked for step in steps):
        return [styled(f"Could not check {count} of the links. No other is broken.", "yellow")]
    return ["Nothing is broken. DNS, and the way from clients to the load balancer, are not looked at."]


def steps_document(steps: Sequence[Step]) -> Json:
    entries = [
        {
            "state": step.state,
            "text": step.text,
            "remedy": step.remedy or None,
            "depth": step.depth,
            "checked": step.checked,
        }
        for step in steps
    ]
    return {
        "version": VERSION,
        "ok": succeeded(steps),
        "complete": all(step.checked for step in steps),
        "steps": entries,
    }
