"""`lbc plan`."""

import json
from typing import Any

import click

from controller.commands.inputs import PATHS, cluster_options, echo_lines, get_results, output_option, source_options
from controller.flag_parsing import FlagCommand

_CHANGES, _DESTRUCTIVE = 3, 4


@click.command("plan", cls=FlagCommand)
@source_options
@click.option("--from", "old_files", type=PATHS, multiple=True, help="The manifests that are deployed now.")
@output_option("json", "markdown")
@click.option(
    "--fail-on",
    type=click.Choice(["changes", "destructive"]),
    help="Exit with 3 for changes, and 4 if one can drop traffic.",
)
@cluster_options
@click.pass_context
def command(click_context: click.Context, /, output: str, fail_on: str | None, **_: Any) -> None:
    """Show what manifests would make or change in AWS. Without --live, it needs no cluster and no account.

    The controller's flags that shape what is built, such as --default-target-type, are taken too.

    \b
    Examples:
      lbc plan -f config/samples/
      helm template shop ./chart | lbc plan -f -
      lbc plan --from main/ -f branch/ -o markdown --fail-on destructive
      lbc plan --live
    """
    results = get_results(click_context)
    from controller.planning.document import plan_document
    from controller.planning.markdown import markdown_lines
    from controller.planning.text import text_lines

    document = plan_document(results)
    echo_lines(
        [json.dumps(document, indent=2)]
        if output == "json"
        else (markdown_lines if output == "markdown" else text_lines)(document)
    )
    if any(problem["severity"] == "error" for problem in document["problems"]):
        click_context.exit(1)
    if fail_on and document["summary"]["destructive"]:
        click_context.exit(_DESTRUCTIVE)
    if fail_on == "changes" and document["changes"]:
        click_context.exit(_CHANGES)
