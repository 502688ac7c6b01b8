"""The VPC, with its zones, subnets and route tables, and the addresses in them."""

from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_network

from pkg.sandbox.faults import require
from pkg.sandbox.services.ec2.filters import Listing, checked_filters, itself, passes
from pkg.sandbox.services.operations import operation
from pkg.sandbox.services.state import Account, AddressPool, Json, Subnet

_SEEDED_SUBNETS = 6
_RESERVED_ADDRESSES = 4
_PREFIX_LENGTH = {4: 28, 6: 80}


def seeded_block(account: Account, public: bool, index: int) -> IPv4Network:
    """Public subnets are /22s at the bottom of the VPC. Private ones, which hold the pods, are its top three /18s."""
    if public:
        return IPv4Network((account.cidr[index << 10], 22))
    return IPv4Network((account.cidr[(index + 1) << 14], 18))


def spare_block(account: Account) -> IPv4Network:
    """The next /27 between the public and the private subnets."""
    offset = (3 << 10) + ((len(account.subnets) - _SEEDED_SUBNETS) << 5)
    require(offset < 1 << 14, "The sandbox's VPC has no room for another subnet", "SubnetLimitExceeded")
    return IPv4Network((account.cidr[offset], 27))


def add_subnet(
    account: Account, id: str | None, zone: str, public: bool, tags: dict[str, str], block: IPv4Network
) -> Subnet:
    id = id or f"subnet-{account.new_id('subnet', tags.get('Name'))}"
    if zone not in account.zones:
        account.zones.append(zone)
    index = len(account.subnets)
    ipv6_block = IPv6Network((account.ipv6_cidr[index << 64], 64)) if index < 256 else None
    account.pools[id, 4] = AddressPool(block, _RESERVED_ADDRESSES)
    if ipv6_block:
        account.pools[id, 6] = AddressPool(ipv6_block, _RESERVED_ADDRESSES)
    ipv6_cidr = str(ipv6_block) if ipv6_block else None
    subnet = account.subnets[id] = Subnet(id, zone, str(block), public, ipv6_cidr, stand_in=index >= _SEEDED_SUBNETS)
    account.tags.add("subnet", id, tags)

    if not account.route_tables:
        _add_route_table(account, {"Main": True}, None)
    gateway = {"GatewayId": f"igw-{account.vpc_id[4:]}"} if public else {"NatGatewayId": f"nat-{account.vpc_id[4:]}"}
    _add_route_table(account, {"Main": False, "SubnetId": id}, gateway)
    return subnet


def _add_route_table(account: Account, association: Json, gateway: Json | None) -> None:
    digits = account.new_id("rtb", association.get("SubnetId"))
    id = f"rtb-{digits}"
    routes: list[Json] = [
        {"DestinationCidrBlock": str(account.cidr), "GatewayId": "local"},
        {"DestinationIpv6CidrBlock": str(account.ipv6_cidr), "GatewayId": "local"},
        *([{"DestinationCidrBlock": "0.0.0.0/0", **gateway}] if gateway else []),
    ]
    account.route_tables[id] = {
        "RouteTableId": id,
        "VpcId": account.vpc_id,
        "OwnerId": account.id,
        "Routes": [route | {"State": "active"} for route in routes],
        "Associations": [association | {"RouteTableId": id, "RouteTableAssociationId": f"rtbassoc-{digits}"}],
    }
    account.tags.add("route-table", id, {})


def subnet_holding(account: Account, address: IPv4Address | IPv6Address) -> Subnet | None:
    return next((account.subnets[id] for (id, _), pool in account.pools.items() if address in pool.network), None)


def _prefix_size(pool: AddressPool) -> int:
    return 1 << (pool.network.max_prefixlen - _PREFIX_LENGTH[pool.network.version])


def _free(pool: AddressPool) -> int:
    # The topmost prefix is never handed out, as it holds the broadcast address.
    taken_from_top = (pool.prefixes + 1) * _prefix_size(pool) if pool.prefixes else 1
    return pool.network.num_addresses - pool.addresses - taken_from_top


def take_address(pool: AddressPool) -> str:
    require(_free(pool) > 0, f"{pool.network} has no free address", "InsufficientFreeAddressesInSubnet")
    pool.addresses += 1
    return str(pool.network[pool.addresses - 1])


