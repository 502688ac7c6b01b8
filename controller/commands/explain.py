"""`lbc explain`."""

import json
from typing import Any

import click

from controller.commands.flag_parsing import FlagCommand
from controller.commands.inputs import cluster_options, echo_lines, namespace_option, output_option, reaching_out
from pkg.tools.diagnose.steps import Step, step_lines, steps_document, succeeded
from pkg.tools.plan.text import printable, styled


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
    from pkg.tools.diagnose.chain import KINDS, explain
    from pkg.tools.plan.live import connect_aws, connect_cluster
    from pkg.tools.plan.run import Run

    with reaching_out():
        run = Run(connect_aws(connect_cluster(click_context)))
        steps = list(explain(run, KINDS[kind], name if "/" in name else f"{namespace}/{name}"))
    lines = [*step_lines(steps), "", *_ending(steps)]
    echo_lines([json.dumps(steps_document(steps), indent=2)] if output == "json" else lines)
    click_context.exit(0 if succeeded(steps) else 1)


def _ending(steps: list[Step]) -> list[str]:
    if first := next((step for step in steps if step.state == "broken"), None):
        is_surely_first = all(step.checked for step in steps[: steps.index(first)])
        heading = "First broken link" if is_surely_first else "First broken link of those that could be checked"
        return [styled(f"{heading}: {first.text}.", "red"), printable(f"{first.remedy}.")]
    if count := sum(not step.checked for step in steps):
        return [styled(f"Could not check {count} of the links. No other is broken.", "yellow")]
    return ["Nothing is broken. DNS, and the way from clients to the load balancer, are not looked at."]
