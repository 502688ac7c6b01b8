"""Connects a read-only command to the real cluster, with the flags of the controller that runs there."""

from typing import Any

import click
from click.core import ParameterSource

from controller.commands import run
from controller.commands.flag_parsing import BadFlag
from controller.commands.options import options_of
from controller.daemon.pipeline import Pipeline
from pkg.k8s.client import Client
from pkg.k8s.meta import Json
from pkg.tools.plan.live import Cluster, find_deployment, flags_of, load_cluster


def flags_in_force(context: click.Context, deployment: Json | None) -> dict[str, Any]:
    """Returns the running controller's flags, overridden by those of this command.

    A plan made with other flags than the controller's would show changes that nobody intends.
    """
    given = {
        name: value
        for name, value in context.params.items()
        if context.get_parameter_source(name) is not ParameterSource.DEFAULT
    }
    controller_flags = flags_of(deployment) if deployment else []
    return run.command.make_context("run", controller_flags).params | given


def connect_cluster(context: click.Context) -> Cluster:
    client = Client(context.params["kubeconfig"], context.params["context"], read_only=True)
    deployment = find_deployment(client)
    flags = flags_in_force(context, deployment)
    if not flags["cluster_name"]:
        raise BadFlag("no controller's Deployment was found to take the flags from. Pass --cluster-name.")
    options = options_of(flags, given=set(), extra_arguments=[])
    return load_cluster(client, deployment, options, Pipeline)
