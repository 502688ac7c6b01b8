"""What security groups let through: from a client to a load balancer, and from there to a target."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from ipaddress import ip_address, ip_network
from typing import NamedTuple, cast

from pkg.sandbox.services.elbv2.attributes import preserves_client_address
from pkg.sandbox.services.state import Account, LoadBalancer, Target, TargetGroup

_OWN_ADDRESS = 9  # where in each of its subnets a load balancer is taken to stand


class Sender(NamedTuple):
    address: str
    security_groups: Sequence[str] = ()


@lru_cache(maxsize=1024)
def contains(cidr: str, address: str) -> bool:
    return ip_address(address) in ip_network(cidr, strict=False)


def admits(account: Account, security_groups: Iterable[str] | None, sender: Sender, transport: str, port: int) -> bool:
    """Whether a rule of one of the groups lets the sender in. None is a place that has no security groups."""
    if security_groups is None or not account.knobs.enforces_security_groups:
        return True
    return any(
        contains(rule.source, sender.address) if "/" in rule.source else rule.source in sender.security_groups
        for id in security_groups
        for rule in account.security_groups[id].rules
        if rule.protocol in (transport, "-1") and (rule.ports is None or rule.ports[0] <= port <= rule.ports[1])
    )


def passes_checks(account: Account, group: TargetGroup, target: Target) -> bool:
    """Whether health checks get through to a target. They use TCP, and come from the load balancer's own address."""
    check_port = group.description["HealthCheckPort"]
    port = target.description["Port"] if check_port == "traffic-port" else int(check_port)
    sender = _balancer_as_sender(account, group, target.zone)
    return admits(account, _groups_of(account, target.description["Id"]), sender, "tcp", port)


def passes_traffic(account: Account, group: TargetGroup, target: Target, client: str, transport: str) -> bool:
    """Whether a client's traffic gets from the group's load balancer through to a target."""
    sender = _balancer_as_sender(account, group, target.zone)
    # A rule that names the load balancer's security group still admits it.
    if preserves_client_address(group) and (":" in client) == (":" in sender.address):
        sender = sender._replace(address=client)
    return admits(account, _groups_of(account, target.description["Id"]), sender, transport, target.description["Port"])


def _groups_of(account: Account, target: str) -> list[str] | None:
    """The security groups before a target. An address that the account has not given out has none."""
    if target in account.load_balancers:
        return list(account.load_balancers[target].description["SecurityGroups"])
    if target in account.instances:
        return [group["GroupId"] for group in account.instances[target]["SecurityGroups"]]
    interface = account.interface_ids.get(target) or account.delegated_ids.get(target)
    return [group["GroupId"] for group in account.interfaces[interface]["Groups"]] if interface else None


def _balancer_as_sender(account: Account, group: TargetGroup, zone: str | None) -> Sender:
    balancer = cast(LoadBalancer, group.load_balancer)
    subnets = {place["ZoneName"]: place["SubnetId"] for place in balancer.description["AvailabilityZones"]}
    subnet = account.subnets[subnets.get(zone) or next(iter(subnets.values()))]
    cidr = subnet.ipv6_cidr if group.description["IpAddressType"] == "ipv6" else subnet.cidr
    return Sender(_own_address(cidr), balancer.description.get("SecurityGroups", ()))


@lru_cache(maxsize=1024)
def _own_address(cidr: str) -> str:
    return str(ip_network(cidr)[_OWN_ADDRESS])
