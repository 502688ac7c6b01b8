"""The last links of a chain: from a binding through its endpoints and the node rules to each target's health."""

import ipaddress
from collections.abc import Iterator

from pkg.aws import lookups
from pkg.aws.targets import read_health
from pkg.backend.resolver import Backend, Resolution, resolve
from pkg.k8s.bindings import Binding
from pkg.k8s.meta import Json
from pkg.k8s.pods import POD, Pod
from pkg.model.problems import ConfigError, Undetermined
from pkg.model.stack import Target
from pkg.model.targets import Health
from pkg.networking.interfaces import Host
from pkg.tools.diagnose.steps import Step, broken, ok, unchecked, unless_refused
from pkg.tools.plan.pipeline import Pipeline

_REMEDIES = {
    "Target.ResponseCodeMismatch": "Make {check} answer with a success code, or change the check's path or codes",
    "Target.Timeout": "See that the pod listens on all addresses, and no NetworkPolicy or ACL blocks {check}",
    "Target.FailedHealthChecks": "See that the pod answers {check}",
    "Target.NotInUse": "Attach the group to a listener, and give the load balancer a subnet in the target's zone",
}


def binding_steps(pipeline: Pipeline, binding: Binding, depth: int, only: Pod | None = None) -> Iterator[Step]:
    """Yields the links from a binding to each of its targets, or with `only` to those of that pod."""
    return unless_refused(f"the targets of {binding.ref}", _binding_steps(pipeline, binding, depth, only), depth)


def _binding_steps(pipeline: Pipeline, binding: Binding, depth: int, only: Pod | None) -> Iterator[Step]:
    spec = binding.spec
    aws = pipeline.aws.as_role(spec.iam_role_arn_to_assume, spec.assume_role_external_id)
    groups = lookups.describe(aws, lookups.GROUP, [spec.target_group_arn or spec.target_group_name])
    if not groups:
        yield broken(f"The target group of {binding.ref} does not exist", "Correct the binding, or delete it", depth)
        return
    group = groups[0]
    yield ok(
        f"{binding.ref} fills {group['TargetGroupName']} from {binding.service_key}:{spec.service_ref.port}", depth
    )
    try:
        resolution = resolve(binding, pipeline.view, pipeline.caches[POD], pipeline.settings)
    except Undetermined:
        raise
    except ConfigError as fault:
        yield broken(fault.wrong, fault.remedy, depth + 1)
        return
    targets = {
        target: backend
        for target, backend in resolution.targets.items()
        if only is None or backend.pod is None or backend.pod.key == only.key
    }
    if not targets:
        yield _without_targets(pipeline, binding, resolution, only, depth + 1)
        return
    health = read_health(aws, group["TargetGroupArn"])
    closed = {} if spec.iam_role_arn_to_assume else _closed(pipeline, group, targets)
    if spec.iam_role_arn_to_assume:
        yield unchecked(
            "the node rules", "the load balancer is in another account", "See them in the AWS console", depth + 1
        )
    for target, backend in sorted(targets.items()):
        yield _target(binding, group, target, backend, health.get(target), closed.get(target), depth + 1)


def _without_targets(
    pipeline: Pipeline, binding: Binding, resolution: Resolution, only: Pod | None, depth: int
) -> Step:
    """Says why the binding has no target."""
    service = resolution.service
    assert service
    if binding.spec.target_type == "instance":
        return broken(
            "No node can be a target", "Check the nodes' readiness, taints and labels, and the node selector", depth
        )
    selected = [
        pod
        for pod in pipeline.caches[POD].all()
        if pod.namespace == service.namespace and service.selects(pod.metadata.labels)
    ]
    pods = [only] if only else selected
    if not pods:
        selector = ",".join(f"{key}={value}" for key, value in service.spec.selector.items()) or "(none)"
        return broken(
            f"{service.ref} has no endpoints: no pod matches its selector {selector}",
            "Start the pods, or correct it",
            depth,
        )
    if ready := [pod for pod in pods if pod.containers_ready and not pod.deleting]:
        return broken(
            f"{ready[0].ref} is ready, but is no endpoint of this port",
            "Compare targetPort with the pod's ports",
            depth,
        )
    return broken(
        f"{pods[0].ref} is terminating, or its containers are not ready",
        "See `kubectl describe pod` for its probes",
        depth,
    )


