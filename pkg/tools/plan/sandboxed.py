"""Planning with no cluster and no account. AWS calls are answered in this process, whatever the environment holds."""

import dataclasses
from collections.abc import Callable, Mapping

from pkg.aws.client import Aws
from pkg.aws.limiter import Limiter
from pkg.aws.sessions import Connection
from pkg.building.context import Build
from pkg.deploy.environment import Environment
from pkg.model.problems import Problem
from pkg.model.settings import Settings
from pkg.model.stack import StackId
from pkg.runtime.cache import Caches
from pkg.runtime.clock import SkippingClock
from pkg.runtime.view import View
from pkg.sandbox.account import Sandbox
from pkg.tools.manifests.reading import Finding, Manifests
from pkg.tools.plan.admitting import admit, in_view, without
from pkg.tools.plan.assumed_classes import AssumedClasses
from pkg.tools.plan.assumed_services import AssumedServices
from pkg.tools.plan.backends import Backends, declared_pods
from pkg.tools.plan.imagined_cluster import ImaginedCluster
from pkg.tools.plan.pipeline import PipelineFactory
from pkg.tools.plan.quotas import Stated
from pkg.tools.plan.run import Results, Run
from pkg.tools.plan.stand_ins import StandIns
from pkg.tools.plan.survey import Survey
from pkg.tools.plan.unused import Uses
from pkg.watched_kinds import watched_kinds


def plan_in_sandbox(
    make_pipeline: PipelineFactory,
    settings: Settings,
    new: Manifests,
    old: Manifests | None,
    progress: Callable[[str], None],
    sandbox: Sandbox | None = None,
    quotas: Stated | None = None,
) -> Results:
    """Deploys `new` into an empty sandbox. With `old`, that is deployed first, and the result is the change from it."""
    classes = AssumedClasses(old or Manifests(), new, settings)
    services = AssumedServices(classes.old, classes.new)
    before, after, stated = in_view(services.old, settings), in_view(services.new, settings), quotas or {}

    trial = _Trial(make_pipeline, settings, progress, sandbox)
    survey = trial.survey(before, after)
    too_large, refusals = survey.too_large(stated)
    before, after = without(before, too_large), without(after, too_large, refusals)
    unchanged = {key: build for key, build in survey.unchanged().items() if too_large.isdisjoint(build.standings)}
    while True:
        results = trial.plan(before if old else None, after, unchanged, stated)
        doubtful = _needing_deployment(results)
        if not doubtful:
            break
        unchanged = {stack_id: build for stack_id, build in unchanged.items() if stack_id not in doubtful}
        trial = _Trial(make_pipeline, settings, progress)
    used = (text for key, text in services.assumptions.items() if key in trial.backends)
    assumptions = sorted({*results.assumptions, *classes.assumptions, *used})
    return dataclasses.replace(results, assumptions=assumptions)


def _needing_deployment(results: Results) -> set[StackId]:
    """Returns the unchanged stacks that the verdict turns out to depend on."""
    unchanged = {stack_id: result for stack_id, result in results.stacks.items() if result.is_unchanged}
    if results.node_rules:  # one of them spans the ports of every stack
        return set(unchanged)
    # The judge takes a breach for new unless it sees that it serves already.
    return {
        stack_id
        for stack_id, result in unchanged.items()
        if any(problem.blocking or problem.held_for for problem in result.problems)
    }


