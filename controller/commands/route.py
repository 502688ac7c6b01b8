"""`lbc route`."""

import ipaddress
import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

import click

from controller.commands.inputs import cluster_options, echo_lines, get_results, output_option, source_options
from controller.flag_parsing import BadFlag, FlagCommand
from controller.planning.text import Node, printable, problem_lines, styled
from pkg.k8s.meta import Json
from pkg.model.evaluation import Request

_PORTS = {"http": 80, "https": 443, "tcp": None, "udp": None}


def _request(url: str, method: str, headers: tuple[str, ...], source: str | None) -> tuple[str, int, Request]:
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        port, source = parts.port or _PORTS.get(parts.scheme), source and str(ipaddress.ip_address(source))
    except ValueError as error:
        raise BadFlag(f"{error}.") from None
    if parts.scheme not in _PORTS or not parts.hostname or not port:
        raise BadFlag(f"{url} is no URL such as https://shop.example.com/cart or tcp://cache:11211.")
    if wrong := next((header for header in headers if ":" not in header), None):
        raise BadFlag(f"the header {wrong!r} is not of the form 'Name: value'.")
    pairs = tuple((name.strip(), value.strip()) for name, _, value in (header.partition(":") for header in headers))
    host = next((value.partition(":")[0] for name, value in pairs if name.lower() == "host"), parts.hostname)
    return parts.scheme, port, Request(host, parts.path or "/", parts.query, method.upper(), pairs, source)


def _lines(answer: Json) -> Iterator[str]:
    rule, steps = answer["rule"], [f"listener {answer['listener']} of {answer['loadBalancer']}"]
    steps += ["the security group does not admit this source"] * (answer["admitted"] is False)
    steps.append(f"rule {rule['priority']}: {rule['conditions']}" if rule else "no rule matches: the default action")
    steps += [f"written by {answer['owner']}"] if answer["owner"] else []
    steps += [f"rewritten to {answer['rewritten']}"] if answer["rewritten"] else []
    outcome = f"redirect {answer['status']} to {answer['location']}" if answer["location"] else answer["action"]
    targets = [
        Node(printable(f"{found['name']}: {', '.join(found['targets']) or 'no targets'}"))
        for found in answer["backends"]
    ]
    return Node(
        styled(answer["stack"], bold=True),
        [*(Node(printable(step)) for step in steps), Node(f"→ {styled(outcome, 'cyan')}", targets)],
    ).lines()


@click.command("route", cls=FlagCommand)
@click.argument("url")
@source_options
@click.option("-X", "--method", default="GET", show_default=True)
@click.option("-H", "--header", "headers", multiple=True, help="As 'Name: value'.")
@click.option("--source-ip", help="The client's address.")
@click.option("--via", help="Only this Ingress, group, Service, Gateway or load balancer.")
@click.option(
    "--expect",
    help="Exit with 1 unless it ends at this [namespace/]service[:port], status, redirect URL, or `refused`.",
)
@output_option("json")
@cluster_options
@click.pass_context
def command(click_context: click.Context, /, url: str, via: str | None, expect: str | None, **values: Any) -> None:
    """Show where a request would go. No request is sent.

    \b
    Examples:
      lbc route http://shop.example.com/api/cart -f config/samples/
      lbc route https://shop.example.com/ -H 'X-Canary: 1' -f deploy/ --expect shop/next
      lbc route https://shop.example.com/admin --source-ip 192.0.2.1 --live
    """
    scheme, port, request = _request(url, values["method"], values["headers"], values["source_ip"])
    results = get_results(click_context)
    from controller.commands.inputs import reaching_out
    from controller.planning.document import VERSION, problem_entry
    from controller.planning.routing import answers, is_expected

    with reaching_out():
        found = answers(results, scheme, port, request, via, as_deployed=not values["files"])
    # Somebody else's broken object in the cluster has no bearing on what is deployed.
    errors = [problem_entry(one) for one in results.findings if one.problem.blocking and one.file]
    met = (
        all(is_expected(answer, expect) for answer in found) and (bool(found) or expect == "refused")
        if expect
        else bool(found)
    )
    if values["output"] == "json":
        echo_lines(
            [json.dumps({"version": VERSION, "answers": found, "problems": errors, "ok": met and not errors}, indent=2)]
        )
    else:
        lines = [line for answer in found for line in _lines(answer)] or [
            f"No load balancer takes {scheme} on port {port}."
        ]
        verdict = (
            [styled(f"{'As expected' if met else 'Expected'}: {expect}", "green" if met else "red")] if expect else []
        )
        echo_lines([*lines, *problem_lines(errors), *verdict])
    click_context.exit(0 if met and not errors else 1)
