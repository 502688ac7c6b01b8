"""Planning with no cluster and no account. AWS calls are answered in this process, whatever the environment holds."""

import dataclasses
from collections.abc import Callable

from pkg.aws.client import Aws
from pkg.aws.limiter import Limiter
from pkg.aws.sessions import Connection
from pkg.deploy.environment import Environment
from pkg.model.problems import Problem
from pkg.model.settings import Settings
from pkg.runtime.cache import Caches
from pkg.runtime.clock import SkippingClock
from pkg.runtime.view import View
from pkg.sandbox.account import Sandbox
from pkg.tools.manifests.opaque import changed_between
from pkg.tools.manifests.reading import Finding, Manifests
from pkg.tools.plan.admitting import admit, in_view
from pkg.tools.plan.assumed_classes import AssumedClasses
from pkg.tools.plan.assumed_services import AssumedServices
from pkg.tools.plan.backends import Backends, declared_pods
from pkg.tools.plan.imagined_cluster import ImaginedCluster
from pkg.tools.plan.pipeline import PipelineFactory
from pkg.tools.plan.run import Results, Run
from pkg.tools.plan.stand_ins import StandIns
from pkg.tools.plan.unused import Uses
from pkg.watched_kinds import watched_kinds


def plan_in_sandbox(
    make_pipeline: PipelineFactory,
    settings: Settings,
    new: Manifests,
    old: Manifests | None,
    progress: Callable[[str], None],
    sandbox: Sandbox | None = None,
) -> Results:
    """Deploys `new` into an empty sandbox. With `old`, that is deployed first, and the result is the change from it."""
    clock = SkippingClock()
    sandbox = sandbox or Sandbox(cluster_name=settings.cluster_name, clock=clock.monotonic, quotas=False)
    settings = dataclasses.replace(settings, aws_vpc_id=sandbox.vpc_id, enable_endpoint_slices=True)
    caches = Caches(watched_kinds(settings))
    assumptions: dict[str, None] = {}
    cluster = ImaginedCluster(caches, sandbox, settings, assumptions)
    stand_ins = StandIns(sandbox, caches, clock, assumptions)
    if settings.backend_security_group:
        stand_ins.security_group(settings.backend_security_group)
    aws = Aws(Connection(sandbox.region, retries=0, transport=sandbox.send), Limiter((), clock))
    environment = Environment(
        settings, caches, cluster, aws, clock, wrap_facts=stand_ins.around, judges_all_as_new=not old
    )

    def load(manifests: Manifests) -> None:
        cluster.load(manifests)
        stand_ins.outside_balancers(View(caches, cluster.get), settings)

    unseen = list(changed_between(old or Manifests(), new))
    classes = AssumedClasses(old or Manifests(), new, settings)
    assumptions.update(dict.fromkeys(classes.assumptions))
    services = AssumedServices(classes.old, classes.new)
    old, new = old and services.old, services.new

    def uses_of(run: Run) -> Uses:
        uses = Uses(run.pipeline, cluster.secrets_read)
        assumptions.update({text: None for key, text in services.assumptions.items() if uses.is_backend(key)})
        return uses

    before = None
    if old:
        load(in_view(old, settings))  # it is deployed, and so was admitted
        permissive = dataclasses.replace(
            settings, disable_ingress_class_annotation=False, disable_ingress_group_name_annotation=False
        )
        first = Run(make_pipeline, dataclasses.replace(environment, settings=permissive), progress)
        first.finish()
        before = Backends(caches, declared_pods(old), complete=False)
        environment = dataclasses.replace(environment, dry_run=True)
        unread = _undeployed(first, uses_of(first).excuse(old))
        new = dataclasses.replace(new, findings=unread + new.findings)
    new = admit(new, caches, settings, load)
    run = Run(make_pipeline, environment, progress)
    run.finish()
    new = uses_of(run).excuse(new)
    results = run.results("from" if old else "create", new, list(assumptions))
    backends = (before, Backends(caches, declared_pods(new), complete=False)) if before else None
    return dataclasses.replace(results, unseen=unseen, backends=backends)


def _undeployed(run: Run, old: Manifests) -> list[Finding]:
    """Reports the old manifests that could not be deployed.

    Their resources look as if they were being created, so a reader must know.
    """
    unread = [finding for finding in old.findings if finding.problem.blocking]
    broken = {problem.object for result in run.stacks.values() for problem in result.problems if problem.blocking}
    wrong, remedy = "it has an error in --from, so what it serves today is not known", "Compare with --live"
    return unread + [old.locate(Problem(ref, "spec", wrong, remedy, blocking=False)) for ref in sorted(broken)]
