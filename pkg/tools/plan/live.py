"""Connecting to the real cluster and account with clients that cannot write."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import click
import msgspec
from click.core import ParameterSource

from controller.commands import run
from controller.commands.flag_parsing import BadFlag
from controller.daemon.options import Options, options_of
from controller.daemon.pipeline import Pipeline
from controller.daemon.watching import watched_kinds
from pkg.aws.client import Aws
from pkg.aws.limiter import Limiter
from pkg.aws.placement import find_vpc
from pkg.aws.sessions import Connection, configured_region
from pkg.deploy.environment import Environment
from pkg.k8s.api import Api, ApiError
from pkg.k8s.bindings import BINDING
from pkg.k8s.client import Client
from pkg.k8s.core import NODE
from pkg.k8s.meta import Json
from pkg.k8s.pods import POD
from pkg.model.problems import ConfigError
from pkg.runtime.cache import Caches
from pkg.runtime.clock import SkippingClock
from pkg.runtime.informer import Informer
from pkg.tools.plan.admitting import admit
from pkg.tools.plan.backends import Backends, after_applying, declared_pods, running_pods
from pkg.tools.plan.manifests import Manifests
from pkg.tools.plan.opaque import changed_from_cluster
from pkg.tools.plan.overlay import Overlay
from pkg.tools.plan.run import Results, Run
from pkg.tools.plan.unused import Uses

_SELECTOR = "app.kubernetes.io/name=aws-load-balancer-controller"


@dataclass(frozen=True)
class Cluster:
    client: Client
    options: Options
    caches: Caches
    deployment: Json | None  # of the controller that runs there
    missing: list[str]  # kinds that are needed, and have no CRD

    @property
    def assumptions(self) -> list[str]:
        if self.deployment is None:
            return ["No controller's Deployment was found, so only the flags given here count."]
        return [
            "Flags that are not given here are those of the Deployment {namespace}/{name}.".format(
                **self.deployment["metadata"]
            )
        ]


def find_deployment(client: Client) -> Json | None:
    try:
        found = msgspec.json.decode(
            client.request("GET", "/apis/apps/v1/deployments", query={"labelSelector": _SELECTOR})
        )
    except ApiError as error:
        if error.status == 403:
            return None
        raise
    writers = [item for item in found["items"] if not any(arg.startswith("--dry-run") for arg in _arguments(item))]
    return writers[0] if len(writers) == 1 else None


def _arguments(deployment: Json) -> list[str]:
    return list(deployment["spec"]["template"]["spec"]["containers"][0].get("args", ()))


def flags_in_force(context: click.Context, deployment: Json | None) -> dict[str, Any]:
    """A plan made with other flags than the running controller's would show changes that nobody intends."""
    values = context.params
    theirs = (
        [f"--leader-election-namespace={deployment['metadata']['namespace']}", *_arguments(deployment)]
        if deployment
        else []
    )
    given = {
        name: value
        for name, value in values.items()
        if context.get_parameter_source(name) is not ParameterSource.DEFAULT
    }
    return run.command.make_context("run", theirs).params | given


def connect_cluster(context: click.Context) -> Cluster:
    client = Client(context.params["kubeconfig"], context.params["context"], read_only=True)
    deployment = find_deployment(client)
    merged = flags_in_force(context, deployment)
    if not merged["cluster_name"]:
        raise BadFlag("no controller's Deployment was found to take the flags from. Pass --cluster-name.")
    options = options_of(merged, set(), [])
    caches, missing = Caches(watched_kinds(options.settings)), []
    for cache in caches:
        if not Informer(client, cache, options.settings.watch_namespace).list_once() and not cache.kind.optional:
            missing.append(cache.kind.name)
    return Cluster(client, options, caches, deployment, missing)


def connect_aws(cluster: Cluster) -> Environment:
    """Instance metadata is not asked: it would describe this machine, not the cluster."""
    options, nodes, clock = cluster.options, cluster.caches[NODE].all(), SkippingClock()
    labelled = next(filter(None, (node.metadata.labels.get("topology.kubernetes.io/region") for node in nodes)), None)
    if not (region := options.region or labelled or configured_region()):
        raise ConfigError("no AWS region is set", "Pass --aws-region")
    aws = Aws(Connection(region, options.endpoints, options.retries), Limiter(options.limits, clock))
    vpc_id = options.settings.aws_vpc_id or (find_vpc(aws, "", options.vpc_tags) if options.vpc_tags else "")
    vpc_id = vpc_id or next(
        (found.spec.vpc_id for found in cluster.caches[BINDING].all() if found.stack and found.spec.vpc_id), ""
    )
    if not vpc_id and (ids := [node.instance_id for node in nodes if node.instance_id][:1]):
        vpc_id = next(aws.list("ec2", "DescribeInstances", "Reservations", InstanceIds=ids))["Instances"][0]["VpcId"]
    if not vpc_id:
        raise ConfigError("the cluster does not show its VPC", "Pass --aws-vpc-id")
    settings = dataclasses.replace(options.settings, aws_vpc_id=vpc_id)
    return Environment(settings, cluster.caches, cluster.client, aws, clock, options.tuning, dry_run=True)


def plan_live(context: click.Context, manifests: Manifests, progress: Callable[[str], None]) -> Results:
    cluster = connect_cluster(context)
    return plan_in_cluster(cluster, connect_aws(cluster), manifests, progress)


def plan_in_cluster(
    cluster: Cluster,
    environment: Environment,
    manifests: Manifests,
    progress: Callable[[str], None] = lambda text: None,
    prepare: Callable[[Pipeline], None] = lambda pipeline: None,
) -> Results:
    """`prepare` is called when the manifests are in the caches, before any pass."""
    caches, overlay = cluster.caches, Overlay(cluster.client, cluster.caches, environment.settings)
    running = running_pods(caches[POD].all())
    before = Backends(caches, running, complete=True)
    manifests = admit(manifests, caches, environment.settings, overlay.load)
    run = Run(dataclasses.replace(environment, api=cast(Api, overlay)), progress)
    prepare(run.pipeline)
    run.finish()
    results = run.results("live", Uses(run.pipeline, overlay.secrets_read).excuse(manifests), cluster.assumptions)
    after = Backends(caches, after_applying(running, declared_pods(manifests)), complete=True)
    unseen = list(changed_from_cluster(manifests, overlay.would_change))
    return dataclasses.replace(results, unseen=unseen, backends=(before, after))
