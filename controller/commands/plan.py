"""`lbc plan`."""

import json
from functools import partial
from typing import Any

import click

from controller.commands.flag_parsing import FlagCommand
from controller.commands.inputs import (
    FILE,
    PATHS,
    check_sources,
    cluster_options,
    echo_lines,
    get_results,
    output_option,
    read_repository,
    showing_progress,
    source_options,
)
from controller.commands.quota_option import quota_option

_CHANGES = 3
_DESTRUCTIVE = 4
_EXPOSURE = 5


@click.command("plan", cls=FlagCommand)
@source_options
@click.option("--from", "old_files", type=PATHS, multiple=True, help="The manifests that are deployed now.")
@click.option("--from-git", "git_ref", metavar="REF", help="The same, as -f has them in this commit or branch.")
@click.option("--from-values", "old_values", type=FILE, multiple=True, help="The values files that are deployed now.")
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
      lbc plan --from-git origin/main -f . --ignore '*.md' --fail-on destructive
      lbc plan --from main/ -f branch/ -o markdown --fail-on destructive --fail-on exposure
      lbc plan --live
    """
    values = click_context.params
    check_sources(values)
    with showing_progress("Reading"):
        repository = read_repository(values["files"], values, wants_one=values["live"])
    from pkg.tools.plan.document import has_errors
    from pkg.tools.plan.environments import repository_document
    from pkg.tools.plan.markdown import markdown_lines
    from pkg.tools.plan.text import text_lines

    document = repository_document(repository, partial(get_results, click_context), is_gate=bool(fail_on))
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
