"""Running a pipeline to its end on this thread, and collecting what it did or would do."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import msgspec

from pkg.annotations import own
from pkg.building.context import Build, Standing
from pkg.building.pausing import asks_for_pause
from pkg.deploy.change import Change
from pkg.deploy.environment import Environment, Pass
from pkg.deploy.observe.observed import Observed
from pkg.deploy.plan.records import live_with_owners
from pkg.gateway.build import DRY_RUN
from pkg.k8s.accelerators import GLOBAL_ACCELERATOR
from pkg.k8s.bindings import BINDING, Binding
from pkg.k8s.gateway import GATEWAY
from pkg.k8s.ingress import INGRESS
from pkg.k8s.meta import Json, Ref
from pkg.model.overlap import shadowed
from pkg.model.problems import Problem
from pkg.model.stack import Stack, StackId, Target
from pkg.runtime.clock import SkippingClock
from pkg.runtime.failures import unexpected_errors
from pkg.runtime.fence import Fence
from pkg.tools.manifests.reading import Finding, Manifests
from pkg.tools.plan import quotas
from pkg.tools.plan.backends import Backends
from pkg.tools.plan.naming import stack_label
from pkg.tools.plan.pipeline import Pipeline, PipelineFactory
from pkg.tools.plan.quotas import Demand, Stated

# The clock is moved on by no more than this. Work that is due later waits for the user, or for AWS.
_MOST_SKIPPED_SECONDS = 4.0
_SHORTEST_SKIP = 0.05


@dataclass
class StackResult:
    build: Build | None = None
    changes: list[Change] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    concluded: bool = False
    is_unchanged: bool = False  # its inputs are the same on both sides, so it was built, and never deployed
    overruns: list[Demand] = field(default_factory=list)  # the quotas that its change would pass


@dataclass
class Results:
    mode: str  # create, from or live
    pipeline: Pipeline
    manifests: Manifests
    stacks: dict[StackId, StackResult]
    targets: dict[str, tuple[list[Target], list[Target]]]  # by binding: who would join, and who would leave
    node_rules: list[str]
    assumptions: list[str]
    findings: list[Finding]
    unseen: list[Finding] = field(default_factory=list)  # changes to what makes objects out of our sight
    backends: tuple[Backends, Backends] | None = None  # before and after, if anything was there before
    # By stack and host: what changes for the requests that another controller has answered until now.
    taken_over: dict[tuple[str, str], list[Json]] = field(default_factory=dict)

    def errors_in_files(self) -> list[Finding]:
        """Returns the errors, except those of objects that are only in the cluster, which may be somebody else's."""
        errors = [finding for finding in self.findings if finding.problem.blocking]
        return [error for error in errors if error.file or not error.problem.object.kind]

    def wanted(self) -> list[Stack]:
        return [result.build.stack for _, result in sorted(self.stacks.items()) if result.build and result.build.stack]


