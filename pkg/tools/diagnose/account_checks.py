"""`lbc doctor`'s checks of AWS: subnets, the nodes' security groups, and resources that have lost their owner."""

from collections.abc import Iterator
from functools import partial

from pkg.aws import lookups
from pkg.backend import takeover
from pkg.k8s.bindings import BINDING
from pkg.k8s.core import NODE
from pkg.model.judge.case import UNGUARDED
from pkg.model.network import SubnetRequest
from pkg.model.problems import ConfigError, Undetermined
from pkg.model.stack import StackId
from pkg.networking.interfaces import Host
from pkg.tools.diagnose.steps import Step, broken, ok, unchecked, warning
from pkg.tools.directory import was_retained
from pkg.tools.plan.live import Cluster
from pkg.tools.plan.naming import stack_label
from pkg.tools.plan.pipeline import Pipeline
from pkg.tools.plan.run import Run


def credentials(pipeline: Pipeline) -> Iterator[Step]:
    vpc_id = pipeline.settings.aws_vpc_id
    if pipeline.discovery.vpc_cidrs("ipv4"):
        yield ok(f"These AWS credentials can read {vpc_id}. The controller's own may differ")
    else:
        yield broken(f"These AWS credentials do not see {vpc_id}", "Use the cluster's account and region")


def subnets(pipeline: Pipeline) -> Iterator[Step]:
    for scheme in ("internal", "internet-facing"):
        try:
            chosen = pipeline.discovery.subnets(SubnetRequest("application", scheme, "ipv4"))
            yield ok(f"An {scheme} load balancer gets subnets in {', '.join(sorted(subnet.zone for subnet in chosen))}")
        except Undetermined:
            raise
        except ConfigError as fault:
            is_default = scheme == pipeline.settings.default_load_balancer_scheme
            yield (broken if is_default else warning)(f"For an {scheme} ALB, {fault.wrong}", fault.remedy)


def node_groups(pipeline: Pipeline) -> Iterator[Step]:
    """Checks that each EC2 node has a security group that node rules can go to."""
    nodes = [node for node in pipeline.caches[NODE].all() if node.instance_id]
    groups_or_faults = pipeline.interfaces.groups_for_rules([Host(node) for node in nodes])
    faults_by_remedy = {fault.remedy: fault for fault in groups_or_faults if isinstance(fault, ConfigError)}
    for fault in faults_by_remedy.values():
        yield broken(f"Node rules have no place: {fault.wrong}", fault.remedy)
    if not faults_by_remedy:
        named = ", ".join(sorted({str(group) for group in groups_or_faults if group}))
        yield ok(f"Node rules go to {named or 'no group: there is no EC2 node'}")


def orphans(pipeline: Pipeline, cluster: Cluster) -> Iterator[Step]:
    """Looks for stacks that have resources in AWS and no object in the cluster."""
    names: dict[StackId, set[str]] = {}
    for inventory in dict.fromkeys(reconciler.inventory for reconciler in pipeline.stacks):
        for live in filter(pipeline.scope.sees, inventory.stacks()):
            names[live.id] = {entry.resource.name for entry in live.entries.values() if not entry.parent}
    for certificate in pipeline.certificates.all() if pipeline.settings.manages_certificates else ():
        if (stack_id := lookups.stack_of(certificate.tags)) and pipeline.scope.sees(pipeline.inventory.peek(stack_id)):
            names.setdefault(stack_id, set()).add(f"the certificate {certificate.name}")
    is_retained = partial(
        was_retained, cluster.client, pipeline.settings.cluster_name, cluster.options.tuning.state_namespace
    )
    sources = {reconciler.source.prefix: reconciler.source for reconciler in pipeline.stacks}
    steps = [
        _left_behind(stack_id, ", ".join(sorted(left)), is_retained(stack_id))
        for stack_id, left in sorted(names.items())
        if left and stack_id.prefix in sources
        if stack_id not in sources[stack_id.prefix].stacks(stack_id, pipeline.view)
    ]
    yield from steps or [ok("Every resource with this cluster's tag has its owner")]


def _left_behind(stack_id: StackId, names: str, is_retained: bool | None) -> Step:
    if is_retained:
        return ok(f"{stack_label(stack_id)} has gone, and has retained {names}")
    remedy = "Create it again and delete it, unless it was retained on purpose"
    return warning(f"{stack_label(stack_id)} has gone, and left {names}", remedy)


def takeovers(run: Run) -> Iterator[Step]:
    """Plans every stack, and lists the stacks and bindings whose changes the takeover guard holds."""
    run.finish(stacks_only=True)
    held = [
        problem
        for _, result in sorted(run.stacks.items())
        for problem in result.problems
        if problem.field == "takeover"
    ]
    for problem in held:
        yield broken(f"{problem.object} is held: {problem.wrong}", problem.remedy)
    unread = {
        stack_id: problem
        for stack_id, result in sorted(run.stacks.items())
        for problem in result.problems
        if problem.undetermined
    }
    for stack_id, problem in unread.items():
        yield unchecked(stack_label(stack_id), problem.wrong, "Run this with the right to read that")
    held_bindings = 0
    for binding in sorted(run.pipeline.caches[BINDING].all(), key=lambda binding: binding.key):
        if inheritance := takeover.stored(binding):
            held_bindings += 1
            yield broken(f"{binding.ref} is held: {inheritance.wrong}", takeover.REMEDY)
    if not held and not held_bindings and not unread:
        yield ok("The takeover guard holds nothing back")


def breaches(run: Run) -> Iterator[Step]:
    """Lists what serves without a guard that it asks for, and each change that the judge holds.

    Call `takeovers` first, which plans every stack.
    """
    problems = [problem for _, result in sorted(run.stacks.items()) for problem in result.problems]
    steps = [
        broken(f"{problem.object} is held: {problem.field}: {problem.wrong}", problem.remedy)
        if problem.held_for
        else warning(f"{problem.object}: {problem.field}: {problem.wrong}", problem.remedy)
        for problem in problems
        if problem.held_for or problem.reason == UNGUARDED
    ]
    yield from steps or [ok("Every object has the guards that it asks for, and no change is held")]