def take_prefix(pool: AddressPool) -> IPv4Network | IPv6Network:
    size = _prefix_size(pool)
    require(_free(pool) >= 2 * size, f"{pool.network} has no free prefix", "InsufficientCidrBlocks")
    pool.prefixes += 1
    return ip_network(f"{pool.network[-(pool.prefixes + 1) * size]}/{_PREFIX_LENGTH[pool.network.version]}")


def _zone_id(account: Account, zone: str) -> str:
    """`usw2-az1` for the first zone of `us-west-2`."""
    area, *rest = account.region.split("-")
    return f"{area}{''.join(part[:1] for part in rest)}-az{account.zones.index(zone) + 1}"


def _ipv6_associations(cidr: object) -> list[Json]:
    return [{"Ipv6CidrBlock": str(cidr), "Ipv6CidrBlockState": {"State": "associated"}}] if cidr else []


def _describe_vpc(account: Account, id: str) -> Json:
    return {
        "VpcId": id,
        "OwnerId": account.id,
        "State": "available",
        "IsDefault": False,
        "CidrBlock": str(account.cidr),
        "CidrBlockAssociationSet": [{"CidrBlock": str(account.cidr), "CidrBlockState": {"State": "associated"}}],
        "Ipv6CidrBlockAssociationSet": _ipv6_associations(account.ipv6_cidr),
    }


def _describe_subnet(account: Account, id: str) -> Json:
    subnet = account.subnets[id]
    return {
        "SubnetId": id,
        "SubnetArn": account.arn("ec2", f"subnet/{id}"),
        "VpcId": account.vpc_id,
        "OwnerId": account.id,
        "State": "available",
        "AvailabilityZone": subnet.zone,
        "AvailabilityZoneId": _zone_id(account, subnet.zone),
        "CidrBlock": subnet.cidr,
        "Ipv6CidrBlockAssociationSet": _ipv6_associations(subnet.ipv6_cidr),
        "Ipv6Native": False,
        "AvailableIpAddressCount": _free(account.pools[id, 4]),
        "MapPublicIpOnLaunch": subnet.public,
    }


_VPCS = Listing(
    "vpc", "VpcIds", "InvalidVpcID.NotFound", _describe_vpc, {"vpc-id": "VpcId", "cidr": "CidrBlock", "state": "State"}
)
_SUBNETS = Listing(
    "subnet",
    "SubnetIds",
    "InvalidSubnetID.NotFound",
    _describe_subnet,
    {
        "vpc-id": "VpcId",
        "subnet-id": "SubnetId",
        "state": "State",
        "cidr-block": "CidrBlock",
        "availability-zone": "AvailabilityZone",
        "availability-zone-id": "AvailabilityZoneId",
    },
    {"subnet-id": itself},
)
_ROUTE_TABLES = Listing(
    "route-table",
    "RouteTableIds",
    "InvalidRouteTableID.NotFound",
    lambda account, id: account.route_tables[id],
    {
        "vpc-id": "VpcId",
        "route-table-id": "RouteTableId",
        "association.subnet-id": "Associations.SubnetId",
        "association.main": "Associations.Main",
    },
)
_ZONE_FILTERS = {"zone-name": "ZoneName", "zone-id": "ZoneId", "zone-type": "ZoneType", "state": "State"}


@operation("ec2")
def describe_vpcs(account: Account, params: Json) -> Json:
    return {"Vpcs": _VPCS.select(account, params)}


@operation("ec2")
def describe_subnets(account: Account, params: Json) -> Json:
    return {"Subnets": _SUBNETS.select(account, params)}


@operation("ec2")
def describe_route_tables(account: Account, params: Json) -> Json:
    return {"RouteTables": _ROUTE_TABLES.select(account, params)}


@operation("ec2")
def describe_availability_zones(account: Account, params: Json) -> Json:
    basics = {"State": "available", "ZoneType": "availability-zone", "RegionName": account.region}
    zones = [basics | {"ZoneName": zone, "ZoneId": _zone_id(account, zone)} for zone in account.zones]
    filters = checked_filters(params, _ZONE_FILTERS)
    for param, name in (("ZoneNames", "zone-name"), ("ZoneIds", "zone-id")):
        if wanted := params.get(param):
            unknown = set(wanted) - {zone[_ZONE_FILTERS[name]] for zone in zones}
            require(not unknown, f"Invalid availability zones: {sorted(unknown)}", "InvalidParameterValue")
            filters.append((name, wanted))
    return {"AvailabilityZones": [zone for zone in zones if passes(zone, filters, _ZONE_FILTERS)]}
