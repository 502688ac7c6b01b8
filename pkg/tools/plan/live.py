"""Connecting to the real cluster and account with clients that cannot write."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, cast

import msgspec

from pkg.aws.client import Aws
from pkg.aws.limiter import Limit, Limiter
from pkg.aws.placement import find_vpc
from pkg.aws.sessions import Connection, configured_region
from pkg.deploy.environment import Environment
from pkg.k8s.api import Api, ApiError
from pkg.k8s.bindings import BINDING
from pkg.k8s.client import Client
from pkg.k8s.core import NODE
from pkg.k8s.meta import Json, Kind
from pkg.k8s.pods import POD
from pkg.model.problems import ConfigError
from pkg.model.settings import Settings
from pkg.runtime.cache import Caches
from pkg.runtime.clock import Clock, SkippingClock
from pkg.runtime.informer import Informer
from pkg.runtime.tuning import Tuning
from pkg.tools.manifests.opaque import changed_from_cluster
from pkg.tools.manifests.reading import Manifests
from pkg.tools.plan.admitting import admit
from pkg.tools.plan.backends import Backends, after_applying, declared_pods, running_pods
from pkg.tools.plan.overlay import Overlay
from pkg.tools.plan.pipeline import Pipeline, PipelineFactory
from pkg.tools.plan.quotas import Stated
from pkg.tools.plan.run import Results, Run
from pkg.tools.plan.unused import Uses
from pkg.watched_kinds import watched_kinds

_SELECTOR = "app.kubernetes.io/name=aws-load-balancer-controller"


class ControllerOptions(Protocol):
    """What the tools read of the options that the cluster's controller runs with."""

    @property
    def settings(self) -> Settings: ...
    @property
    def tuning(self) -> Tuning: ...
    @property
    def lease(self) -> str | None: ...
    @property
    def region(self) -> str: ...
    @property
    def vpc_tags(self) -> Mapping[str, str]: ...
    @property
    def endpoints(self) -> Mapping[str, str]: ...
    @property
    def limits(self) -> tuple[Limit, ...]: ...
    @property
    def retries(self) -> int: ...


@dataclass(frozen=True)
class Cluster:
    """A real cluster's objects, and the controller that runs there."""

    client: Client
    options: ControllerOptions
    make_pipeline: PipelineFactory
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
    """Returns the Deployment of the controller that writes to AWS.

    None if there is not exactly one, or Deployments may not be listed.
    """
    try:
        listed = msgspec.json.decode(
            client.request("GET", "/apis/apps/v1/deployments", query={"labelSelector": _SELECTOR})
        )
    except ApiError as error:
        if error.status == 403:
            return None
        raise
    writers = [
        deployment
        for deployment in listed["items"]
        if not any(arg.startswith("--dry-run") for arg in _arguments(deployment))
    ]
    return writers[0] if len(writers) == 1 else None


def _arguments(deployment: Json) -> list[str]:
    return list(deployment["spec"]["template"]["spec"]["containers"][0].get("args", ()))


def flags_of(deployment: Json) -> list[str]:
    """Returns the controller's arguments, and before them the default that it takes from its own namespace."""
    return [f"--leader-election-namespace={deployment['metadata']['namespace']}", *_arguments(deployment)]


def load_cluster(
    client: Client,
    deployment: Json | None,
    options: ControllerOptions,
    make_pipeline: PipelineFactory,
    kinds: Sequence[Kind[Any]] = (),
) -> Cluster:
    """Lists, once, the `kinds`, or else every kind that the controller watches."""
    caches = Caches(kinds or watched_kinds(options.settings))
    missing = []
    for cache in caches:
        is_listed = Informer(client, cache, options.settings.watch_namespace).list_once()
        if not is_listed and not cache.kind.optional:
            missing.append(cache.kind.name)
    return Cluster(client, options, make_pipeline, caches, deployment, missing)


def aws_client(options: ControllerOptions, clusters: Sequence[Cluster], clock: Clock) -> Aws:
    """Instance metadata is not asked for the Region: it would describe this machine, not the cluster."""
    region = options.region or next(filter(None, map(_region_of_nodes, clusters)), None) or configured_region()
    if not region:
        raise ConfigError("no AWS region is set", "Pass --aws-region")
    connection = Connection(region, options.endpoints, options.retries, cluster_name=options.settings.cluster_name)
    return Aws(connection, Limiter(options.limits, clock))


def connect_aws(cluster: Cluster) -> Environment:
    """Returns a dry-run environment for the cluster's Region and VPC."""
    options, clock = cluster.options, SkippingClock()
    aws = aws_client(options, [cluster], clock)
    settings = dataclasses.replace(options.settings, aws_vpc_id=vpc_of(cluster, aws))
    return Environment(settings, cluster.caches, cluster.client, aws, clock, options.tuning, dry_run=True)


def _region_of_nodes(cluster: Cluster) -> str | None:
    for node in cluster.caches[NODE].all():
        if region := node.metadata.labels.get("topology.kubernetes.io/region"):
            return region
    return None


def vpc_of(cluster: Cluster, aws: Aws) -> str:
    """Takes the VPC from the flags, or else from a binding that the controller made, or else from a node."""
    options = cluster.options
    if options.settings.aws_vpc_id:
        return options.settings.aws_vpc_id
    if options.vpc_tags:
        return find_vpc(aws, "", options.vpc_tags)
    for binding in cluster.caches[BINDING].all():
        if binding.stack and binding.spec.vpc_id:
            return binding.spec.vpc_id
    for node in cluster.caches[NODE].all():
        if node.instance_id:
            reservation = next(aws.list("ec2", "DescribeInstances", "Reservations", InstanceIds=[node.instance_id]))
            return str(reservation["Instances"][0]["VpcId"])
    raise ConfigError("the cluster does not show its VPC", "Pass --aws-vpc-id")


def start_run(cluster: Cluster, progress: Callable[[str], None]) -> Run:
    """Returns a dry run over the cluster as it is. It has made no pass yet."""
    return Run(cluster.make_pipeline, connect_aws(cluster), progress)


def plan_in_cluster(
    cluster: Cluster,
    environment: Environment,
    manifests: Manifests,
    progress: Callable[[str], None] = lambda text: None,
    prepare: Callable[[Pipeline], None] = lambda pipeline: None,
    quotas: Stated | None = None,
) -> Results:
    """Plans the cluster as it would be with the manifests applied.

    `prepare` is called when the manifests are in the caches, before any pass.
    """
    caches, overlay = cluster.caches, Overlay(cluster.client, cluster.caches, environment.settings)
    running = running_pods(caches[POD].all())
    before = Backends(caches, running, complete=True)
    manifests = admit(manifests, caches, environment.settings, overlay.load)
    run = Run(cluster.make_pipeline, dataclasses.replace(environment, api=cast(Api, overlay)), progress)
    prepare(run.pipeline)
    run.finish()
    excused = Uses(run.pipeline, overlay.secrets_read).excuse(manifests)
    results = run.results("live", excused, cluster.assumptions, quotas or {})
    after = Backends(caches, after_applying(running, declared_pods(manifests)), complete=True)
    unseen = list(changed_from_cluster(manifests, overlay.would_change))
    return dataclasses.replace(results, unseen=unseen, backends=(before, after))
