"""The chain from an object to the health of each of its targets."""

from collections.abc import Iterator
from typing import Any

from pkg.ingress.classification import classify
from pkg.k8s.accelerators import GLOBAL_ACCELERATOR, GlobalAccelerator
from pkg.k8s.bindings import BINDING
from pkg.k8s.core import SERVICE, Service
from pkg.k8s.gateway import GATEWAY, ROUTES, Gateway
from pkg.k8s.ingress import INGRESS, Ingress
from pkg.k8s.meta import Kind, Object
from pkg.k8s.pods import POD, Pod
from pkg.model.names import name_in
from pkg.model.owner import UNKNOWN_OWNER, Owner, could_own
from pkg.model.routing import groups_of
from pkg.model.stack import Stack, StackId, is_reference
from pkg.service.classification import group_of
from pkg.tools.diagnose.add_ons import accelerator_steps, certificate_steps, publication_steps
from pkg.tools.diagnose.entrance import entrance_steps, request_steps
from pkg.tools.diagnose.steps import Step, broken, ok, unchecked, unless_refused, warning
from pkg.tools.diagnose.targets import binding_steps
from pkg.tools.plan.naming import stack_label
from pkg.tools.plan.pipeline import Pipeline
from pkg.tools.plan.run import Run, StackResult, remarks_on

KINDS: dict[str, Kind[Any]] = {
    "ingress": INGRESS,
    "service": SERVICE,
    "gateway": GATEWAY,
    "binding": BINDING,
    "pod": POD,
    "accelerator": GLOBAL_ACCELERATOR,
}


def explain(run: Run, kind: Kind[Any], key: str) -> Iterator[Step]:
    """Yields each link between the object and its targets, in the order that a request passes them."""
    pipeline = run.pipeline
    obj = pipeline.caches[kind].get(key) if kind in pipeline.caches else None
    if kind in pipeline.caches and not pipeline.caches[kind].readable:
        why = f"{kind.plural} have no CRD, or you may not list them"
        yield unchecked(f"{kind.name} {key}", why, "Run `lbc doctor`", fails=True)
    elif obj is None:
        yield broken(f"There is no {kind.name} {key}", "Check the name, and give the namespace with -n")
    elif isinstance(obj, Pod):
        yield from _pod(run, obj)
    elif kind is BINDING:
        yield from binding_steps(pipeline, obj, 0)
    elif stacks := _plan_stacks_of(run, obj):
        for stack_id in stacks:
            yield from unless_refused("its load balancer", _stack(run, obj, stack_id, run.stacks[stack_id]), 1)
    elif kind is SERVICE and (bindings := pipeline.caches[BINDING].find("service", key)):
        yield ok(f"{obj.ref} has no load balancer of its own, and is behind {len(bindings)} target group(s)")
        for binding in bindings:
            yield from binding_steps(pipeline, binding, 1)
    elif isinstance(obj, Ingress) and (fault := classify(obj, pipeline.view, pipeline.settings).fault):
        yield broken(f"{obj.ref}: {fault.field}: {fault.wrong}", fault.remedy)
    else:
        yield broken(
            f"{obj.ref} is not this controller's, and is behind no target group",
            "Check its class, or name it in an Ingress or route",
        )


def _plan_stacks_of(run: Run, obj: Object) -> list[StackId]:
    """Makes a dry pass over each stack that the object belongs to, and returns their ids."""
    stacks = []
    for reconciler in run.pipeline.stacks:
        source = reconciler.source
        if source.kind.name != obj.KIND:
            continue
        for stack_id in sorted(source.stacks(StackId(source.prefix, obj.key), run.pipeline.view)):
            reconciler.reconcile(stack_id.name)
            stacks.append(stack_id)
    return stacks


