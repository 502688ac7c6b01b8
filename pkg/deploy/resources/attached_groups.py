"""When a load balancer may drop a security group. Its targets may admit it only by that group."""

from pkg.deploy.plan.comparison import Comparison
from pkg.k8s.bindings import peer_groups
from pkg.model.stack import LoadBalancer

_MOST_GROUPS = 5  # of one load balancer


def what_needs_old_groups(comparison: Comparison, live: LoadBalancer, wanted: LoadBalancer) -> str:
    """Returns what the dropping of security groups waits for, or nothing if it need not wait.

    An old group also admits clients. So it stays only if the new ones shut nobody out: guards win over traffic.
    """
    both = {*live.security_groups, *wanted.security_groups}
    if not len(wanted.security_groups) < len(both) <= _MOST_GROUPS or not _admits_everybody(comparison, wanted):
        return ""
    serving = {group for listener in live.listeners for group in listener.forwarded_groups()}
    bindings = {binding.spec.target_group_arn: binding for binding in comparison.observed.bindings}
    final = comparison.final.forwarded_groups()
    for arn in sorted(serving - final):
        if arn not in bindings or set(peer_groups(bindings[arn])).isdisjoint(wanted.security_groups):
            return "the old targets to hand over"
    for group in comparison.wanted.target_groups:
        if group.arn in serving and group.binding and group.binding.spec.networking:
            binding = bindings.get(group.arn)
            names_a_new_group = binding and not set(peer_groups(binding)).isdisjoint(wanted.security_groups)
            is_reconciled = binding and binding.status.observed_generation == binding.metadata.generation
            is_ready = binding and not any(
                condition.type == "Ready" and condition.status != "True" for condition in binding.status.conditions
            )
            if not (names_a_new_group and is_reconciled and is_ready):
                return "the node rules to admit the new security group"
    return ""


def _admits_everybody(comparison: Comparison, balancer: LoadBalancer) -> bool:
    """Whether our own security group opens each of the load balancer's final ports to all clients."""
    groups = (group for group in comparison.final.security_groups if group.arn in balancer.security_groups)
    open_ports = {(rule.from_port, rule.source) for group in groups for rule in group.permissions}
    everybody = ["0.0.0.0/0"] if balancer.ip_address_type == "ipv4" else ["0.0.0.0/0", "::/0"]
    final = next(other for other in comparison.final.load_balancers if other.arn == balancer.arn)
    needed = {(listener.port, source) for listener in final.listeners for source in everybody}
    return bool(needed) and needed <= open_ports
