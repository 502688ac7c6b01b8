"""Facts about the VPC."""

import ipaddress
from functools import lru_cache

from pkg.model.routing import Value


class Subnet(Value, frozen=True):
    id: str
    zone: str
    zone_id: str = ""
    ipv4_cidr: str | None = None
    ipv6_cidrs: tuple[str, ...] = ()
    free_addresses: int = 0
    on_outpost: bool = False
    tags: dict[str, str] = {}

    def cidrs(self, family: str) -> tuple[str, ...]:
        if family == "ipv6":
            return self.ipv6_cidrs
        return (self.ipv4_cidr,) if self.ipv4_cidr else ()

    def contains(self, address: str) -> bool:
        return within(address, self.cidrs(family_of(address)))


class SubnetRequest(Value, frozen=True):
    """With neither names nor tags, the subnets are discovered."""

    balancer_type: str
    scheme: str
    ip_address_type: str
    names: tuple[str, ...] | None = None  # ids or Name tags
    tags: dict[str, tuple[str, ...]] | None = None


def family_of(address: str) -> str:
    return "ipv6" if ":" in address else "ipv4"


@lru_cache(maxsize=4096)
def is_address(text: str) -> bool:
    """Whether it is an IP address. The API server has accepted spellings, such as leading zeros, that AWS refuses."""
    try:
        _address(text)
    except ValueError:
        return False
    return True


def within(address: str, cidrs: tuple[str, ...]) -> bool:
    parsed = _address(address)
    return any(parsed in _network(cidr, strict=False) for cidr in cidrs)


_address = lru_cache(maxsize=1024)(ipaddress.ip_address)
_network = lru_cache(maxsize=1024)(ipaddress.ip_network)


def is_within(narrow: str, wide: str) -> bool:
    """Whether one source of a security group's rule is another, or a range inside it."""
    if "/" not in narrow or "/" not in wide:
        return narrow == wide
    outer, inner = _network(wide), _network(narrow)
    return outer.prefixlen <= inner.prefixlen and inner.network_address in outer


_network = lru_cache(maxsize=4096)(ipaddress.ip_network)
