"""`lbc doctor`."""

import json
from collections.abc import Iterator
from typing import Any

import click

from controller.commands.flag_parsing import FlagCommand
from controller.commands.inputs import cluster_options, echo_lines, output_option, reaching_out
from pkg.tools.diagnose.steps import (
    READ_ONLY_POLICY,
    Step,
    step_lines,
    steps_document,
    unchecked,
    unless_refused,
)


def _checks(click_context: click.Context) -> Iterator[Step]:
    from pkg.aws.errors import AwsError
    from pkg.model.problems import ConfigError
    from pkg.tools.diagnose import account_checks as account
    from pkg.tools.diagnose import cluster_checks as checks
    from pkg.tools.plan.live import connect_aws, connect_cluster
    from pkg.tools.plan.run import Run

    cluster = connect_cluster(click_context)
    yield from checks.crds(cluster)
    yield from unless_refused("the controller's permissions", checks.permissions(cluster), essential=False)
    yield from unless_refused("the webhooks", checks.webhooks(cluster), essential=False)
    try:
        run = Run(connect_aws(cluster))
    except ConfigError as fault:
        yield unchecked("AWS", fault.wrong, fault.remedy, fails=True)
    except AwsError as error:
        yield unchecked("AWS", error, READ_ONLY_POLICY, fails=True)
    else:
        yield from unless_refused("the VPC", account.credentials(run.pipeline))
        yield from unless_refused("the subnets", account.subnets(run.pipeline))
        yield from unless_refused("the nodes' security groups", account.node_groups(run.pipeline))
        yield from unless_refused("for resources without an owner", account.orphans(run.pipeline))
        yield from unless_refused("the takeover guard", account.takeovers(run))
        yield from account.beyond_upstream(run)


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
