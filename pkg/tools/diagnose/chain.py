"""The chain from an object to the health of each of its targets."""

import contextlib
from collections.abc import Iterator

from pkg.ingress.classification import classify
from pkg.k8s.bindings import BINDING, Binding
from pkg.k8s.core import SERVICE, Service
from pkg.k8s.gateway import Route
from pkg.k8s.ingress import Ingress
from pkg.k8s.meta import Object, Ref
from pkg.k8s.pods import Pod
from pkg.model.owner import UNKNOWN_OWNER
from pkg.model.stack import StackId
from pkg.runtime.priority import RequeueAfter
from pkg.tools.diagnose.stack_chain import Focus, StackChain, is_group
from pkg.tools.diagnose.steps import Step, broken, ok, unchecked
from pkg.tools.diagnose.targets import binding_steps
from pkg.tools.directory import Directory
from pkg.tools.plan.naming import stack_label
from pkg.tools.plan.run import Run


def explain_object(run: Run, ref: Ref, source: str | None) -> Iterator[Step]:
    pipeline = run.pipeline
    cache = next((cache for cache in pipeline.caches if cache.kind.name == ref.kind), None)
    obj = pipeline.caches.find(ref)
    if cache is not None and not cache.readable:
        why = f"{cache.kind.plural} have no CRD, or you may not list them"
        yield unchecked(str(ref), why, "Run `lbc doctor`", fails=True)
    elif cache is None:
        yield unchecked(str(ref), "the controller does not watch that kind", "Check its feature gates", fails=True)
    elif obj is None:
        yield broken(f"There is no {ref}", "Check the name, and give the namespace with -n")
    elif isinstance(obj, Pod):
        yield from _pod(run, obj)
    elif isinstance(obj, Binding):
        yield from binding_steps(pipeline, obj, 0)
    elif steps := list(_in_its_stacks(run, obj, source)):
        yield from steps
    elif isinstance(obj, Service) and (bindings := pipeline.caches[BINDING].find("service", ref.key)):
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


def plan_stack(run: Run, stack_id: StackId) -> bool:
    """Makes a dry pass over the stack. Returns False if no object belongs to it."""
    for reconciler in run.pipeline.stacks:
        if reconciler.source.prefix == stack_id.prefix and stack_id not in run.stacks:
            with contextlib.suppress(RequeueAfter):  # its result then says that it was not concluded
                reconciler.reconcile(stack_id.name)
    return stack_id in run.stacks


def _in_its_stacks(run: Run, obj: Object, source: str | None) -> Iterator[Step]:
    # A Gateway answers for its routes too. The others answer only for their own part of the stack.
    focus = Focus(obj.ref if isinstance(obj, Ingress | Service | Route) else UNKNOWN_OWNER, source)
    for stack_id in sorted(Directory(run.pipeline.caches, run.pipeline.settings).stacks_of(obj)):
        if plan_stack(run, stack_id):
            place = f", in {stack_label(stack_id)}" if is_group(stack_id) or isinstance(obj, Route) else ""
            yield ok(f"{obj.ref} is this controller's{place}")
            yield from StackChain(run, stack_id, focus).steps()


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
