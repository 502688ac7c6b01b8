"""`lbc explain`."""

import json
from typing import Any

import click

from controller.commands.flag_parsing import FlagCommand
from controller.commands.inputs import cluster_options, echo_lines, namespace_option, output_option, reaching_out
from pkg.tools.diagnose.steps import conclusion_lines, step_lines, steps_document, succeeded


@click.command("explain", cls=FlagCommand)
@click.argument(
    "kind", type=click.Choice(["ingress", "service", "gateway", "binding", "pod", "accelerator"], case_sensitive=False)
)
@click.argument("name")
@namespace_option
@output_option("json")
@cluster_options
@click.pass_context
def command(click_context: click.Context, /, kind: str, name: str, namespace: str, output: str, **_: Any) -> None:
    """Follow an object to the health of its targets, and name the first broken link. Nothing is written.

    \b
    Examples:
      lbc explain ingress web -n shop
      lbc explain pod shop/web-5d4f7-x2x9q
    """
    from controller.commands.cluster import connect_cluster
    from pkg.tools.diagnose.chain import KINDS, explain
    from pkg.tools.plan.live import start_run

    with reaching_out():
        run = start_run(connect_cluster(click_context))
        steps = list(explain(run, KINDS[kind], name if "/" in name else f"{namespace}/{name}"))
    lines = [*step_lines(steps), "", *conclusion_lines(steps)]
    echo_lines([json.dumps(steps_document(steps), indent=2)] if output == "json" else lines)
    click_context.exit(0 if succeeded(steps) else 1)
