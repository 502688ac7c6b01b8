"""`lbc doctor`'s checks of each object: does it have an address, serve, get applied, and go when it is deleted?"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property

from pkg.annotations import own
from pkg.aws.errors import AwsError
from pkg.aws.targets import read_health
from pkg.building.context import Build, Standing
from pkg.building.dependents import STILL_IN_USE
from pkg.building.pausing import asks_for_pause
from pkg.deploy.naming import Namer
from pkg.ingress.classification import classify
from pkg.k8s.bindings import BINDING, Binding
from pkg.k8s.gateway import ROUTES, Gateway
from pkg.k8s.ingress import INGRESS
from pkg.k8s.meta import Object, seconds_of
from pkg.model.accelerator import ACCELERATOR_PREFIX, Accelerator
from pkg.model.problems import Problem
from pkg.model.routing import FixedResponse, Forward, Rule, receiving_groups, text_response
from pkg.model.stack import Stack, StackId
from pkg.model.targets import Health
from pkg.tools.diagnose.steps import Step, broken, ok, unless_refused, warning
from pkg.tools.directory import Directory, addresses_of
from pkg.tools.plan.pipeline import Pipeline
from pkg.tools.plan.run import Run

_SECONDS_TO_CLEAN_UP = 120  # a deleted load balancer's network interfaces linger
_NO_LEADER = "See its events, and that a controller leads"
HealthOf = Callable[[str], Sequence[Health]]


def objects(run: Run, progress: Callable[[str], None]) -> Iterator[Step]:
    """Call `takeovers` first, which plans every stack."""
    pipeline = run.pipeline
    members = Directory(pipeline.caches, pipeline.settings).members
    health_of = cache(lambda arn: _read_health(pipeline, arn))
    steps: list[Step] = []
    for count, stack_id in enumerate(sorted(run.stacks), 1):
        progress(f"Checking stack {count} of {len(run.stacks)}")
        checks = _StackChecks(run, stack_id, health_of)
        for obj in (*members.get(stack_id, ()), *checks.routes()):
            steps += unless_refused(str(obj.ref), checks.steps(obj))
    for binding in sorted(pipeline.caches[BINDING].all(), key=lambda binding: binding.key):
        steps += unless_refused(str(binding.ref), _binding_steps(pipeline, binding), essential=False)
    for ingress in pipeline.caches[INGRESS].all():
        classification = classify(ingress, pipeline.view, pipeline.settings)
        if (fault := classification.fault) and not classification.ours and not addresses_of(ingress):
            steps.append(broken(f"{ingress.ref} has no address: {fault.wrong}", fault.remedy))
    yield from dict.fromkeys(steps) or [ok("Every object has an address and serves, and no deletion is stuck")]


def _read_health(pipeline: Pipeline, arn: str, binding: Binding | None = None) -> list[Health]:
    spec = binding.spec if binding else None
    aws = pipeline.aws.as_role(spec.iam_role_arn_to_assume, spec.assume_role_external_id) if spec else pipeline.aws
    try:
        return [health for health in read_health(aws, arn).values() if health.registered]
    except AwsError as error:
        if not error.not_found:
            raise
        return []


def _explain(obj: Object) -> str:
    return f"Run `lbc explain {obj.KIND.lower()}/{obj.key}`"


def _seconds_deleting(pipeline: Pipeline, obj: Object) -> float:
    return pipeline.discovery.clock.now() - seconds_of(obj.metadata.deletion_timestamp)


def _stuck(obj: Object, why: str, remedy: str) -> Step:
    return broken(f"{obj.ref} is stuck deleting since {obj.metadata.deletion_timestamp}: {why}", remedy)


class _StackChecks:
    def __init__(self, run: Run, stack_id: StackId, health_of: HealthOf) -> None:
        self._run = run
        self._pipeline = run.pipeline
        self._id = stack_id
        self._result = run.stacks[stack_id]
        self._build = self._result.build or Build()
        self._health_of = health_of

    @cached_property
    def _live(self) -> Stack:
        return self._run.live(self._id)

    def routes(self) -> Iterator[Object]:
        owners = (owner for owner in self._build.members if owner.kind in ROUTES)
        return filter(None, map(self._pipeline.caches.find, owners))

    def steps(self, obj: Object) -> Iterator[Step]:
        """What is held or could not be read has a check of its own."""
        problems = (problem for problem in self._result.problems if problem.object == obj.ref and problem.blocking)
        fault = next((problem for problem in problems if not problem.undetermined and not problem.held_for), None)
        standing = self._build.standings.get(obj.ref, (obj, None))[1]
        is_route = obj.KIND in ROUTES
        if standing is Standing.DRAFT:
            return
        if obj.deleting:
            yield from () if is_route else self._deletion(obj, fault)
        elif not is_route and not addresses_of(obj):
            why = f": {fault.field}: {fault.wrong}" if fault else ""
            yield broken(f"{obj.ref} has no address{why}", fault.remedy if fault else _explain(obj))
        else:
            if fault:
                yield broken(f"{obj.ref} is held: {fault.field}: {fault.wrong}", fault.remedy)
            if is_route or standing not in (None, Standing.LEAVING):
                yield from self._serving(obj)

    def _deletion(self, obj: Object, fault: Problem | None) -> Iterator[Step]:
        changes, problems = self._result.changes, self._result.problems
        in_use = (problem for problem in problems if problem.object == obj.ref and problem.reason == STILL_IN_USE)
        fault = fault or next(in_use, None)
        left = [change for change in changes if not change.cleanup and obj.ref in (change.owners or [obj.ref])]
        if asks_for_pause(obj):
            yield _stuck(obj, "it is paused", f"Remove the annotation {own.PAUSED.key()}")
        elif fault:
            yield _stuck(obj, fault.wrong, fault.remedy)
        elif left:
            waits = f", which waits for {left[0].waits_for}" if left[0].waits_for else ""
            yield _stuck(obj, f"the controller has yet to {left[0]}{waits}", _NO_LEADER)
        elif _seconds_deleting(self._pipeline, obj) > _SECONDS_TO_CLEAN_UP:
            yield _stuck(obj, f"it still has the finalizers {', '.join(obj.metadata.finalizers)}", _NO_LEADER)
        else:
            yield warning(f"{obj.ref} is being deleted, and only cleaning up is left", "Look again in two minutes")

    def _serving(self, obj: Object) -> Iterator[Step]:
        if self._id.prefix == ACCELERATOR_PREFIX:
            listeners = (listener for accelerator in self._live.of(Accelerator) for listener in accelerator.listeners)
            if not any(group.endpoints for listener in listeners for group in listener.groups):
                yield broken(f"{obj.ref} serves nothing: it has no endpoint", _explain(obj))
            return
        everybodys = _answering_rules(self._live)
        rules = [rule for rule in everybodys if rule.owner == obj.ref or obj.KIND == Gateway.KIND]
        if groups := sorted({group for rule in rules for group in receiving_groups(rule.actions)}):
            yield from self._backends(obj, groups)
        elif rules and all(map(_is_error, rules)):
            yield broken(f"{obj.ref} serves nothing: each of its rules answers with an error", _explain(obj))
        elif not rules and (not everybodys or self._asks_for_rules(obj)):
            yield broken(f"{obj.ref} serves nothing: AWS has no rule for it", _explain(obj))

    def _asks_for_rules(self, obj: Object) -> bool:
        """A member may be there only to give its group's settings."""
        record = self._build.members.get(obj.ref)
        return record is not None and any(part.rules or part.owns_default for part in record.listeners.values())

    def _backends(self, obj: Object, groups: list[str]) -> Iterator[Step]:
        to_front = {group.arn for group in self._live.target_groups if group.target_type == "alb"}
        groups = [arn for arn in groups if arn not in to_front]
        unwell = [arn for arn in groups if not any(health.healthy for health in self._health_of(arn))]
        if not unwell:
            return
        namer = Namer(self._pipeline.caches, None, None, self._live)
        lack = f"no target of {', '.join(map(namer.backend, unwell))} is healthy"
        if len(unwell) < len(groups):
            yield warning(f"{obj.ref} serves only in part: {lack}", _explain(obj))
        else:
            yield broken(f"{obj.ref} serves nothing: {lack}", _explain(obj))


