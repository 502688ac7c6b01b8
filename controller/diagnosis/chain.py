"""The chain from an object to the health of each of its targets."""

from collections.abc import Iterator
from typing import Any

from controller.diagnosis.add_ons import accelerator_steps, certificate_steps
from controller.diagnosis.steps import Step, broken, ok, warning
from controller.diagnosis.targets import binding_steps
from controller.planning.run import Run, StackResult
from pkg.k8s.accelerators import GLOBAL_ACCELERATOR, GlobalAccelerator
from pkg.k8s.bindings import BINDING
from pkg.k8s.core import SERVICE
from pkg.k8s.gateway import GATEWAY
from pkg.k8s.ingress import INGRESS
from pkg.k8s.meta import Kind, Object
from pkg.k8s.pods import POD, Pod
from pkg.model.stack import StackId

KINDS: dict[str, Kind[Any]] = {
    "ingress": INGRESS,
    "service": SERVICE,
    "gateway": GATEWAY,
    "binding": BINDING,
    "pod": POD,
    "accelerator": GLOBAL_ACCELERATOR,
}


def explain(run: Run, kind: Kind[Any], key: str) -> Iterator[Step]:
    pipeline = run.pipeline
    obj = pipeline.caches[kind].get(key) if kind in pipeline.caches else None
    if obj is None:
        yield broken(f"There is no {kind.name} {key}", "Check the name, and give the namespace with -n")
    elif isinstance(obj, Pod):
        yield from _pod(run, obj)
    elif kind is BINDING:
        yield from binding_steps(pipeline, obj, 0)
    elif stacks := _judge(run, obj):
        for stack_id in stacks:
            yield from _stack(run, obj, stack_id, run.stacks[stack_id])
    elif kind is SERVICE and (bindings := pipeline.caches[BINDING].find("service", key)):
        yield ok(f"{obj.ref} has no load balancer of its own, and is behind {len(bindings)} target group(s)")
        for binding in bindings:
            yield from binding_steps(pipeline, binding, 1)
    else:
        yield broken(
            f"{obj.ref} is not this controller's, and is behind no target group",
            "Check its class, or name it in an Ingress or route",
        )


def _judge(run: Run, obj: Object) -> list[StackId]:
    view, stacks = run.pipeline.view, []
    for reconciler in (found for found in run.pipeline.stacks if found.source.kind.name == obj.KIND):
        for stack_id in sorted(reconciler.source.stacks(StackId(reconciler.source.prefix, obj.key), view)):
            reconciler.reconcile(stack_id.name)
            stacks.append(stack_id)
    return stacks


def _stack(run: Run, obj: Object, stack_id: StackId, result: StackResult) -> Iterator[Step]:
    pipeline, shared = run.pipeline, INGRESS.name == obj.KIND
    yield ok(
        f"{obj.ref} is this controller's" + (f", in the group {stack_id.name}" if "/" not in stack_id.name else "")
    )
    for problem in (found for found in result.problems if found.object == obj.ref or not shared):
        yield (broken if problem.blocking else warning)(
            f"{problem.object}: {problem.field}: {problem.wrong}", problem.remedy, 1
        )
    live = pipeline.inventory_of(stack_id).stack(stack_id).snapshot()
    if isinstance(obj, GlobalAccelerator):
        yield from accelerator_steps(pipeline, live, 1)
    elif result.build and result.build.stack:
        yield from certificate_steps(pipeline, result.build.stack, str(obj.ref), 1)
    if not live.load_balancers and not isinstance(obj, GlobalAccelerator):
        yield broken(
            "It has no load balancer", "Mend what is shown above, or see the controller's log and `lbc doctor`", 1
        )
    for balancer in live.load_balancers:
        ports = ", ".join(f"{found.protocol} {found.port}" for found in balancer.listeners) or "nothing"
        text = f"{balancer.name} ({balancer.scheme}) is at {balancer.dns_name}, and listens on {ports}"
        yield (
            broken(f"{text}, but is not active yet", "Wait a few minutes", 1) if balancer.provisioning else ok(text, 1)
        )
    if pending := [
        change for change in result.changes if str(obj.ref) in change.owners or not (shared and change.owners)
    ]:
        text = f"AWS is {len(pending)} change(s) behind the spec. The first: {pending[0]}"
        yield warning(text, "If it stays so, see the events of the object and the controller's log", 1)
    ids = {group.arn for group in live.target_groups if group.id.startswith(f"{obj.key}-") or not shared}
    if shared and result.build and result.build.stack:  # a name may be the start of another member's
        others = {group.id for group in result.build.stack.target_groups if group.owner != str(obj.ref)}
        ids -= {group.arn for group in live.target_groups if group.id in others}
    for group in (found for found in live.target_groups if found.arn in ids and found.target_type != "alb"):
        bindings = pipeline.caches[BINDING].find("arn", group.arn)
        if not bindings:
            yield broken(f"The target group {group.name} has no binding", "See the controller's log", 1)
        for binding in bindings:
            yield from binding_steps(pipeline, binding, 1)


def _pod(run: Run, pod: Pod) -> Iterator[Step]:
    caches = run.pipeline.caches
    services = [
        found for found in caches[SERVICE].find("namespace", pod.namespace) if found.selects(pod.metadata.labels)
    ]
    bindings = {found.gate: found for service in services for found in caches[BINDING].find("service", service.key)}
    if not services:
        yield broken(f"No Service selects {pod.ref}", "Compare its labels with the Service's selector")
    elif not bindings:
        yield broken(
            f"{pod.ref} is behind {services[0].ref}, which is behind no target group",
            "Name that Service in an Ingress or route",
        )
    else:
        yield ok(f"{pod.ref} is selected by {', '.join(str(found.ref) for found in services)}")
    for binding in bindings.values():
        yield from binding_steps(run.pipeline, binding, 1, pod)
    for name in (name for name in pod.gates if name not in bindings and pod.waits_for(name)):
        yield broken(
            f"Its gate for {name} is shut, and no such binding has it as a target",
            "Replace the pod, or see that the binding is made",
            1,
        )
