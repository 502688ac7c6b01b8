"""`lbc history`."""

import json
import time
from typing import Any

import click

from controller.commands.flag_parsing import FlagCommand
from controller.commands.inputs import (
    cluster_options,
    duration,
    echo_lines,
    namespace_option,
    output_option,
    reaching_out,
    showing_progress,
    subject_of,
)


@click.command("history", cls=FlagCommand)
@click.argument("words", metavar="HOST|DNS-NAME|ARN|KIND/NAME", nargs=-1, required=True)
@click.option("--since", default="1h", show_default=True, callback=duration, help="How far back to look.")
@namespace_option
@output_option("json")
@cluster_options
@click.pass_context
def command(click_context: click.Context, /, words: tuple[str, ...], since: float, **values: Any) -> None:
    """Show what the controller has changed, and for whose edit or which drift. Nothing is written.

    It reads the controller's Events, which last one hour unless the API server keeps them longer.

    \b
    Examples:
      lbc history shop.example.com
      lbc history ingress/web -n shop --since 15m
      lbc history k8s-shop-web-4f9b1f5892-1234567890.us-west-2.elb.amazonaws.com -o json
    """
    from controller.commands.cluster import connect_directory
    from pkg.k8s.client import Client
    from pkg.tools.history.report import history_lines
    from pkg.tools.history.search import search

    subject = subject_of(words, values["namespace"])
    with showing_progress("Reading Events") as progress, reaching_out():
        client = Client(values["kubeconfig"], values["context"], read_only=True)
        namespace = (subject.ref and subject.ref.namespace) or values["namespace"]
        start = max(0.0, time.time() - since)
        document = search(client, lambda: connect_directory(click_context, client), subject, start, namespace, progress)
    echo_lines([json.dumps(document, indent=2)] if values["output"] == "json" else history_lines(document))
