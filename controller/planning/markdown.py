"""A plan for a pull request."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from controller.planning.text import change_lines, printable, problem_line, summary_line
from pkg.k8s.meta import Json

_MOST_EDGES = 200  # Mermaid draws nothing beyond 500, and nobody can read that many


def _fenced(language: str, lines: Iterable[str]) -> Iterator[str]:
    """In a fence that is longer than any in the text, a user's text stays text."""
    lines = [printable(line) for line in lines]
    fence = "`" * max([3, *(len(run) + 1 for line in lines for run in re.findall("`+", line))])
    yield from (fence + language, *lines, fence, "")


def _label(text: str) -> str:
    return '"' + re.sub(r"[^A-Za-z0-9 ./:-]", lambda found: f"#{ord(found[0])};", text) + '"'


def _edges(stacks: Iterable[Json]) -> Iterator[tuple[str, str, str]]:
    for balancer in (balancer for stack in stacks for balancer in stack["loadBalancers"]):
        for listener in balancer["listeners"]:
            entrance = f"{balancer['name']} {listener['protocol']} {listener['port']}"
            for rule in (*listener["rules"], listener["default"] | {"hosts": [], "conditions": ""}):
                others = " and ".join(
                    part for part in rule["conditions"].split(" and ") if not part.startswith("host ")
                )
                for backend in rule["backends"]:
                    share = f" (weight {backend['weight']})" * (len(rule["backends"]) > 1)
                    for host in rule["hosts"] or ["any host"]:
                        yield entrance, "", f"{host}\0{entrance}"
                        yield f"{host}\0{entrance}", (others + share).strip(), backend["name"]


def _diagram(stacks: Iterable[Json]) -> Iterator[str]:
    edges = list(dict.fromkeys(_edges(stacks)))
    if not 0 < len(edges) <= _MOST_EDGES:
        yield from [f"The diagram is left out: it would have {len(edges)} edges.", ""] * bool(edges)
        return
    ids = {
        name: f"n{n}" for n, name in enumerate(dict.fromkeys(name for start, _, end in edges for name in (start, end)))
    }
    nodes = (f"  {node}[{_label(name.partition(chr(0))[0])}]" for name, node in ids.items())
    arrows = (f"  {ids[start]} -->{f'|{_label(text)}|' if text else ''} {ids[end]}" for start, text, end in edges)
    yield from _fenced("mermaid", ["flowchart LR", *nodes, *arrows])


def markdown_lines(document: Json) -> Iterator[str]:
    yield from ("## Load balancer plan", "", f"**{summary_line(document)}**", "")
    if document["problems"]:
        yield from ("### Problems", "")
        yield from _fenced("text", (f"{found['severity']}: {problem_line(found)}" for found in document["problems"]))
    for stack, changes in groupby(document["changes"], key=lambda change: change["stack"]):
        yield from (f"### {stack}", "")  # the API server allows only letters, digits, dots and hyphens in it
        yield from _fenced("diff", (text for change in changes for text, _ in change_lines(change)))
    changed = {change["stack"] for change in document["changes"]}
    yield from _diagram(stack for stack in document["stacks"] if stack["name"] in changed)
    if document["assumptions"]:
        yield from ("### Assumed", "")
        yield from _fenced("text", document["assumptions"])
