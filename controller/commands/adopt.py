"""`lbc adopt`."""

import json
from typing import Any

import click

from controller.commands.flag_parsing import FlagCommand
from controller.commands.inputs import (
    PATHS,
    cluster_options,
    echo_lines,
    output_option,
    reaching_out,
    read_files,
    reading_options,
)
from pkg.k8s.core import SERVICE
from pkg.k8s.ingress import INGRESS
from pkg.tools.plan.text import text_lines


@click.command("adopt", cls=FlagCommand)
@click.argument("kind", type=click.Choice(["ingress", "service"], case_sensitive=False))
@click.argument("name")
@click.argument("load_balancer")
@click.option("-f", "--filename", "files", type=PATHS, multiple=True, help="Manifests that are not applied yet.")
@reading_options
@output_option("json")
@cluster_options
@click.pass_context
def command(click_context: click.Context, /, kind: str, name: str, load_balancer: str, **values: Any) -> None:
    """Plan to hand an existing ALB or NLB, with its DNS name, to an Ingress or Service. Nothing is written.

    LOAD_BALANCER is its name or ARN. The commands that hand it over are printed after the plan.

    \b
    Examples:
      lbc adopt ingress web legacy-alb -n shop -f web.yaml
    """
    from controller.commands.cluster import connect_cluster
    from pkg.tools.plan.adoption import Adoption, step_lines
    from pkg.tools.plan.document import has_errors, plan_document

    key = name if "/" in name else f"{values['namespace']}/{name}"
    with reaching_out():
        manifests = read_files(values["files"], values)
        cluster = connect_cluster(click_context)
        adoption = Adoption(cluster, manifests, INGRESS if kind == "ingress" else SERVICE, key, load_balancer)
        document = plan_document(adoption.results)
    steps = [] if has_errors(document) else adoption.steps()
    if values["output"] == "json":
        document["steps"] = [{"text": text, "commands": commands} for text, commands in steps]
        echo_lines([json.dumps(document, indent=2)])
    else:
        echo_lines([*text_lines(document), *step_lines(steps)])
    click_context.exit(1 if has_errors(document) else 0)
