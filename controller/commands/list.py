"""`lbc list`."""

import json
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

from controller.commands.flag_parsing import FlagCommand
from controller.commands.inputs import (
    connection_options,
    duration,
    echo_lines,
    output_option,
    reaching_out,
    showing_progress,
)

if TYPE_CHECKING:
    from pkg.tools.fleet.reading import Reading
    from pkg.tools.plan.live import Cluster


@click.command("list", cls=FlagCommand)
@click.option("--public", is_flag=True, help="Only those that are internet-facing.")
@click.option("--failing", is_flag=True, help="Only those with unhealthy backends, or an object that is not applied.")
@click.option("--orphans", is_flag=True, help="Only what its own cluster has no object for.")
@click.option("--context", "contexts", multiple=True, help="A kubeconfig's context. Give one for each cluster.")
@click.option("--timeout", callback=duration, help="For the details; 0 for none.  [default: 50s for each 200]")
@output_option("json", "csv")
@connection_options
@click.pass_context
def command(click_context: click.Context, /, contexts: tuple[str, ...], output: str, **values: Any) -> None:
    """List the load balancers that any cluster's controller has made in the account and Region. Nothing is written.

    \b
    Examples:
      lbc list --public
      lbc list --orphans --context prod --context staging
      lbc list -o csv > load-balancers.csv
    """
    began = time.monotonic()  # the imports count towards the time limit
    from controller.commands.cluster import options_for_any_cluster
    from pkg.runtime.clock import Clock
    from pkg.tools.fleet.listing import Query, list_fleet
    from pkg.tools.fleet.output import csv_text, note_lines, text_lines
    from pkg.tools.fleet.reading import Reading
    from pkg.tools.plan.live import aws_client

    names = list(dict.fromkeys(contexts))
    query = Query(values["public"], values["failing"], values["orphans"], len(names), values["timeout"])
    with showing_progress("Reading the clusters") as progress, reaching_out():
        reading = Reading(progress, began)
        clusters = list(_clusters(click_context, names, reading))
        options = clusters[0].options if clusters else options_for_any_cluster(click_context, None)
        document = list_fleet(aws_client(options, clusters, Clock()), clusters, options.settings, query, reading)
    if output == "csv":
        echo_lines([csv_text(document)])
        for line in note_lines(document):
            click.echo(line, err=True)
    else:
        echo_lines([json.dumps(document, indent=2)] if output == "json" else text_lines(document))
    click_context.exit(0 if document["ok"] else 1)


def _clusters(click_context: click.Context, names: Sequence[str], reading: "Reading") -> Iterator["Cluster"]:
    """Yields those that can be read. With no name it is the current one, and there need be none."""
    from controller.commands.cluster import connect_directory
    from pkg.k8s.api import ApiError
    from pkg.k8s.client import Client, ConfigurationError

    for name in names or [""]:
        try:
            client = Client(click_context.params["kubeconfig"], name or None, read_only=True)
            yield connect_directory(click_context, client)
        except (ApiError, ConfigurationError) as error:
            text = f"Could not read the context {name or 'in use'}: {str(error).removesuffix('.')}"
            reading.note(text, is_failure=bool(name) or isinstance(error, ApiError))
