"""Running a pipeline to its end on this thread, and collecting what it did or would do."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from pkg.annotations import own
from pkg.building.context import Build, Standing
from pkg.building.pausing import asks_for_pause
from pkg.deploy.environment import Environment, Pass
from pkg.deploy.plan.change import Change
from pkg.gateway.build import DRY_RUN
from pkg.k8s.accelerators import GLOBAL_ACCELERATOR
from pkg.k8s.bindings import BINDING, Binding
from pkg.k8s.gateway import GATEWAY
from pkg.k8s.ingress import INGRESS
from pkg.k8s.meta import Ref
from pkg.model.overlap import shadowed
from pkg.model.problems import Problem
from pkg.model.stack import Stack, StackId, Target
from pkg.runtime.clock import SkippingClock
from pkg.runtime.failures import unexpected_errors
from pkg.runtime.fence import Fence
from pkg.tools.manifests.reading import Finding, Manifests
from pkg.tools.plan.backends import Backends
from pkg.tools.plan.naming import stack_label
from pkg.tools.plan.pipeline import Pipeline, PipelineFactory

_PATIENCE = 4.0  # work that is due later waits for the user, or for AWS


@dataclass
class StackResult:
    build: Build | None = None
    changes: list[Change] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    concluded: bool = False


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

    def errors_in_files(self) -> list[Finding]:
        """Returns the errors, except those of objects that are only in the cluster, which may be somebody else's."""
        errors = [finding for finding in self.findings if finding.problem.blocking]
        return [error for error in errors if error.file or not error.problem.object.kind]

    def wanted(self) -> list[Stack]:
        return [found.build.stack for _, found in sorted(self.stacks.items()) if found.build and found.build.stack]


class Run:
    def __init__(
        self,
        make_pipeline: PipelineFactory,
        environment: Environment,
        progress: Callable[[str], None] = lambda text: None,
    ) -> None:
        assert isinstance(environment.clock, SkippingClock)
        self._clock, self._dry, self._progress = environment.clock, environment.dry_run, progress
        self.stacks: dict[StackId, StackResult] = {}
        self._targets: dict[str, tuple[list[Target], list[Target]]] = {}
        self._faults: dict[Ref, list[Problem]] = {}
        self._errors_before = unexpected_errors()
        tuning = dataclasses.replace(environment.tuning, audit_period=0)
        environment = dataclasses.replace(environment, tuning=tuning, observe=self._passed, observe_binding=self._bound)
        self.pipeline = make_pipeline(environment, Fence(environment.clock))

    def _passed(self, found: Pass) -> None:
        result = self.stacks.setdefault(found.stack_id, StackResult())
        result.build = found.build or result.build
        result.problems = found.problems
        result.concluded = found.concluded
        result.changes = found.changes if self._dry else result.changes + found.changes
        self._progress(f"{len(self.stacks)} planned: {found.stack_id.name}")

    def _bound(self, binding: Binding, joining: list[Target], leaving: list[Target], problems: list[Problem]) -> None:
        self._targets[binding.key], self._faults[binding.ref] = (joining, leaving), problems

    def finish(self, *, stacks_only: bool = False) -> None:
        pipeline = self.pipeline
        stacks = [found.workers for found in pipeline.stacks]
        others = [
            found for found in pipeline.workers if found not in stacks and found is not self.pipeline.events.workers
        ]
        if stacks_only:
            others = []
        skipped = 0.0
        while True:
            busy = False
            for workers in (*stacks, *others):  # one queue at a time, so that each key has few passes
                while workers.step():
                    busy = True
            due = min(
                (due for found in (*stacks, *others) if (due := found.queue.next_due()) is not None), default=None
            )
            if not busy and (due is None or (skipped := skipped + max(due, 0.05)) > _PATIENCE):
                break
            if not busy and due is not None:
                self._clock.skip(max(due, 0.05))
        pipeline.subscriptions.close()

    def results(self, mode: str, manifests: Manifests, assumptions: list[str]) -> Results:
        problems = [
            problem for _, found in sorted(self.stacks.items()) for problem in (*found.problems, *remarks_on(found))
        ]
        problems += self._unplanned()
        users_own = (
            found
            for ref, found in self._faults.items()
            if (b := self.pipeline.caches[BINDING].get(ref.key)) and not (b.stack and mode != "live")
        )
        problems += [problem for found in users_own for problem in found]
        findings = [*manifests.findings, *map(manifests.locate, dict.fromkeys([*problems, *self._ignored(manifests)]))]
        findings.sort(key=lambda found: (not found.problem.blocking, found.file, found.line, str(found.problem)))
        targets = {key: found for key, found in sorted(self._targets.items()) if found[0] or found[1]}
        node_rules = self.pipeline.node_rules.preview()
        return Results(mode, self.pipeline, manifests, self.stacks, targets, node_rules, sorted(assumptions), findings)

    def _unplanned(self) -> Iterator[Problem]:
        """What could not be planned must not pass for unchanged."""
        nobody = Ref("", "")
        for stack_id, result in sorted(self.stacks.items()):
            if not result.concluded and not any(problem.blocking for problem in result.problems):
                yield Problem(nobody, "", f"the plan of {stack_label(stack_id)} did not come to an end", "Try again")
        if unexpected_errors() > self._errors_before:
            yield Problem(nobody, "", "part of the plan failed unexpectedly", "Report it, with what is logged above")

    def _ignored(self, manifests: Manifests) -> list[Problem]:
        builds = [found.build for found in self.stacks.values() if found.build]
        judged = {ref for build in builds for ref in build.standings}
        judged |= {problem.object for found in self.stacks.values() for problem in found.problems}
        fields = {INGRESS: "spec.ingressClassName", GATEWAY: "spec.gatewayClassName"}
        gate = "the feature gate GlobalAcceleratorController is off, so it is left out"
        idle = [
            Problem(found.ref, "spec", gate, "Pass --feature-gates", False)
            for found in manifests.of(GLOBAL_ACCELERATOR)
            if found.ref not in judged
        ]
        idle += [
            Problem(
                obj.ref,
                f"annotation {DRY_RUN}",
                "it asks only for a plan, so nothing is made",
                "Remove it to deploy",
                False,
            )
            for build in builds
            for obj in build.objects(Standing.DRAFT)
        ]
        return idle + [
            Problem(
                ref,
                fields[found.kind],
                "its class is not this controller's, so it is left out",
                "If it should be, name or add that class",
                False,
            )
            for ref, found in manifests.objects.items()
            if found.kind in fields and ref not in judged
        ]


def remarks_on(result: StackResult) -> list[Problem]:
    """What a plan can tell, and a pass of the controller does not look for."""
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
