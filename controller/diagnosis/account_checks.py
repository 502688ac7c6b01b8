"""`lbc doctor`'s checks of AWS: subnets, the nodes' security groups, and resources that have lost their owner."""

from collections.abc import Iterator

from controller.diagnosis.steps import Step, broken, ok, warning
from controller.pipeline import Pipeline
from controller.planning.document import stack_label
from controller.planning.run import Run
from pkg.k8s.core import NODE
from pkg.model.network import SubnetRequest
from pkg.model.problems import ConfigError
from pkg.networking.interfaces import Host


def credentials(pipeline: Pipeline) -> Iterator[Step]:
    vpc_id = pipeline.settings.aws_vpc_id
    if pipeline.discovery.vpc_cidrs("ipv4"):
        yield ok(f"These AWS credentials can read {vpc_id}. The controller's own may differ")
    else:
        yield broken(f"These AWS credentials do not see {vpc_id}", "Use the cluster's account and region")


def subnets(pipeline: Pipeline) -> Iterator[Step]:
    for scheme in ("internal", "internet-facing"):
        try:
            found = pipeline.discovery.subnets(SubnetRequest("application", scheme, "ipv4"))
            yield ok(f"An {scheme} load balancer gets subnets in {', '.join(sorted(subnet.zone for subnet in found))}")
        except ConfigError as fault:
            is_default = scheme == pipeline.settings.default_load_balancer_scheme
            yield (broken if is_default else warning)(f"For an {scheme} ALB, {fault.wrong}", fault.remedy)


def node_groups(pipeline: Pipeline) -> Iterator[Step]:
    nodes = [node for node in pipeline.caches[NODE].all() if node.instance_id]
    groups = pipeline.interfaces.groups_for_rules([Host(node) for node in nodes])
    faults = {found.remedy: found for found in groups if isinstance(found, ConfigError)}
    yield from (broken(f"Node rules have no place: {fault.wrong}", fault.remedy) for fault in faults.values())
    if not faults:
        named = ", ".join(sorted({str(found) for found in groups if found}))
        yield ok(f"Node rules go to {named or 'no group: there is no EC2 node'}")


def orphans(pipeline: Pipeline) -> Iterator[Step]:
    sources = {found.source.prefix: found.source for found in pipeline.stacks}
    view, steps = pipeline.view, []
    for live in sorted(pipeline.inventory.stacks(), key=lambda found: found.id):
        source = sources.get(live.id.prefix)
        if source and live.has_resources and pipeline.scope.sees(live) and live.id not in source.stacks(live.id, view):
            names = ", ".join(sorted({entry.resource.name for entry in live.entries.values() if not entry.parent}))
            steps.append(
                warning(
                    f"{stack_label(live.id)} has gone, and left {names}",
                    "Create it again and delete it, unless it was retained on purpose",
                )
            )
    yield from steps or [ok("Every resource with this cluster's tag has its owner")]


def takeovers(run: Run) -> Iterator[Step]:
    run.finish(stacks_only=True)
    held = {
        stack_id: problem
        for stack_id, result in sorted(run.stacks.items())
        for problem in result.problems
        if problem.field == "takeover"
    }
    for stack_id, problem in held.items():
        yield warning(f"{stack_label(stack_id)}: {problem.wrong}", problem.remedy)
    if not held:
        yield ok("The takeover guard holds nothing back")
