"""Instances and their network interfaces (ENIs), which is where pods get their addresses."""

from collections.abc import Sequence

from pkg.sandbox.services.ec2.filters import Listing, itself
from pkg.sandbox.services.ec2.network import take_address, take_prefix
from pkg.sandbox.services.operations import operation
from pkg.sandbox.services.state import Account, AddressPool, Json, Node

_STATE_CODES = {"running": 16, "terminated": 48, "stopped": 80}


def add_node(account: Account, name: str, zone: str, security_group: str) -> Node:
    id = f"i-{account.new_id('instance', name)}"
    interface = _add_interface(account, zone, [security_group], "interface")
    interface["Attachment"] = {"InstanceId": id, "DeviceIndex": 0, "Status": "attached"}
    ipv6 = _add_address(account, interface, ipv6=True)
    interface["Ipv6Addresses"][0]["IsPrimaryIpv6"] = True
    account.instances[id] = {
        "InstanceId": id,
        "InstanceType": "m5.large",
        "Placement": {"AvailabilityZone": zone},
        "VpcId": account.vpc_id,
        "SubnetId": interface["SubnetId"],
        "PrivateIpAddress": interface["PrivateIpAddress"],
        "PrivateDnsName": name,
        "Ipv6Address": ipv6,
        "SecurityGroups": interface["Groups"],
        "NetworkInterfaces": [interface],
    }
    account.tags.add("instance", id, {"Name": name})
    node = account.nodes[name] = Node(name, id, zone, f"aws:///{zone}/{id}", interface["PrivateIpAddress"], ipv6)
    set_state(account, node, "running")
    return node


def set_state(account: Account, node: Node, state: str) -> None:
    account.instances[node.instance_id]["State"] = {"Code": _STATE_CODES[state], "Name": state}


def assign_address(account: Account, node: Node, ipv6: bool, from_prefix: bool) -> str:
    interface = account.instances[node.instance_id]["NetworkInterfaces"][0]
    if not from_prefix:
        return _add_address(account, interface, ipv6)
    id, version = interface["NetworkInterfaceId"], 6 if ipv6 else 4
    pool = account.prefix_pools.get((id, version))
    if pool is None or pool.addresses == pool.network.num_addresses:
        prefix = take_prefix(account.pools[interface["SubnetId"], version])
        pool = account.prefix_pools[id, version] = AddressPool(prefix)
        interface.setdefault(f"Ipv{version}Prefixes", []).append({f"Ipv{version}Prefix": str(prefix)})
    pool.addresses += 1
    address = str(pool.network[pool.addresses - 1])
    account.delegated_ids[address] = id
    return address


def add_pod_interface(account: Account, node: Node | None, security_groups: Sequence[str], ipv6: bool) -> str:
    zone = node.zone if node else account.zones[0]
    interface = _add_interface(account, zone, security_groups, "branch" if node else "interface")
    return _add_address(account, interface, ipv6=True) if ipv6 else str(interface["PrivateIpAddress"])


def _add_interface(account: Account, zone: str, security_groups: Sequence[str], kind: str) -> Json:
    groups = [account.security_group(group) for group in security_groups]
    subnet = next((subnet for subnet in account.subnets.values() if subnet.zone == zone and not subnet.public), None)
    if subnet is None:
        raise ValueError(f"{zone} has no private subnet")
    id = f"eni-{account.new_id('eni')}"
    interface: Json = {
        "NetworkInterfaceId": id,
        "InterfaceType": kind,
        "Status": "in-use",
        "OwnerId": account.id,
        "VpcId": account.vpc_id,
        "SubnetId": subnet.id,
        "AvailabilityZone": zone,
        "Groups": [{"GroupId": group.id, "GroupName": group.name} for group in groups],
        "PrivateIpAddresses": [],
        "Ipv6Addresses": [],
    }
    interface["PrivateIpAddress"] = _add_address(account, interface, ipv6=False)
    account.interfaces[id] = interface
    account.tags.add("network-interface", id, {})
    for group in groups:
        group.users[id] += 1
    return interface


def _add_address(account: Account, interface: Json, ipv6: bool) -> str:
    address = take_address(account.pools[interface["SubnetId"], 6 if ipv6 else 4])
    if ipv6:
        interface["Ipv6Addresses"].append({"Ipv6Address": address, "IsPrimaryIpv6": False})
    else:
        held = interface["PrivateIpAddresses"]
        held.append({"PrivateIpAddress": address, "Primary": not held})
    account.interface_ids[address] = interface["NetworkInterfaceId"]
    return address


def _interface_with(account: Account, address: str) -> str | None:
    return account.interface_ids.get(address)


def _interface_of(account: Account, instance_id: str) -> str | None:
    instance = account.instances.get(instance_id)
    return instance["NetworkInterfaces"][0]["NetworkInterfaceId"] if instance else None


_INSTANCES = Listing(
    "instance",
    "InstanceIds",
    "InvalidInstanceID.NotFound",
    lambda account, id: account.instances[id],
    {
        "vpc-id": "VpcId",
        "instance-id": "InstanceId",
        "instance-state-name": "State.Name",
        "private-ip-address": "PrivateIpAddress",
        "private-dns-name": "PrivateDnsName",
    },
    {"instance-id": itself},
)
_ADDRESS_FILTERS = {
    "private-ip-address": "PrivateIpAddresses.PrivateIpAddress",
    "addresses.private-ip-address": "PrivateIpAddresses.PrivateIpAddress",
    "ipv6-addresses.ipv6-address": "Ipv6Addresses.Ipv6Address",
}
_INTERFACES = Listing(
    "network-interface",
    "NetworkInterfaceIds",
    "InvalidNetworkInterfaceID.NotFound",
    lambda account, id: account.interfaces[id],
    {
        "vpc-id": "VpcId",
        "subnet-id": "SubnetId",
        "network-interface-id": "NetworkInterfaceId",
        "interface-type": "InterfaceType",
        "status": "Status",
        "group-id": "Groups.GroupId",
        "attachment.instance-id": "Attachment.InstanceId",
        **_ADDRESS_FILTERS,
    },
    {
        "network-interface-id": itself,
        "attachment.instance-id": _interface_of,
        **dict.fromkeys(_ADDRESS_FILTERS, _interface_with),
    },
)


def _visible(account: Account, listing: Listing, params: Json) -> list[Json]:
    selected = listing.select(account, params)
    is_asked_for = params.get(listing.ids_param) or params.get("IncludeManagedResources")
    return selected if is_asked_for or not account.knobs.hides_instances else []


@operation("ec2")
def describe_instances(account: Account, params: Json) -> Json:
    instances = _visible(account, _INSTANCES, params)
    reservations = [
        {"ReservationId": f"r{instance['InstanceId'][1:]}", "Instances": [instance]} for instance in instances
    ]
    return {"Reservations": reservations}


@operation("ec2")
def describe_network_interfaces(account: Account, params: Json) -> Json:
    interfaces = _visible(account, _INTERFACES, params)
    for interface in interfaces:
        interface["TagSet"] = interface.pop("Tags")
    return {"NetworkInterfaces": interfaces}
