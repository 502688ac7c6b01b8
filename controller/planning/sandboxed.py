"""Planning with no cluster and no account. AWS calls are answered in this process, whatever the environment holds."""

import dataclasses
from collections.abc import Callable

from controller.environment import Environment
from controller.planning.admitting import admit, in_view
from controller.planning.imagined_cluster import ImaginedCluster
from controller.planning.manifests import Manifests
from controller.planning.run import Results, Run
from controller.planning.stand_ins import StandIns
from controller.watching import watched_kinds
from pkg.aws.client import Aws
from pkg.aws.limiter import Limiter
from pkg.aws.sessions import Connection
from pkg.model.settings import Settings
from pkg.runtime.cache import Caches
from pkg.runtime.clock import SkippingClock
from pkg.runtime.view import View
from pkg.sandbox.account import Sandbox


def plan_in_sandbox(
    settings: Settings,
    new: Manifests,
    old: Manifests | None,
    progress: Callable[[str], None],
    sandbox: Sandbox | None = None,
) -> Results:
    """With `old`, that is deployed first, and the result is the change from it."""
    clock = SkippingClock()
    sandbox = sandbox or Sandbox(cluster_name=settings.cluster_name, clock=clock.monotonic, quotas=False)
    settings = dataclasses.replace(settings, aws_vpc_id=sandbox.vpc_id, enable_endpoint_slices=True)
    caches, assumptions = Caches(watched_kinds(settings)), dict[str, None]()
    cluster, stand_ins = (
        ImaginedCluster(caches, sandbox, settings, assumptions),
        StandIns(sandbox, caches, clock, assumptions),
    )
    if settings.backend_security_group:
        stand_ins.security_group(settings.backend_security_group)
    aws = Aws(Connection(sandbox.region, retries=0, transport=sandbox.send), Limiter((), clock))
    environment = Environment(settings, caches, cluster, aws, clock, wrap_facts=stand_ins.around)

    def load(manifests: Manifests) -> None:
        cluster.load(manifests)
        stand_ins.outside_balancers(View(caches, cluster.get), settings)

    if old:
        load(in_view(old, settings))  # it is deployed, and so was admitted
        unguarded = dataclasses.replace(
            settings, disable_ingress_class_annotation=False, disable_ingress_group_name_annotation=False
        )
        Run(dataclasses.replace(environment, settings=unguarded), progress).finish()
        environment = dataclasses.replace(environment, dry_run=True)
        # What could not be read of the old set would look as if it were being created.
        unread = [found for found in old.findings if found.problem.blocking]
        new = dataclasses.replace(new, findings=unread + new.findings)
    new = admit(new, caches, settings, load)
    run = Run(environment, progress)
    run.finish()
    return run.results("from" if old else "create", new, list(assumptions))
