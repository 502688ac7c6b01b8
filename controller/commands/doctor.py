"""`lbc doctor`."""

import json
from typing import Any

import click

from controller.commands.flag_parsing import FlagCommand
from controller.commands.inputs import cluster_options, echo_lines, output_option, reaching_out, showing_progress
from pkg.tools.diagnose.steps import step_lines, steps_document


@click.command("doctor", cls=FlagCommand)
@output_option("json")
@cluster_options
@click.pass_context
def command(click_context: click.Context, /, output: str, **_: Any) -> None:
    """Check the cluster and the account, and say how to mend what is wrong. Nothing is written.

    \b
    Examples:
      lbc doctor
      lbc doctor --context prod --cluster-name prod -o json
    """
    from controller.commands.cluster import connect_cluster
    from controller.webhooks.table import WEBHOOKS
    from pkg.tools.diagnose.doctor import check_all

    required_webhooks = [webhook.path for webhook in WEBHOOKS if not webhook.optional]
    with showing_progress("Checking the cluster") as progress, reaching_out():
        steps = list(check_all(connect_cluster(click_context), required_webhooks, progress))
    document = steps_document(steps)
    echo_lines([json.dumps(document, indent=2)] if output == "json" else step_lines(steps))
    click_context.exit(0 if document["ok"] else 1)
