"""`lbc explain`."""

import json
from typing import Any

import click

from controller.commands.inputs import cluster_options, echo_lines, namespace_option, output_option, reaching_out
from controller.diagnosis.steps import step_lines, steps_document
from controller.flag_parsing import FlagCommand
from controller.planning.text import printable, styled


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
    from controller.diagnosis.chain import KINDS, explain
    from controller.planning.live import connect_aws, connect_cluster
    from controller.planning.run import Run

    with reaching_out():
        run = Run(connect_aws(connect_cluster(click_context)))
        steps = list(explain(run, KINDS[kind], name if "/" in name else f"{namespace}/{name}"))
    first = next((step for step in steps if step.state == "broken"), None)
    ending = (
        [styled(f"First broken link: {first.text}.", "red"), printable(f"{first.remedy}.")]
        if first
        else ["Nothing is broken."]
    )
    echo_lines([json.dumps(steps_document(steps), indent=2)] if output == "json" else [*step_lines(steps), "", *ending])
    click_context.exit(1 if first else 0)