class _Trial:
    """One imagined cluster and one sandbox, for one plan."""

    def __init__(
        self,
        make_pipeline: PipelineFactory,
        settings: Settings,
        progress: Callable[[str], None],
        sandbox: Sandbox | None = None,
    ) -> None:
        clock = SkippingClock()
        self._make_pipeline = make_pipeline
        self._progress = progress
        sandbox = sandbox or Sandbox(cluster_name=settings.cluster_name, clock=clock.monotonic, quotas=False)
        sandbox.enforces_security_groups = False  # files cannot show the rules that somebody else has made
        settings = dataclasses.replace(settings, aws_vpc_id=sandbox.vpc_id, enable_endpoint_slices=True)
        self._sandbox = sandbox
        self._settings = settings
        self._caches = caches = Caches(watched_kinds(settings))
        self._assumptions: dict[str, None] = {}
        self._cluster = ImaginedCluster(caches, sandbox, settings, self._assumptions)
        self._stand_ins = StandIns(sandbox, caches, clock, self._assumptions)
        if settings.backend_security_group:
            self._stand_ins.security_group(settings.backend_security_group)
        aws = Aws(Connection(sandbox.region, retries=0, transport=sandbox.send), Limiter((), clock))
        self._environment = Environment(settings, caches, self._cluster, aws, clock, wrap_facts=self._stand_ins.around)
        self.backends: set[str] = set()  # the keys of the Services that either side forwards to

    def survey(self, old: Manifests, new: Manifests) -> Survey:
        return Survey(self._make_pipeline, self._environment, self._sandbox, old, new)

    def plan(
        self, old: Manifests | None, new: Manifests, unchanged: Mapping[StackId, Build], stated: Stated
    ) -> Results:
        """The `unchanged` stacks are not deployed. They are still built, for their problems and their end states."""
        before, unread = self._deploy(old, unchanged) if old else (None, [])
        new = admit(dataclasses.replace(new, findings=unread + new.findings), self._caches, self._settings, self._load)
        run = self._run(dataclasses.replace(self._environment, dry_run=bool(old), judges_all_as_new=not old))
        for stack_id in unchanged.keys() & run.stacks.keys():
            run.stacks[stack_id] = dataclasses.replace(run.stacks[stack_id], changes=[], is_unchanged=True)
        new = self._uses(run).excuse(new)
        results = run.results("from" if old else "create", new, list(self._assumptions), stated)
        backends = (before, Backends(self._caches, declared_pods(new), complete=False)) if before else None
        return dataclasses.replace(results, backends=backends)

    def _deploy(self, old: Manifests, unchanged: Mapping[StackId, Build]) -> tuple[Backends, list[Finding]]:
        """Deploys the old side. Returns what is then behind its target groups, and what could not be deployed."""
        spared = {ref: old.objects[ref] for build in unchanged.values() for ref in build.standings}
        self._load(without(old, spared))  # it is deployed, and so was admitted
        permissive = dataclasses.replace(
            self._settings, disable_ingress_class_annotation=False, disable_ingress_group_name_annotation=False
        )
        run = self._run(dataclasses.replace(self._environment, settings=permissive))
        self._cluster.add(Manifests(spared))
        backends = Backends(self._caches, declared_pods(old), complete=False)
        for stack in filter(None, (build.stack for build in unchanged.values())):
            backends.note_uses(stack)
        return backends, _undeployed(run, self._uses(run).excuse(old))

    def _load(self, manifests: Manifests) -> None:
        self._cluster.load(manifests)
        self._stand_ins.outside_balancers(View(self._caches, self._cluster.get), self._settings)

    def _run(self, environment: Environment) -> Run:
        run = Run(self._make_pipeline, environment, self._progress)
        run.finish()
        return run

    def _uses(self, run: Run) -> Uses:
        uses = Uses(run.pipeline, self._cluster.secrets_read)
        self.backends |= uses.backends()
        return uses


def _undeployed(run: Run, old: Manifests) -> list[Finding]:
    """Reports the old manifests that could not be deployed.

    Their resources look as if they were being created, so a reader must know.
    """
    unread = [finding for finding in old.findings if finding.problem.blocking]
    broken = {problem.object for result in run.stacks.values() for problem in result.problems if problem.blocking}
    wrong, remedy = "it has an error in --from, so what it serves today is not known", "Compare with --live"
    return unread + [old.locate(Problem(ref, "spec", wrong, remedy, blocking=False)) for ref in sorted(broken)]
