"""A plan for a pull request."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby

from pkg.k8s.meta import Json
from pkg.tools.plan.text import MOST_ROWS, change_lines, summary_line, told_once, verdict_of, verdicts_by_environment
from pkg.tools.terminal import printable

_MOST_BYTES = 60_000  # GitHub takes 65,536 characters in a comment
_LONGEST_LINE = 600
_MOST_EDGES = 200  # Mermaid draws nothing beyond 500, and nobody can read that many


def _fenced(language: str, lines: Iterable[str]) -> Iterator[str]:
    """Yields a code block. Its fence is longer than any in the text, so a user's text stays text."""
    lines = [_cut(line) for line in lines]
    fence = "`" * max([3, *(len(run) + 1 for line in lines for run in re.findall("`+", line))])
    yield from (fence + language, *lines, fence, "")


def _cut(text: str) -> str:
    text = printable(text)
    return text if len(text) <= _LONGEST_LINE else text[:_LONGEST_LINE] + "…"


def _cell(text: str) -> str:
    """Wraps a table's cell in a code span, so that a user's text is no link, mention or tag."""
    text = _cut(text).replace("|", "\\|")
    fence = "`" * max([1, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence} {text} {fence}" if text else ""


def _size(lines: Iterable[str]) -> int:
    return sum(len(line.encode()) + 1 for line in lines)


def _fitting(lines: Sequence[str], budget: int) -> list[str]:
    """Returns as many of the first lines as fit in `budget` bytes."""
    sizes = accumulate(_size([_cut(line)]) for line in lines)
    return list(lines[: sum(size <= budget for size in sizes)])


def _left_out(count: int, noun: str) -> list[str]:
    return [f"{count} more {noun} are left out here. `-o json` has them all.", ""] if count else []


def _table(rows: Sequence[Json]) -> Iterator[str]:
    yield from ("### Requests", "", "| Request | Before | After | Verdict |", "|---|---|---|---|")
    budget = _MOST_BYTES // 3
    shown = 0
    for row in rows[:MOST_ROWS]:
        line = f"| {' | '.join(map(_cell, (row['request'], row['before'], row['after'], verdict_of(row))))} |"
        if (budget := budget - _size([line])) < 0:
            break
        shown += 1
        yield line
    yield from ("", *_left_out(len(rows) - shown, "rows"))


def _listing(title: str, lines: Sequence[str], budget: int, language: str = "text") -> list[str]:
    shown = _fitting(lines, budget)
    return (
        [f"### {title}", "", *_fenced(language, shown), *_left_out(len(lines) - len(shown), "lines")] if lines else []
    )


def _resources(changes: Sequence[Json], budget: int) -> Iterator[str]:
    """Lists the changes by stack. Stacks in which a change can drop traffic come first."""
    by_stack = [(stack, list(of_stack)) for stack, of_stack in groupby(changes, key=lambda change: change["stack"])]
    by_stack.sort(key=lambda entry: not any(change["risk"] for change in entry[1]))
    for shown, (stack, of_stack) in enumerate(by_stack):
        if budget <= 0:
            yield from _left_out(len(by_stack) - shown, "stacks")
            return
        # A stack's own name has nothing that Markdown reads as markup, but its environment's may.
        title = _cell(stack) if ": " in stack else stack
        lines = _listing(title, [text for change in of_stack for text, _ in change_lines(change)], budget, "diff")
        budget -= _size(lines)
        yield from lines


def _label(text: str) -> str:
    return '"' + re.sub(r"[^A-Za-z0-9 ./:-]", lambda match: f"#{ord(match[0])};", text) + '"'


def _edges(stacks: Iterable[Json]) -> Iterator[tuple[str, str, str]]:
    """Yields the diagram's edges as (start, label, end).

    A host gets a node for each listener: what follows the NUL in its name tells them apart, and is not shown.
    """
    for balancer in (balancer for stack in stacks for balancer in stack["loadBalancers"]):
        for listener in balancer["listeners"]:
            entrance = f"{balancer['name']} {listener['protocol']} {listener['port']}"
            for rule in (*listener["rules"], listener["default"] | {"hosts": [], "conditions": ""}):
                others = " and ".join(
                    part for part in rule["conditions"].split(" and ") if not part.startswith("host ")
                )
                for backend in rule["backends"]:
                    share = f" (weight {backend['weight']})" if len(rule["backends"]) > 1 else ""
                    for host in rule["hosts"] or ["any host"]:
                        yield entrance, "", f"{host}\0{entrance}"
                        yield f"{host}\0{entrance}", (others + share).strip(), backend["name"]


def _diagram(stacks: Iterable[Json]) -> Iterator[str]:
    edges = list(dict.fromkeys(_edges(stacks)))
    if not edges:
        return
    if len(edges) > _MOST_EDGES:
        yield from (f"The diagram is left out: it would have {len(edges)} edges.", "")
        return
    ids = {
        name: f"n{n}" for n, name in enumerate(dict.fromkeys(name for start, _, end in edges for name in (start, end)))
    }
    nodes = (f"  {node}[{_label(name.partition(chr(0))[0])}]" for name, node in ids.items())
    arrows = (f"  {ids[start]} -->{f'|{_label(text)}|' if text else ''} {ids[end]}" for start, text, end in edges)
    yield from _fenced("mermaid", ["flowchart LR", *nodes, *arrows])


def _environments(verdicts: Sequence[tuple[str, str]]) -> Iterator[str]:
    rows = _fitting(
        [f"| {_cell(name[-100:])} | {verdict} |" for name, verdict in verdicts[:MOST_ROWS]], _MOST_BYTES // 20
    )
    yield from ("| Environment | Verdict |", "|---|---|", *rows, "", *_left_out(len(verdicts) - len(rows), "rows"))


def _with_environments_named(document: Json) -> Json:
    def named(entries: Sequence[Json], key: str) -> list[Json]:
        return [entry | {key: ": ".join(filter(None, (entry["environment"], entry[key])))} for entry in entries]

    keys = {"requests": "request", "changes": "stack", "stacks": "name", "problems": "file"}
    return document | {name: named(document[name], key) for name, key in keys.items()}


def markdown_lines(document: Json) -> Iterator[str]:
    lines = ["## Load balancer plan", "", f"**{summary_line(document)}**", ""]
    if verdicts := verdicts_by_environment(document):
        lines += _environments(verdicts)
        document = _with_environments_named(document)
    lines += _table(document["requests"]) if document["requests"] else ()
    problems = [f"{severity}: {line}" for severity, line in told_once(document["problems"])]
    lines += _listing("Problems", problems, _MOST_BYTES // 6)
    lines += _resources(document["changes"], _MOST_BYTES // 3)
    assumed = _listing("Assumed", document["assumptions"], _MOST_BYTES // 12)
    changed = {change["stack"] for change in document["changes"]}
    diagram = list(_diagram(stack for stack in document["stacks"] if stack["name"] in changed))
    yield from lines
    yield from diagram if _size([*lines, *diagram, *assumed]) <= _MOST_BYTES else ()
    yield from assumed