def _closed(pipeline: Pipeline, group: Json, targets: dict[Target, Backend]) -> dict[Target, str]:
    """Returns the targets whose security groups keep the load balancer out, each with the reason."""
    balancers = lookups.describe(pipeline.aws, lookups.BALANCER, group.get("LoadBalancerArns", ()))
    sources = {group_id for balancer in balancers for group_id in balancer.get("SecurityGroups", ())}
    hosts = [
        Host(backend.node, target.id, backend.pod.has_own_interface) if backend.pod else Host(backend.node)
        for target, backend in targets.items()
    ]
    interfaces = pipeline.interfaces.groups_of(hosts) if balancers else [()] * len(hosts)
    rules = lookups.security_groups_by_id(pipeline.aws, {group_id for groups in interfaces for group_id in groups})
    vpc = [ipaddress.ip_network(cidr) for family in ("ipv4", "ipv6") for cidr in pipeline.discovery.vpc_cidrs(family)]

    def may_include_balancer(source: str) -> bool:
        """A prefix list is not looked into. Where it lacks the load balancer, the health checks tell."""
        if "/" in source:
            return any(ipaddress.ip_network(source, strict=False).overlaps(block) for block in vpc)
        return source in sources or not source.startswith("sg-")

    closed = {}
    for target, groups in zip(targets, interfaces, strict=True):
        check = group["HealthCheckPort"]
        for port in {target.port, int(check) if check.isdecimal() else target.port} if groups else ():
            admitting = (rule for group_id in groups if group_id in rules for rule in rules[group_id].permissions)
            if not any(
                (rule.protocol == "-1" or rule.from_port <= port <= rule.to_port) and may_include_balancer(rule.source)
                for rule in admitting
            ):
                closed[target] = f"port {port} of {' and '.join(groups)} is closed to the load balancer"
    return closed


def _target(
    binding: Binding,
    group: Json,
    target: Target,
    backend: Backend,
    health: Health | None,
    closed: str | None,
    depth: int,
) -> Step:
    node, pod = backend
    name = f"{target} ({pod.ref if pod else node and node.ref})"
    shut = ""
    if pod and pod.waits_for(binding.gate):
        condition = pod.gate_condition(binding.gate)
        shut = f". Its gate is shut ({condition.reason})" if condition else ". Its gate is shut"
    if health is None or not health.registered:
        return broken(f"{name} is not registered{shut}", "See the binding's events, and that a controller leads", depth)
    if closed:
        return broken(
            f"{name} is {health.state}: {closed}{shut}", "Add the rule, or let the controller manage node rules", depth
        )
    if health.reason == "Target.HealthCheckDisabled":
        return unchecked(f"the health of {name}", "its group has no health checks", "Switch them on", depth)
    if health.state == "initial":
        return unchecked(f"the health of {name}", f"it has its first health checks{shut}", "Wait for them", depth)
    if not health.healthy:
        check = " ".join(
            filter(None, (group["HealthCheckProtocol"], group.get("HealthCheckPath"), f"on {group['HealthCheckPort']}"))
        )
        remedy = _REMEDIES.get(health.reason, "See the target group in the AWS console").format(check=check)
        return broken(f"{name} is {health.state}: {health.description or health.reason}{shut}", remedy, depth)
    if shut:
        return broken(f"{name} is healthy{shut}", "See that a controller leads, and may patch pods/status", depth)
    if pod and binding.gate not in pod.gates:
        why = "its namespace opts out, or the webhook did not see it or its Service when it was created"
        return ok(f"{name} is healthy, and has no readiness gate: {why}", depth)
    return ok(f"{name} is healthy", depth)