def _answering_rules(live: Stack) -> list[Rule]:
    """Returns the rules and default actions, less those that only turn away what nobody has asked for."""
    rules = (rule for listener in live.listeners() for rule in (*listener.rules, listener.default_rule))
    return [
        rule for rule in rules if not rule.is_warm_up and (rule.conditions or rule.actions != (text_response("404"),))
    ]


def _is_error(rule: Rule) -> bool:
    last = rule.actions[-1]
    return last.status_code.startswith("5") if isinstance(last, FixedResponse) else isinstance(last, Forward)


def _binding_steps(pipeline: Pipeline, binding: Binding) -> Iterator[Step]:
    """Of a binding that a stack has made, only the deletion is looked at: the stack's objects answer for the rest."""
    arn, is_users = binding.spec.target_group_arn, binding.stack is None
    if binding.cleaned_up:
        return
    if binding.deleting:
        has_targets = is_users and bool(arn) and bool(_read_health(pipeline, arn, binding))
        if has_targets or _seconds_deleting(pipeline, binding) > _SECONDS_TO_CLEAN_UP:
            yield _stuck(binding, "its targets or node rules have not been removed", _NO_LEADER)
    elif is_users and arn and not any(health.healthy for health in _read_health(pipeline, arn, binding)):
        yield broken(f"{binding.ref} serves nothing: its target group has no healthy target", _explain(binding))
