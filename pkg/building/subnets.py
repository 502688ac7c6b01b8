"""A load balancer's subnets, and its addresses in them."""

import ipaddress
from collections.abc import Sequence

from msgspec.structs import replace

from pkg.building.context import Context
from pkg.model.network import Subnet, SubnetRequest
from pkg.model.problems import ConfigError
from pkg.model.stack import LoadBalancer, SubnetMapping


def choose_subnets(context: Context, request: SubnetRequest, existing: LoadBalancer | None) -> tuple[Subnet, ...]:
    """Returns the subnets. Discovery runs once: a load balancer does not move because somebody has tagged a subnet."""
    if request.names is None and request.tags is None and existing and existing.scheme == request.scheme:
        ids = tuple(mapping.subnet_id for mapping in existing.subnets)
        subnets = context.facts.subnets_by_id(ids)
        gains_ipv6 = existing.ip_address_type == "ipv4" and request.ip_address_type != "ipv4"
        if not gains_ipv6 or all(subnet.ipv6_cidrs for subnet in subnets):
            return subnets
        request = replace(request, names=ids)  # they are checked as named ones are, which tells the user which lack it
    return context.facts.subnets(request)


def one_for_each(subnets: Sequence[Subnet], values: Sequence[str] | None) -> Sequence[str | None]:
    """Returns a value for each subnet, taking them in the order in which they are given."""
    if values is None or not subnets:
        return [None] * len(subnets)
    if len(values) != len(subnets):
        raise ConfigError(f"there are {len(values)} for {len(subnets)} subnets", "Give one for each subnet")
    return values


def one_within_each(subnets: Sequence[Subnet], addresses: Sequence[str] | None) -> Sequence[str | None]:
    """Returns, for each subnet, the one address that lies in it."""
    as_given = one_for_each(subnets, addresses)
    if addresses is None:
        return as_given
    by_subnet = [[address for address in addresses if subnet.contains(address)] for subnet in subnets]
    for subnet, inside in zip(subnets, by_subnet, strict=True):
        if len(inside) != 1:
            raise ConfigError(f"{len(inside)} of the addresses are in {subnet.id}", "Give one in each subnet")
    return [inside[0] for inside in by_subnet]


def nat_prefixes(subnets: Sequence[Subnet], prefixes: Sequence[str] | None) -> Sequence[str | None]:
    """Returns a source NAT prefix for each subnet, having checked that it lies in that subnet."""
    as_given = one_for_each(subnets, prefixes)
    for subnet, prefix in zip(subnets, as_given, strict=True):
        if prefix and prefix != "auto_assigned" and not _is_nat_prefix(prefix, subnet):
            raise ConfigError(f"{prefix} is no /80 in {subnet.id}", "Give a /80 of each subnet, or auto_assigned")
    return as_given


def _is_nat_prefix(prefix: str, subnet: Subnet) -> bool:
    try:
        network = ipaddress.IPv6Network(prefix)
    except ValueError:
        return False
    return network.prefixlen == 80 and subnet.contains(str(network.network_address))


def subnet_mappings(subnets: Sequence[Subnet], *columns: Sequence[str | None]) -> tuple[SubnetMapping, ...]:
    """Joins each subnet with its addresses. Each column fills the next of SubnetMapping's fields."""
    return tuple(SubnetMapping(subnet.id, *addresses) for subnet, *addresses in zip(subnets, *columns, strict=True))
