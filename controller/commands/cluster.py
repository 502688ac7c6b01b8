"""Connects a read-only command to the real cluster, with the flags of the controller that runs there."""

from typing import Any

import click
from click.core import ParameterSource

from controller.commands import run
from controller.commands.flag_parsing import BadFlag
from controller.commands.options import options_of
from controller.daemon.options import Options
from controller.daemon.pipeline import Pipeline
from pkg.k8s.client import Client
from pkg.k8s.meta import Json
from pkg.tools.directory import DIRECTORY_KINDS, UNNAMED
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
    return _deployed_flags(deployment) | given


def _deployed_flags(deployment: Json | None) -> dict[str, Any]:
    return run.command.make_context("run", flags_of(deployment) if deployment else []).params


def connect_cluster(context: click.Context) -> Cluster:
    client = Client(context.params["kubeconfig"], context.params["context"], read_only=True)
    deployment = find_deployment(client)
    flags = flags_in_force(context, deployment)
    if not flags["cluster_name"]:
        raise BadFlag("no controller's Deployment was found to take the flags from. Pass --cluster-name.")
    options = options_of(flags, given=set(), extra_arguments=[])
    return load_cluster(client, deployment, options, Pipeline)


def options_for_any_cluster(context: click.Context, deployment: Json | None) -> Options:
    """For a command that builds nothing. What the Deployment says of its cluster's identity wins over the flags."""
    flags = flags_in_force(context, deployment) | {"watch_namespace": ""}
    deployed = _deployed_flags(deployment)
    flags |= {name: deployed[name] for name in ("cluster_name", "aws_vpc_id") if deployment and deployed[name]}
    return options_of(flags | {"cluster_name": flags["cluster_name"] or UNNAMED}, given=set(), extra_arguments=[])


def connect_directory(context: click.Context, client: Client) -> Cluster:
    """Lists only the kinds that say which object has which stack."""
    deployment = find_deployment(client)
    options = options_for_any_cluster(context, deployment)
    return load_cluster(client, deployment, options, Pipeline, DIRECTORY_KINDS)
