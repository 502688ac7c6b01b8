"""`lbc doctor`."""

import json
from collections.abc import Iterator
from typing import Any

import click

from controller.commands.inputs import cluster_options, echo_lines, output_option, reaching_out
from controller.diagnosis.steps import Step, broken, step_lines, steps_document
from controller.flag_parsing import FlagCommand


def _checks(click_context: click.Context) -> Iterator[Step]:
    from controller.diagnosis import account_checks as account
    from controller.diagnosis import cluster_checks as checks
    from controller.planning.live import connect_aws, connect_cluster
    from controller.planning.run import Run
    from pkg.aws.errors import AwsError
    from pkg.model.problems import ConfigError

    cluster = connect_cluster(click_context)
    yield from checks.crds(cluster)
    yield from checks.unless_forbidden("The controller's permissions", checks.permissions(cluster))
    yield from checks.unless_forbidden("The webhooks", checks.webhooks(cluster))
    try:
        run = Run(connect_aws(cluster))
        for check in (account.credentials, account.subnets, account.node_groups, account.orphans):
            yield from check(run.pipeline)
        yield from account.takeovers(run)
    except ConfigError as fault:
        yield broken(f"AWS was not checked: {fault.wrong}", fault.remedy)
    except AwsError as error:
        yield broken(f"AWS cannot be read: {error}", "Give this command credentials that can describe EC2 and ELB")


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
    with reaching_out():
        steps = list(_checks(click_context))
    document = steps_document(steps)
    echo_lines([json.dumps(document, indent=2)] if output == "json" else step_lines(steps))
    click_context.exit(0 if document["ok"] else 1)
