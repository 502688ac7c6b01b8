"""Where a load balancer stands: its subnets, and its addresses in them."""

import re
from ipaddress import ip_address, ip_network

from pkg.sandbox.faults import require
from pkg.sandbox.services.state import Account, Json, Subnet

_CONFLICT = "InvalidConfigurationRequest"


def checked_zones(account: Account, balancer: Json, params: Json) -> list[Json]:
    """The `AvailabilityZones` that a request's subnets or mappings give to the load balancer so described."""
    require(bool(params.get("Subnets")) != bool(params.get("SubnetMappings")), "Give either subnets or subnet mappings")
    mappings = params.get("SubnetMappings") or [{"SubnetId": id} for id in params["Subnets"]]
    zones = [_zone(account, balancer, mapping) for mapping in mappings]
    distinct = len({zone["ZoneName"] for zone in zones}) == len(zones)
    require(distinct, "A load balancer cannot have two subnets in the same Availability Zone", _CONFLICT)
    if balancer["Type"] == "application":
        require(len(zones) >= 2, "At least two subnets in two different Availability Zones must be specified")
    held = allocations(zones)
    require(len(set(held)) == len(held), "An Elastic IP is given more than once", _CONFLICT)
    return zones


def allocations(zones: list[Json]) -> list[str]:
    """The Elastic IPs in these zones."""
    return [
        address["AllocationId"]
        for zone in zones
        for address in zone["LoadBalancerAddresses"]
        if "AllocationId" in address
    ]


def check_address_type(account: Account, balancer: Json) -> None:
    kind = balancer["IpAddressType"]
    if kind == "dualstack-without-public-ipv4":
        allowed = (balancer["Type"], balancer["Scheme"]) == ("application", "internet-facing")
        require(allowed, f"Only an internet-facing Application Load Balancer can be {kind}", _CONFLICT)
    if balancer.get("EnablePrefixForIpv6SourceNat") == "on":
        allowed = (balancer["Type"], kind) == ("network", "dualstack")
        require(allowed, "Only a dualstack Network Load Balancer can have source NAT prefixes", _CONFLICT)
    for zone in balancer["AvailabilityZones"]:
        has_ipv6 = account.subnets[zone["SubnetId"]].ipv6_cidr
        require(kind == "ipv4" or has_ipv6, f"'{zone['SubnetId']}' has no IPv6 CIDR block", "InvalidSubnet")


def _zone(account: Account, balancer: Json, mapping: Json) -> Json:
    id = mapping.pop("SubnetId", "")
    require(id in account.subnets, f"The subnet '{id}' does not exist", "SubnetNotFound")
    subnet = account.subnets[id]
    zone: Json = {"ZoneName": subnet.zone, "SubnetId": id, "LoadBalancerAddresses": []}
    require(not mapping or balancer["Type"] == "network", "An Application Load Balancer takes no addresses", _CONFLICT)
    if allocation := mapping.get("AllocationId"):
        require(balancer["Scheme"] != "internal", "An internal load balancer takes no Elastic IP", _CONFLICT)
        require(re.fullmatch(r"eipalloc-\w+", allocation), f"'{allocation}' does not exist", "AllocationIdNotFound")
        holder = account.elastic_ips.get(allocation, balancer["LoadBalancerName"])
        require(holder == balancer["LoadBalancerName"], f"'{allocation}' is in use", "ResourceInUse")
        zone["LoadBalancerAddresses"].append({"AllocationId": allocation})
    if address := mapping.get("PrivateIPv4Address"):
        require(balancer["Scheme"] == "internal", "Only an internal load balancer takes private addresses", _CONFLICT)
        require(_is_in(address, subnet.cidr, subnet), f"'{address}' is not in the subnet '{id}'")
        zone["LoadBalancerAddresses"].append({"PrivateIPv4Address": address})
    if address := mapping.get("IPv6Address"):
        require(balancer["IpAddressType"] != "ipv4", "Only a dualstack load balancer takes IPv6 addresses", _CONFLICT)
        require(_is_in(address, subnet.ipv6_cidr, subnet), f"'{address}' is not in the subnet '{id}'")
        zone["LoadBalancerAddresses"].append({"IPv6Address": str(ip_address(address))})
    if len(zone["LoadBalancerAddresses"]) > 1:
        first, second = zone["LoadBalancerAddresses"]
        zone["LoadBalancerAddresses"] = [first | second]
    prefix = mapping.get("SourceNatIpv6Prefix")
    if balancer.get("EnablePrefixForIpv6SourceNat") == "on":
        require(prefix in (None, "auto_assigned") or prefix.endswith("/80"), f"'{prefix}' is not a /80")
        assigned = f"{ip_network(subnet.ipv6_cidr or '::/64')[1 << 48]}/80"
        zone["SourceNatIpv6Prefixes"] = [assigned if prefix in (None, "auto_assigned") else prefix]
    else:
        require(not prefix, "A source NAT prefix needs EnablePrefixForIpv6SourceNat", _CONFLICT)
    return zone


def _is_in(address: str, cidr: str | None, subnet: Subnet) -> bool:
    try:
        parsed = ip_address(address)
    except ValueError:
        return False
    return subnet.stand_in or (cidr is not None and parsed in ip_network(cidr))
