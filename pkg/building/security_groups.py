"""A load balancer's security groups, and the inbound rules of the one that we manage."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pkg.building.context import Context
from pkg.model.network import family_of
from pkg.model.problems import ConfigError
from pkg.model.stack import BACKEND_GROUP, LoadBalancer, Permission, SecurityGroup, Stack, reference

MANAGED_GROUP = "ManagedLBSecurityGroup"
EVERYBODY = {"ipv4": "0.0.0.0/0", "ipv6": "::/0"}
_PATH_MTU = {"ipv4": ("icmp", 3, 4), "ipv6": ("icmpv6", 2, 0)}


def open_to(
    protocol: str, port: int, sources: Iterable[str], ip_address_type: str, *, path_mtu: bool = False
) -> dict[Permission, str]:
    """Returns the rules that open a port to these CIDRs and prefix lists. An IPv4 load balancer gets no IPv6 rule."""
    permissions = []
    for source in sources:
        if family_of(source) == "ipv4" or ip_address_type != "ipv4":
            permissions.append(Permission(protocol, port, port, source))
            if path_mtu and "/" in source:
                permissions.append(Permission(*_PATH_MTU[family_of(source)], source))
    return dict.fromkeys(permissions, "")


@dataclass(frozen=True)
class SecurityGroupChoice:
    """A load balancer's security groups."""

    groups: tuple[str, ...] = ()
    source: str | None = None  # the group that node rules admit; None if those are not ours to keep

    @staticmethod
    def keeping(context: Context, live: Stack, kept: LoadBalancer) -> "SecurityGroupChoice":
        """Returns a live load balancer's groups as a builder would describe them, so that they do not change."""
        names = {group.arn: reference(group.id) for group in live.security_groups}
        names[context.facts.backend_group()] = BACKEND_GROUP
        groups = tuple(names.get(group, group) for group in kept.security_groups)
        source = next((group for group in (BACKEND_GROUP, reference(MANAGED_GROUP)) if group in groups), None)
        return SecurityGroupChoice(groups, source)

    @property
    def is_managed(self) -> bool:
        return reference(MANAGED_GROUP) in self.groups

    def managed(self, name: str, permissions: dict[Permission, str], tags: dict[str, str]) -> tuple[SecurityGroup, ...]:
        """Returns the group that we make, unless the user has named others."""
        group = SecurityGroup(MANAGED_GROUP, name, "[k8s] Managed SecurityGroup for LoadBalancer", permissions, tags)
        return (group,) if self.is_managed else ()


def choose_security_groups(
    context: Context, named: Sequence[str] | None, manage_node_rules: bool | None
) -> SecurityGroupChoice:
    """Returns the groups that the user names, or else ours, with the shared backend group if node rules need it."""
    settings, ours = context.settings, reference(MANAGED_GROUP)
    if not named:
        if settings.enable_backend_security_group:
            return SecurityGroupChoice((ours, BACKEND_GROUP), source=BACKEND_GROUP)
        return SecurityGroupChoice((ours,), source=ours)
    groups = context.facts.security_groups(named)
    if manage_node_rules is None:
        manage_node_rules = settings.enable_manage_backend_security_group_rules
    if not manage_node_rules:
        return SecurityGroupChoice(groups)
    if not settings.enable_backend_security_group:
        raise ConfigError(
            "node rules for these groups need --enable-backend-security-group",
            "Switch that on, or set manage-backend-security-group-rules to false",
        )
    return SecurityGroupChoice((*groups, BACKEND_GROUP), BACKEND_GROUP)