def _stack(run: Run, obj: Object, stack_id: StackId, result: StackResult) -> Iterator[Step]:
    pipeline = run.pipeline
    # An Ingress or Service answers only for its own part of the stack. A Gateway answers for its routes too.
    own_part_only = isinstance(obj, Ingress | Service)
    is_group = "/" not in stack_id.name or bool(group_of(stack_id))
    yield ok(f"{obj.ref} is this controller's" + (f", in {stack_label(stack_id)}" if is_group else ""))
    yield from _problems(pipeline, obj, result, own_part_only=own_part_only)
    live = pipeline.inventory_of(stack_id).stack(stack_id).snapshot()
    if isinstance(obj, GlobalAccelerator):
        yield from accelerator_steps(pipeline, live, 1)
    elif result.build and result.build.stack:
        yield from certificate_steps(pipeline, result.build.stack, obj.ref, 1)
    if not live.load_balancers and not isinstance(obj, GlobalAccelerator):
        yield broken(
            "It has no load balancer", "Mend what is shown above, or see the controller's log and `lbc doctor`", 1
        )
    for balancer in live.load_balancers:
        ports = ", ".join(f"{listener.protocol} {listener.port}" for listener in balancer.listeners) or "nothing"
        text = f"{balancer.name} ({balancer.scheme}) is at {balancer.dns_name}, and listens on {ports}"
        if balancer.provisioning:
            yield broken(f"{text}, but is not active yet", "Wait a few minutes", 1)
        elif balancer.failed:
            yield broken(f"{text}, but AWS says that it has failed", "See the controller's log", 1)
        else:
            yield ok(text, 1)
        yield from unless_refused("its security groups", entrance_steps(pipeline, balancer, 1), 1)
        yield from publication_steps(balancer, 1)
    if result.build and result.build.stack and live.load_balancers:
        yield from request_steps(pipeline, result.build.stack, live, obj.ref if own_part_only else UNKNOWN_OWNER, 1)
    if pending := [
        change for change in result.changes if obj.ref in change.owners or not (own_part_only and change.owners)
    ]:
        text = f"AWS is {len(pending)} change(s) behind the spec. The first: {pending[0]}"
        yield warning(text, "If it stays so, see the events of the object and the controller's log", 1)
    wanted = result.build.stack if result.build else None
    built_for = {group.id: group.owner for group in wanted.target_groups} if wanted else {}
    own_arns = set()
    for group in live.target_groups:
        is_its_own = built_for[group.id] == obj.ref if group.id in built_for else could_own(obj.ref, group)
        if is_its_own or not (own_part_only and is_group):
            own_arns.add(group.arn)
    for arn in _outside_groups(wanted, live, obj.ref if own_part_only else UNKNOWN_OWNER):
        if not (bindings := pipeline.caches[BINDING].find("arn", arn)):
            yield unchecked(f"the targets of {name_in(arn)}", "no binding fills it", "See it in the AWS console", 1)
        for binding in bindings:
            yield from binding_steps(pipeline, binding, 1)
    for group in live.target_groups:
        if group.arn not in own_arns or group.target_type == "alb":
            continue
        bindings = pipeline.caches[BINDING].find("arn", group.arn)
        if not bindings:
            yield broken(f"The target group {group.name} has no binding", "See the controller's log", 1)
        for binding in bindings:
            yield from binding_steps(pipeline, binding, 1)


def _problems(pipeline: Pipeline, obj: Object, result: StackResult, *, own_part_only: bool) -> Iterator[Step]:
    for problem in (*result.problems, *remarks_on(result)):
        text = f"{problem.object}: {problem.field}: {problem.wrong}"
        if own_part_only and problem.object != obj.ref:
            continue
        if problem.undetermined:
            yield unchecked(str(problem.object), problem.wrong, "Run this with the right to read that", 1, fails=True)
        else:
            yield (broken if problem.blocking or problem.loses_requests else warning)(text, problem.remedy, 1)
    for kind in ROUTES.values() if isinstance(obj, Gateway) else ():
        if kind in pipeline.caches and not pipeline.caches[kind].readable and kind.name == "HTTPRoute":
            yield unchecked("its routes", f"{kind.plural} cannot be listed", "Run `lbc doctor`", 1, fails=True)


def _outside_groups(wanted: Stack | None, live: Stack, owner: Owner) -> list[str]:
    """Returns the target groups that the owner's rules forward to, and that are not the stack's own."""
    if wanted is None:
        return []
    named: set[str] = set()
    for listener in wanted.listeners():
        for rule in (*listener.rules, listener.default_rule):
            if owner in (UNKNOWN_OWNER, rule.owner):
                named |= groups_of(rule.actions)
    if wanted.id.outside_balancer:  # its default actions are somebody else's
        named -= {group for listener in wanted.listeners() for group in groups_of(listener.default_actions)}
    named -= {group.arn for group in live.target_groups}
    return sorted(group for group in named if not is_reference(group))


def _pod(run: Run, pod: Pod) -> Iterator[Step]:
    caches = run.pipeline.caches
    services = [
        service for service in caches[SERVICE].find("namespace", pod.namespace) if service.selects(pod.metadata.labels)
    ]
    bindings = {
        binding.gate: binding for service in services for binding in caches[BINDING].find("service", service.key)
    }
    if not services:
        yield broken(f"No Service selects {pod.ref}", "Compare its labels with the Service's selector")
    elif not bindings:
        yield broken(
            f"{pod.ref} is behind {services[0].ref}, which is behind no target group",
            "Name that Service in an Ingress or route",
        )
    else:
        yield ok(f"{pod.ref} is selected by {', '.join(str(service.ref) for service in services)}")
    for binding in bindings.values():
        yield from binding_steps(run.pipeline, binding, 1, pod)
    for name in (name for name in pod.gates if name not in bindings and pod.waits_for(name)):
        yield broken(
            f"Its gate for {name} is shut, and no such binding has it as a target",
            "Replace the pod, or see that the binding is made",
            1,
        )
