"""Renders a plan document as text for a terminal."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from pkg.k8s.meta import Json
from pkg.tools.terminal import Node, printable, styled

MARKS = {"create": "+", "update": "~", "replace": "±", "delete": "-"}
MOST_ROWS = 40  # of the table of requests
_WIDEST_COLUMN = 60
_COLOURS = {
    "create": "green",
    "update": "yellow",
    "replace": "magenta",
    "delete": "red",
    "error": "red",
    "warning": "yellow",
}


def _named(noun: str, name: object, detail: str = "") -> str:
    return f"{noun} {styled(name, bold=True)}" + (f"  {styled(detail, dim=True)}" if detail else "")


def _listener(listener: Json) -> Node:
    children = [Node(styled(f"certificate {arn}", dim=True)) for arn in listener["certificates"]]
    for number, rule in enumerate(listener["rules"], 1):
        rewrites = "".join(f"{found}, then " for found in rule["transforms"])
        children.append(
            Node(f"{number}. {printable(rule['conditions'])} → {styled(rewrites + rule['action'], 'cyan')}")
        )
    children.append(
        Node(f"{'otherwise' if listener['rules'] else 'all'} → {styled(listener['default']['action'], 'cyan')}")
    )
    return Node(_named("listener", f"{listener['protocol']} {listener['port']}"), children)


def _endpoint_service(service: Json) -> Node:
    detail = "each connection must be accepted" if service["acceptanceRequired"] else "connections need no acceptance"
    principals = [Node(printable(f"for {principal}")) for principal in service["principals"]]
    return Node(_named("endpoint service", service["privateDnsName"] or "by PrivateLink", detail), principals)


def _tree(stack: Json) -> Node:
    children = []
    for found in stack["loadBalancers"]:
        detail = f"{found['scheme']}, {found['ipAddressType']}, {len(found['subnets'])} subnets"
        noun = "ALB" if found["type"] == "application" else "NLB"
        parts = [*map(_listener, found["listeners"]), *map(_endpoint_service, found["endpointServices"])]
        children.append(Node(_named(noun, found["name"], detail), parts))
    for found in stack["targetGroups"]:
        detail = f"{found['backend']}, {found['targetType']} targets, checked by {found['healthCheck']}"
        targets = Node(printable(", ".join(found["targets"]) or "no targets"))
        children.append(Node(_named("target group", found["name"], detail), [targets]))
    for found in stack["securityGroups"]:
        children.append(
            Node(_named("security group", found["name"]), [Node(printable(rule)) for rule in found["rules"]])
        )
    for found in stack["certificates"]:
        issuer = found["authority"] or ""
        children.append(
            Node(_named("certificate", found["name"], issuer), [Node(printable(", ".join(found["names"])))])
        )
    for found in stack["accelerators"]:
        listeners = [_accelerator_listener(one) for one in found["listeners"]]
        children.append(Node(_named("accelerator", found["name"], found["ipAddressType"]), listeners))
    return Node(styled(stack["name"], bold=True), children)


def _accelerator_listener(listener: Json) -> Node:
    groups = [
        Node(f"{printable(group['region'])} → {styled(', '.join(group['endpoints']) or 'no endpoints', 'cyan')}")
        for group in listener["endpointGroups"]
    ]
    return Node(_named("listener", f"{listener['protocol']} {', '.join(listener['ports'])}"), groups)


def field_line(found: Json) -> str:
    def shown(value: Any) -> str:
        return "(none)" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    old, new = found["old"], found["new"]
    if isinstance(old or [], list) and isinstance(new or [], list):
        gone = [f"- {shown(item)}" for item in old or () if item not in (new or ())]
        if parts := gone + [f"+ {shown(item)}" for item in new or () if item not in (old or ())]:
            return f"{found['name']}: {', '.join(parts)}"
    return f"{found['name']}: {shown(old)} → {shown(new)}"


def change_lines(change: Json) -> Iterator[tuple[str, str | None]]:
    """Each with its colour."""
    action = change["action"]
    yield f"{MARKS[action]} {action} {change['resource']} {change['name']}", _COLOURS[action]
    for found in change["fields"]:
        line = field_line(found)
        yield (
            "    "
            + (
                line.replace("(none) → ", "", 1)
                if action == "create"
                else line.removesuffix(" → (none)")
                if action == "delete"
                else line
            ),
            None,
        )
    if change["risk"]:
        yield f"    ! can drop traffic: {change['risk']}", "red"


def problem_line(problem: Json) -> str:
    place = ":".join(str(part) for part in (problem["file"], problem["line"]) if part)
    return ": ".join(
        filter(None, (place, problem["object"], problem["field"], f"{problem['problem']}. {problem['remedy']}."))
    )


def problem_lines(problems: Sequence[Json]) -> Iterator[str]:
    for problem in problems:
        severity = problem["severity"]
        yield f"{styled(severity, _COLOURS[severity], bold=True)}: {printable(problem_line(problem))}"


def summary_line(document: Json) -> str:
    summary, errors = document["summary"], sum(found["severity"] == "error" for found in document["problems"])
    counts = ", ".join(f"{summary[action]} to {action}" for action in MARKS if summary[action])
    sentences = [f"Plan: {counts}."] if counts else []
    if summary["destructive"]:
        sentences.append(f"{summary['destructive']} can drop traffic.")
    if summary["exposure"]:
        sentences.append(f"{summary['exposure']} can expose a backend.")
    if errors:
        sentences.append(f"{errors} error{'s' * (errors > 1)}: what is broken is left out.")
    return " ".join(sentences) or ("Only the pods change." if document["requests"] else "No changes.")


def verdict_of(row: Json) -> str:
    return "; ".join(f"{name}: {row[name]}" for name in ("destructive", "exposure") if row[name])


def request_lines(rows: Sequence[Json], most: int | None = MOST_ROWS) -> Iterator[str]:
    shown = rows[:most]
    cells = [[printable(row[column]) for column in ("request", "before", "after")] for row in shown]
    heading = ["Request", "Before", "After"]
    widths = [min(_WIDEST_COLUMN, max(map(len, column))) for column in zip(heading, *cells, strict=True)]

    def aligned(line: list[str]) -> str:
        return "  ".join(map(str.ljust, line, widths)).rstrip()

    yield styled(aligned(heading), bold=True)
    for row, line in zip(shown, cells, strict=True):
        yield aligned(line)
        if verdict := verdict_of(row):
            yield styled(f"  ! {verdict}", "red")
    if len(rows) > len(shown):
        yield f"and {len(rows) - len(shown)} more, which -o json lists"
    yield ""


def text_lines(document: Json) -> Iterator[str]:
    if document["requests"]:
        yield from request_lines(document["requests"])
    if document["mode"] == "create":
        for stack in document["stacks"]:
            yield from (*_tree(stack).lines(), "")
        if rules := [Node(printable(rule)) for rule in document["nodeRules"]]:
            yield from (*Node(styled("Node rules", bold=True), rules).lines(), "")
    else:
        for stack, changes in groupby(document["changes"], key=lambda change: change["stack"]):
            yield styled(stack, bold=True)
            yield from (f"  {styled(text, colour)}" for change in changes for text, colour in change_lines(change))
            yield ""
    if assumptions := [Node(printable(found)) for found in document["assumptions"]]:
        yield from (*Node(styled("Assumed", bold=True), assumptions).lines(), "")
    yield from problem_lines(document["problems"])
    yield styled(summary_line(document), bold=True)
