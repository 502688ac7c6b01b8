"""What all load balancers have in common: subnets, addresses, security groups, and the guard on replacement."""

import ipaddress
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pkg.annotations import own
from pkg.annotations.declaration import Reader
from pkg.building.context import Context
from pkg.k8s.meta import Object
from pkg.model.network import Subnet, SubnetRequest, family_of
from pkg.model.problems import ConfigError, Problems
from pkg.model.stack import BACKEND_GROUP, LoadBalancer, Permission, SecurityGroup, Stack, SubnetMapping, reference

MANAGED_GROUP = "ManagedLBSecurityGroup"
EVERYBODY = {"ipv4": "0.0.0.0/0", "ipv6": "::/0"}
_PATH_MTU = {"ipv4": ("icmp", 3, 4), "ipv6": ("icmpv6", 2, 0)}


def choose_subnets(context: Context, request: SubnetRequest, existing: LoadBalancer | None) -> tuple[Subnet, ...]:
    """Discovery runs once: a load balancer does not move because somebody has tagged a subnet."""
    if request.names is None and request.tags is None and existing and existing.scheme == request.scheme:
        return context.facts.subnets_by_id([mapping.subnet_id for mapping in existing.subnets])
    return context.facts.subnets(request)


def one_for_each(subnets: Sequence[Subnet], values: Sequence[str] | None) -> Sequence[str | None]:
    if values is None or not subnets:
        return [None] * len(subnets)
    if len(values) != len(subnets):
        raise ConfigError(f"there are {len(values)} for {len(subnets)} subnets", "Give one for each subnet")
    return values


def one_within_each(subnets: Sequence[Subnet], addresses: Sequence[str] | None) -> Sequence[str | None]:
    placed = one_for_each(subnets, addresses)
    if addresses is None:
        return placed
    found = [[address for address in addresses if subnet.contains(address)] for subnet in subnets]
    for subnet, inside in zip(subnets, found, strict=True):
        if len(inside) != 1:
            raise ConfigError(f"{len(inside)} of the addresses are in {subnet.id}", "Give one in each subnet")
    return [inside[0] for inside in found]


def nat_prefixes(subnets: Sequence[Subnet], prefixes: Sequence[str] | None) -> Sequence[str | None]:
    found = one_for_each(subnets, prefixes)
    for subnet, prefix in zip(subnets, found, strict=True):
        if prefix and prefix != "auto_assigned" and not _is_nat_prefix(prefix, subnet):
            raise ConfigError(f"{prefix} is no /80 in {subnet.id}", "Give a /80 of each subnet, or auto_assigned")
    return found


def _is_nat_prefix(prefix: str, subnet: Subnet) -> bool:
    try:
        network = ipaddress.IPv6Network(prefix)
    except ValueError:
        return False
    return network.prefixlen == 80 and subnet.contains(str(network.network_address))


def mappings(subnets: Sequence[Subnet], *columns: Sequence[str | None]) -> tuple[SubnetMapping, ...]:
    """The columns are in the order of SubnetMapping's fields."""
    return tuple(SubnetMapping(subnet.id, *rest) for subnet, *rest in zip(subnets, *columns, strict=True))


def open_to(
    protocol: str, port: int, sources: Iterable[str], ip_address_type: str, path_mtu: bool = False
) -> dict[Permission, str]:
    """`sources` are CIDRs and prefix lists."""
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
        """A live load balancer's groups as a builder would describe them, so that they do not change."""
        names = {group.arn: reference(group.id) for group in live.security_groups}
        names[context.facts.backend_group()] = BACKEND_GROUP
        groups = tuple(names.get(group, group) for group in kept.security_groups)
        source = next((group for group in (BACKEND_GROUP, reference(MANAGED_GROUP)) if group in groups), None)
        return SecurityGroupChoice(groups, source)

    @property
    def is_managed(self) -> bool:
        return reference(MANAGED_GROUP) in self.groups

    def managed(self, name: str, permissions: dict[Permission, str], tags: dict[str, str]) -> tuple[SecurityGroup, ...]:
        """The group that we make, unless the user has named others."""
        group = SecurityGroup(MANAGED_GROUP, name, "[k8s] Managed SecurityGroup for LoadBalancer", permissions, tags)
        return (group,) if self.is_managed else ()


def choose_security_groups(
    context: Context, named: Sequence[str] | None, manage_node_rules: bool | None
) -> SecurityGroupChoice:
    settings, ours = context.settings, reference(MANAGED_GROUP)
    if not named:
        return (
            SecurityGroupChoice((ours, BACKEND_GROUP), BACKEND_GROUP)
            if settings.enable_backend_security_group
            else SecurityGroupChoice((ours,), ours)
        )
    groups = context.facts.security_groups(named)
    if not (settings.enable_manage_backend_security_group_rules if manage_node_rules is None else manage_node_rules):
        return SecurityGroupChoice(groups)
    if not settings.enable_backend_security_group:
        raise ConfigError(
            "node rules for these groups need --enable-backend-security-group",
            "Switch that on, or set manage-backend-security-group-rules to false",
        )
    return SecurityGroupChoice((*groups, BACKEND_GROUP), BACKEND_GROUP)


def check_replacement(existing: LoadBalancer | None, scheme: str, objects: Iterable[Object]) -> None:
    """An approval names the new scheme, so one that is left behind cannot approve the way back."""
    if existing is None or existing.scheme == scheme:
        return
    if not any(Reader(obj, Problems()).get(own.REPLACE) == scheme for obj in objects):
        raise ConfigError(
            f"the scheme {scheme} needs a new load balancer, in place of the {existing.scheme} {existing.name}",
            f"Change it back, or accept downtime and a new address with the annotation {own.REPLACE.key()}: {scheme}",
        )