class Run:
    """One pipeline, stepped on this thread, and what its passes have reported."""

    def __init__(
        self,
        make_pipeline: PipelineFactory,
        environment: Environment,
        progress: Callable[[str], None] = lambda text: None,
    ) -> None:
        assert isinstance(environment.clock, SkippingClock)
        self._clock = environment.clock
        self._dry = environment.dry_run
        self._progress = progress
        self.stacks: dict[StackId, StackResult] = {}
        self._targets: dict[str, tuple[list[Target], list[Target]]] = {}
        self._binding_problems: dict[Ref, list[Problem]] = {}
        self._errors_before = unexpected_errors()
        tuning = dataclasses.replace(environment.tuning, audit_period=0)
        environment = dataclasses.replace(
            environment,
            tuning=tuning,
            holds_breaches=False,
            keeps_journal=False,
            observe=self._record_stack_pass,
            observe_binding=self._record_binding_pass,
        )
        self.pipeline = make_pipeline(environment, Fence(environment.clock))

    def _record_stack_pass(self, report: Pass) -> None:
        result = self.stacks.setdefault(report.stack_id, StackResult())
        result.build = report.build or result.build
        result.problems = report.problems
        result.concluded = report.concluded
        result.changes = report.changes if self._dry else result.changes + report.changes
        self._progress(f"{len(self.stacks)} planned: {report.stack_id.name}")

    def _record_binding_pass(
        self, binding: Binding, joining: list[Target], leaving: list[Target], problems: list[Problem]
    ) -> None:
        self._targets[binding.key] = joining, leaving
        self._binding_problems[binding.ref] = problems

    def live(self, stack_id: StackId) -> Stack:
        """Returns what AWS has, with the owners of its rules. The stack must have had a pass."""
        build = self.stacks[stack_id].build or Build()
        live = self.pipeline.inventory_of(stack_id).stack(stack_id).snapshot()
        state = self.pipeline.states.get(stack_id)
        # What another controller has deployed has no stored records.
        state = msgspec.structs.replace(state, members=build.members | state.members)
        return live_with_owners(build, Observed(live, (), state, now=0))

    def finish(self, *, stacks_only: bool = False) -> None:
        """Works off the queues, moving the clock on to work that is due soon, until none is left."""
        pipeline = self.pipeline
        pools = [reconciler.workers for reconciler in pipeline.stacks]
        if not stacks_only:
            pools += [pool for pool in pipeline.workers if pool not in pools and pool is not pipeline.events.workers]
        skipped = 0.0
        while True:
            has_worked = False
            for pool in pools:  # one queue at a time, so that each key has few passes
                while pool.step():
                    has_worked = True
            if has_worked:
                continue
            delays = [delay for pool in pools if (delay := pool.queue.next_due()) is not None]
            if not delays:
                break
            skip = max(min(delays), _SHORTEST_SKIP)
            skipped += skip
            if skipped > _MOST_SKIPPED_SECONDS:
                break
            self._clock.skip(skip)
        pipeline.subscriptions.close()

    def results(self, mode: str, manifests: Manifests, assumptions: list[str], stated: Stated) -> Results:
        problems: list[Problem] = []
        for stack_id, result in sorted(self.stacks.items()):
            # A builder warns every member of a quota, and knows neither what is stated nor what changes.
            problems += [problem for problem in result.problems if problem.field != quotas.QUOTA]
            problems += [*remarks_on(result), *self._check_quotas(stack_id, stated, is_first=mode == "create")]
        problems += self._unplanned()
        for ref, binding_problems in self._binding_problems.items():
            binding = self.pipeline.caches[BINDING].get(ref.key)
            # The problems of a binding that the controller made itself are shown only for a real cluster.
            if binding and (mode == "live" or not binding.stack):
                problems += binding_problems
        problems += self._ignored(manifests)
        findings = [*manifests.findings, *map(manifests.locate, dict.fromkeys(problems))]
        findings.sort(key=_errors_first)
        targets = {
            key: (joining, leaving) for key, (joining, leaving) in sorted(self._targets.items()) if joining or leaving
        }
        node_rules = self.pipeline.node_rules.preview()
        return Results(mode, self.pipeline, manifests, self.stacks, targets, node_rules, sorted(assumptions), findings)

    def _check_quotas(self, stack_id: StackId, stated: Stated, *, is_first: bool) -> list[Problem]:
        """Records the quotas that the stack would pass, and returns a warning for each that it comes near."""
        result = self.stacks[stack_id]
        if not result.build or not result.build.stack:
            return []
        before = Stack(stack_id) if is_first else self.pipeline.inventory_of(stack_id).peek(stack_id).snapshot()
        before = result.build.stack if result.is_unchanged else before
        demands = quotas.demands(before, result.build.stack, stated)
        result.overruns = [demand for demand in demands if demand.overruns]
        return [demand.warning(quotas.grown_most(result.build, before), result.build.stack) for demand in demands]

    def _unplanned(self) -> Iterator[Problem]:
        """Yields an error for whatever could not be planned, which must not pass for unchanged."""
        nobody = Ref("", "")
        for stack_id, result in sorted(self.stacks.items()):
            if not result.concluded and not any(problem.blocking for problem in result.problems):
                yield Problem(nobody, "", f"the plan of {stack_label(stack_id)} did not come to an end", "Try again")
        if unexpected_errors() > self._errors_before:
            yield Problem(nobody, "", "part of the plan failed unexpectedly", "Report it, with what is logged above")

    def _ignored(self, manifests: Manifests) -> list[Problem]:
        """Returns a warning for each object in the files that the controller makes nothing for."""
        builds = [result.build for result in self.stacks.values() if result.build]
        handled = {ref for build in builds for ref in build.standings}
        handled |= {problem.object for result in self.stacks.values() for problem in result.problems}
        fields = {INGRESS: "spec.ingressClassName", GATEWAY: "spec.gatewayClassName"}
        switched_off = "the feature gate GlobalAcceleratorController is off, so it is left out"
        idle = [
            Problem(accelerator.ref, "spec", switched_off, "Pass --feature-gates", blocking=False)
            for accelerator in manifests.of(GLOBAL_ACCELERATOR)
            if accelerator.ref not in handled
        ]
        idle += [
            Problem(
                obj.ref,
                f"annotation {DRY_RUN}",
                "it asks only for a plan, so nothing is made",
                "Remove it to deploy",
                blocking=False,
            )
            for build in builds
            for obj in build.objects(Standing.DRAFT)
        ]
        return idle + [
            Problem(
                ref,
                fields[manifest.kind],
                "its class is not this controller's, so it is left out",
                "If it should be, name or add that class",
                blocking=False,
            )
            for ref, manifest in manifests.objects.items()
            if manifest.kind in fields and ref not in handled
        ]


def _errors_first(finding: Finding) -> tuple[bool, str, int, str]:
    return not finding.problem.blocking, finding.file, finding.line, str(finding.problem)


def remarks_on(result: StackResult) -> list[Problem]:
    """Returns the warnings that only the tools give: paused objects, and rules that no request reaches."""
    wrong, remedy = "the controller makes none of its changes meanwhile", "Remove it to have them made"
    objects = result.build.objects() if result.build else []
    paused = [
        Problem(obj.ref, f"annotation {own.PAUSED.key()}", wrong, remedy, False)
        for obj in objects
        if asks_for_pause(obj)
    ]
    return [*paused, *_shadowed(result)]


def _shadowed(result: StackResult) -> list[Problem]:
    stack = result.build.stack if result.build else None
    return [
        Problem(
            rule.owner,
            "spec.rules",
            f"no request reaches its rule for {rule.describe()}: "
            f"the rule for {winner.describe()} of {winner.owner or 'the group'} comes first",
            "Change the order, or remove one",
            blocking=False,
            loses_requests=True,
        )
        for listener in (stack.listeners() if stack else ())
        for rule, winner in shadowed(listener.rules)
        if rule.owner
    ]
