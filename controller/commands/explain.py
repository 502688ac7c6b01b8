"""`lbc explain`."""

import ipaddress
import json
from typing import Any

import click

from controller.commands.flag_parsing import BadFlag, FlagCommand
from controller.commands.inputs import (
    cluster_options,
    echo_lines,
    namespace_option,
    output_option,
    reaching_out,
    showing_progress,
    subject_of,
)
from pkg.tools.diagnose.steps import conclusion_lines, step_lines, steps_document, succeeded
from pkg.tools.terminal import printable


@click.command("explain", cls=FlagCommand)
@click.argument("words", metavar="URL|DNS-NAME|ARN|KIND NAME", nargs=-1, required=True)
@click.option("--source-ip", help="A client that should be able to connect.")
@namespace_option
@output_option("json")
@cluster_options
@click.pass_context
def command(click_context: click.Context, /, words: tuple[str, ...], output: str, **values: Any) -> None:
    """Follow a request, an address or an object to the health of its targets, and name the first broken link.

    KIND is ingress, service, gateway, a kind of route, binding, pod or accelerator. No request is sent, and nothing is
    written.

    \b
    Examples:
      lbc explain https://shop.example.com/cart --source-ip 192.0.2.1
      lbc explain k8s-shop-web-4f9b1f5892-1234567890.us-west-2.elb.amazonaws.com
      lbc explain ingress web -n shop
      lbc explain pod shop/web-5d4f7-x2x9q
    """
    from controller.commands.cluster import connect_cluster
    from pkg.tools.diagnose.addresses import explain
    from pkg.tools.plan.live import start_run
    from pkg.tools.plan.routing import parse_request

    subject = subject_of(words, values["namespace"])
    try:
        source = values["source_ip"] and str(ipaddress.ip_address(values["source_ip"]))
        request = parse_request(subject.url, "GET", (), source) if subject.url else None
    except ValueError as error:
        raise BadFlag(printable(f"{error}.")) from None
    with showing_progress("Reading the cluster") as progress, reaching_out():
        steps = list(explain(start_run(connect_cluster(click_context), progress), subject, request, source))
    lines = [*step_lines(steps), "", *conclusion_lines(steps)]
    echo_lines([json.dumps(steps_document(steps), indent=2)] if output == "json" else lines)
    click_context.exit(0 if succeeded(steps) else 1)
