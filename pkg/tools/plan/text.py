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
_MOST_NAMED = 5  # of the other objects that have the same warning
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
        rewrites = "".join(f"{transform}, then " for transform in rule["transforms"])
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
    for balancer in stack["loadBalancers"]:
        detail = f"{balancer['scheme']}, {balancer['ipAddressType']}, {len(balancer['subnets'])} subnets"
        noun = "ALB" if balancer["type"] == "application" else "NLB"
        parts = [*map(_listener, balancer["listeners"]), *map(_endpoint_service, balancer["endpointServices"])]
        children.append(Node(_named(noun, balancer["name"], detail), parts))
    for group in stack["targetGroups"]:
        detail = f"{group['backend']}, {group['targetType']} targets, checked by {group['healthCheck']}"
        targets = Node(printable(", ".join(group["targets"]) or "no targets"))
        children.append(Node(_named("target group", group["name"], detail), [targets]))
    for group in stack["securityGroups"]:
        rules = [Node(printable(rule)) for rule in group["rules"]]
        children.append(Node(_named("security group", group["name"]), rules))
    for certificate in stack["certificates"]:
        names = Node(printable(", ".join(certificate["names"])))
        children.append(Node(_named("certificate", certificate["name"], certificate["authority"] or ""), [names]))
    for accelerator in stack["accelerators"]:
        listeners = [_accelerator_listener(listener) for listener in accelerator["listeners"]]
        children.append(Node(_named("accelerator", accelerator["name"], accelerator["ipAddressType"]), listeners))
    return Node(styled(stack["name"], bold=True), children)


def _accelerator_listener(listener: Json) -> Node:
    groups = [
        Node(f"{printable(group['region'])} → {styled(', '.join(group['endpoints']) or 'no endpoints', 'cyan')}")
        for group in listener["endpointGroups"]
    ]
    return Node(_named("listener", f"{listener['protocol']} {', '.join(listener['ports'])}"), groups)


def _shown(value: Any) -> str:
    if value is None:
        return "(none)"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def field_line(field: Json) -> str:
    """Shows a field's old and new value. Of a list, it shows only the elements that go and come."""
    old_list = field["old"] or []
    new_list = field["new"] or []
    if isinstance(old_list, list) and isinstance(new_list, list):
        removed = [f"- {_shown(value)}" for value in old_list if value not in new_list]
        added = [f"+ {_shown(value)}" for value in new_list if value not in old_list]
        if removed or added:
            return f"{field['name']}: {', '.join(removed + added)}"
    return f"{field['name']}: {_shown(field['old'])} → {_shown(field['new'])}"


def change_lines(change: Json) -> Iterator[tuple[str, str | None]]:
    """Yields the lines of one change, each with its colour."""
    action = change["action"]
    yield f"{MARKS[action]} {action} {change['resource']} {change['name']}", _COLOURS[action]
    for field in change["fields"]:
        line = field_line(field)
        if action == "create":
            line = line.replace("(none) → ", "", 1)
        elif action == "delete":
            line = line.removesuffix(" → (none)")
        yield f"    {line}", None
    if change["risk"]:
        yield f"    ! can drop traffic: {change['risk']}", "red"


def problem_line(problem: Json) -> str:
    place = ":".join(str(part) for part in (problem["file"], problem["line"]) if part)
    return ": ".join(
        filter(None, (place, problem["object"], problem["field"], f"{problem['problem']}. {problem['remedy']}."))
    )


def told_once(problems: Sequence[Json]) -> Iterator[tuple[str, str]]:
    """Yields each problem's severity and line. A warning that several objects share has one line for them all."""
    alike: dict[object, list[Json]] = {}
    for problem in problems:
        is_shared = problem["severity"] == "warning" and problem["object"]
        text = problem["field"], problem["problem"], problem["remedy"]
        alike.setdefault(text if is_shared else (problem["severity"], problem_line(problem)), []).append(problem)
    for first, *rest in alike.values():
        others = list(dict.fromkeys(problem["object"] for problem in rest if problem["object"] != first["object"]))
        more = f" and {len(others) - _MOST_NAMED} more" if len(others) > _MOST_NAMED else ""
        also = f" The same goes for {', '.join(others[:_MOST_NAMED])}{more}." if others else ""
        yield first["severity"], problem_line(first) + also


def problem_lines(problems: Sequence[Json]) -> Iterator[str]:
    for severity, line in told_once(problems):
        yield f"{styled(severity, _COLOURS[severity], bold=True)}: {printable(line)}"


def summary_line(document: Json) -> str:
    summary = document["summary"]
    unseen = sum(bool(problem.get("unseen")) for problem in document["problems"])
    errors = sum(problem["severity"] == "error" and not problem.get("unseen") for problem in document["problems"])
    counts = ", ".join(f"{summary[action]} to {action}" for action in MARKS if summary[action])
    sentences = [f"Plan: {counts}."] if counts else []
    if summary["destructive"]:
        sentences.append(f"{summary['destructive']} can drop traffic.")
    if summary["exposure"]:
        sentences.append(f"{summary['exposure']} can expose a backend.")
    if errors:
        sentences.append(f"{errors} error{'s' if errors > 1 else ''}: what is broken is left out.")
    if unseen:
        sentences.append(f"{unseen} change{'s' if unseen > 1 else ''} cannot be seen.")
    if not sentences and not document.get("understood", True):
        return "No load balancer was found, so nothing was checked."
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


def verdicts_by_environment(document: Json) -> list[tuple[str, str]]:
    """Lists each environment with its verdict, those that change first. It is empty if there is only one."""
    environments = document.get("environments", [])
    ordered = sorted(environments, key=lambda environment: (not environment["changed"], not environment["understood"]))
    return [(environment["name"], environment["verdict"]) for environment in ordered] if len(ordered) > 1 else []


def _only(document: Json, name: str | None) -> Json:
    """Returns the part of a document that is about one environment. That of None is about none."""
    lists = ("problems", "requests", "changes", "stacks")
    own: Json = {key: [entry for entry in document[key] if entry["environment"] == name] for key in lists}
    environment: Json = next((entry for entry in document["environments"] if entry["name"] == name), {})
    return document | own | {key: environment.get(key, []) for key in ("assumptions", "nodeRules")}


def text_lines(document: Json) -> Iterator[str]:
    verdicts = verdicts_by_environment(document)
    for environment in document["environments"] if verdicts else ():
        part = _only(document, environment["name"])
        if environment["changed"] or part["problems"]:
            yield from (styled(f"Environment {environment['name']}", bold=True), "", *_body_lines(part), "")
    yield from _body_lines(_only(document, None) if verdicts else document)
    yield from (f"{styled(name, bold=True)}: {verdict}" for name, verdict in verdicts[:MOST_ROWS])
    if verdicts[MOST_ROWS:]:
        yield f"and {len(verdicts) - MOST_ROWS} more environments, which -o json lists"
    yield styled(summary_line(document), bold=True)


def _body_lines(document: Json) -> Iterator[str]:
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
    if assumptions := [Node(printable(assumption)) for assumption in document["assumptions"]]:
        yield from (*Node(styled("Assumed", bold=True), assumptions).lines(), "")
    yield from problem_lines(document["problems"])
