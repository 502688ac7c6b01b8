"""The security groups of a shared ALB: the one by which guests' nodes admit it, and those that limit its clients."""

from pkg.annotations import alb
from pkg.building.claims import Claims, SettingError, using_setting
from pkg.building.context import Context, Facts
from pkg.building.security_groups import EVERYBODY, SecurityGroupChoice
from pkg.model.problems import ConfigError
from pkg.model.stack import BACKEND_GROUP_TAGS, CLUSTER_TAG, LoadBalancer, Stack


def admitted_by_guests(balancer: LoadBalancer, facts: Facts) -> str | None:
    """Returns the security group that stands for the ALB in a guest's node rules.

    A controller's backend group is best, since it outlasts changes to the others. In a take-over it is the new owner's
    as soon as that is attached.
    """
    owner = balancer.tags.get(CLUSTER_TAG)
    groups = facts.security_groups_by_id(balancer.security_groups).values() if owner else ()
    backend = [group for group in groups if BACKEND_GROUP_TAGS.items() <= group.tags.items()]
    owners = [group for group in backend if group.tags.get(CLUSTER_TAG) == owner]
    return min([group.arn for group in owners or backend] or balancer.security_groups, default=None)


def check_guests_group(context: Context, stack: Stack, live: LoadBalancer, wanted: LoadBalancer) -> None:
    """Raises SettingError if the owner would drop the group that guests admit. They could follow only afterwards."""
    as_built = SecurityGroupChoice.keeping(context, stack, live).groups
    dropped = {
        arn for arn, name in zip(live.security_groups, as_built, strict=True) if name not in wanted.security_groups
    }
    with using_setting(alb.SECURITY_GROUPS.name):
        if dropped and (group := admitted_by_guests(live, context.facts)) in dropped:
            wrong = f"the nodes of a guest cluster admit the load balancer by {group}, which it would lose"
            raise ConfigError(wrong, f"Keep the shared backend group, with {alb.MANAGE_NODE_RULES.name}: true")


def check_sources_in_take_over(live: LoadBalancer, wanted: LoadBalancer, claims: Claims, facts: Facts) -> None:
    """Raises SettingError if a port would be opened to all only because a guest's Ingress could name no sources."""
    if claims.get(alb.SECURITY_GROUPS):
        return
    for port in sorted({old.port for old in live.listeners} & {new.port for new in wanted.listeners}):
        if claims.get(alb.INBOUND_CIDRS, f"{port}/") or claims.get(alb.PREFIX_LISTS, f"{port}/"):
            continue
        with using_setting(alb.INBOUND_CIDRS.name):
            groups = facts.security_groups_by_id(live.security_groups).values()
        rules = (rule for group in groups for rule in group.permissions)
        sources = {rule.source for rule in rules if rule.protocol == "-1" or rule.from_port <= port <= rule.to_port}
        if sources.isdisjoint(EVERYBODY.values()):
            wrong = f"port {port} admits only [{', '.join(sorted(sources))}], and would be opened to all"
            remedy = "Name them here as the old cluster does, or name 0.0.0.0/0"
            raise SettingError(alb.INBOUND_CIDRS.name, ConfigError(wrong, remedy))
