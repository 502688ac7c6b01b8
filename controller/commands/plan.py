"""`lbc plan`."""

import json
from typing import Any

import click

from controller.commands.flag_parsing import FlagCommand
from controller.commands.inputs import (
    FILE,
    PATHS,
    cluster_options,
    echo_lines,
    get_results,
    output_option,
    source_options,
)
from controller.commands.quota_option import quota_option

_CHANGES = 3
_DESTRUCTIVE = 4
_EXPOSURE = 5


@click.command("plan", cls=FlagCommand)
@source_options
@click.option("--from", "old_files", type=PATHS, multiple=True, help="The manifests that are deployed now.")
@click.option("--from-values", type=FILE, multiple=True, help="The values files that are deployed now.")
@output_option("json", "markdown")
@click.option(
    "--fail-on",
    type=click.Choice(["changes", "destructive", "exposure"]),
    multiple=True,
    help="Exit with 3 for changes, 4 if a request would no longer be served, and 5 if a backend would be exposed.",
)
@quota_option
@cluster_options
@click.pass_context
def command(click_context: click.Context, /, output: str, fail_on: tuple[str, ...], **_: Any) -> None:
    """Show what manifests would make or change in AWS. Without --live, it needs no cluster and no account.

    The controller's flags that shape what is built, such as --default-target-type, are taken too.

    \b
    Examples:
      lbc plan -f config/samples/
      lbc plan -f chart/ --values chart/prod.yaml
      lbc plan --from main/ -f branch/ -o markdown --fail-on destructive --fail-on exposure
      lbc plan --live
    """
    results = get_results(click_context)
    from pkg.tools.plan.document import has_errors, plan_document
    from pkg.tools.plan.markdown import markdown_lines
    from pkg.tools.plan.text import text_lines

    document = plan_document(results, unseen_is_error=bool(fail_on))
    if output == "json":
        echo_lines([json.dumps(document, indent=2)])
    elif output == "markdown":
        echo_lines(markdown_lines(document))
    else:
        echo_lines(text_lines(document))
    stops_outages = bool({"changes", "destructive"} & set(fail_on))
    if has_errors(document, besides_quotas=stops_outages):
        click_context.exit(1)
    if stops_outages and document["summary"]["destructive"]:
        click_context.exit(_DESTRUCTIVE)
    if "exposure" in fail_on and document["summary"]["exposure"]:
        click_context.exit(_EXPOSURE)
    if "changes" in fail_on and (document["changes"] or document["requests"]):
        click_context.exit(_CHANGES)
