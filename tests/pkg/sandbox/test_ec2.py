"""The seeded network, pod addresses and security groups."""

from ipaddress import ip_address, ip_network

import pytest

from tests.pkg.sandbox.conftest import refused


def where(name, *values):
    return [{"Name": name, "Values": list(values)}]


def tcp(**sources):
    return {"IpProtocol": "tcp", "FromPort": 80, "ToPort": 80, **sources}


def permissions(ec2, group):
    return ec2.describe_security_groups(GroupIds=[group])["SecurityGroups"][0]["IpPermissions"]


@pytest.mark.parametrize(("role", "public"), [("elb", True), ("internal-elb", False)])
def test_subnets_are_found_by_role_and_routed_to_match(sandbox, ec2, role, public):
    filters = where(f"tag:kubernetes.io/role/{role}", "", "1") + where("vpc-id", sandbox.vpc_id)
    subnets = ec2.describe_subnets(Filters=filters)["Subnets"]
    zones = ec2.describe_availability_zones(ZoneIds=[subnet["AvailabilityZoneId"] for subnet in subnets])
    assert len(zones["AvailabilityZones"]) == len(subnets) == 3
    [table] = ec2.describe_route_tables(Filters=where("association.subnet-id", subnets[0]["SubnetId"]))["RouteTables"]
    assert any(route.get("GatewayId", "").startswith("igw-") for route in table["Routes"]) == public


def test_filters(ec2):
    assert len(ec2.describe_subnets(Filters=where("tag:Name", "*-public-*"))["Subnets"]) == 3
    assert len(ec2.describe_route_tables(Filters=where("association.main", "true"))["RouteTables"]) == 1
    assert ec2.describe_subnets(Filters=where("vpc-id", "vpc-other"))["Subnets"] == []
    with refused("InvalidParameterValue"):
        ec2.describe_subnets(Filters=where("colour", "red"))
    with refused("FilterLimitExceeded"):
        ec2.describe_subnets(Filters=where("subnet-id", *map(str, range(201))))
    with refused("InvalidSubnetID.NotFound"):
        ec2.describe_subnets(SubnetIds=["subnet-none"])


@pytest.mark.parametrize(
    ("ipv6", "name"), [(False, "addresses.private-ip-address"), (True, "ipv6-addresses.ipv6-address")]
)
def test_a_pod_address_leads_to_its_eni(sandbox, ec2, ipv6, name):
    def groups(ip):
        [interface] = ec2.describe_network_interfaces(Filters=where(name, ip))["NetworkInterfaces"]
        return [group["GroupId"] for group in interface["Groups"]]

    own = sandbox.add_security_group()
    assert groups(sandbox.assign_pod_ip("node-b", ipv6=ipv6)) == [sandbox.node_security_group]
    assert groups(sandbox.add_pod_eni([own], node_name="node-b", ipv6=ipv6)) == [own]


@pytest.mark.parametrize("version", [4, 6])
def test_delegated_addresses_show_only_as_prefixes(sandbox, ec2, version):
    addresses = {sandbox.assign_pod_ip("node-a", ipv6=version == 6, from_prefix=True) for _ in range(17)}
    [reservation] = ec2.describe_instances(InstanceIds=[sandbox.nodes[0].instance_id])["Reservations"]
    [interface] = reservation["Instances"][0]["NetworkInterfaces"]
    prefixes = [ip_network(item[f"Ipv{version}Prefix"]) for item in interface[f"Ipv{version}Prefixes"]]
    assert (len(addresses), len(prefixes), len(interface["PrivateIpAddresses"])) == (17, 2 if version == 4 else 1, 1)
    assert all(any(ip_address(address) in prefix for prefix in prefixes) for address in addresses)


def test_group_names_and_tags(ec2, make):
    tags = [{"Key": "stack", "Value": "a"}]
    group = make.security_group(TagSpecifications=[{"ResourceType": "security-group", "Tags": tags}])
    with refused("InvalidGroup.Duplicate"):
        make.security_group("FRONT")
    with refused("InvalidParameterValue"):
        make.security_group("sg-front")

    def found(value):
        return [
            item["GroupId"]
            for item in ec2.describe_security_groups(Filters=where("tag:stack", value))["SecurityGroups"]
        ]

    ec2.create_tags(Resources=[group], Tags=[{"Key": "stack", "Value": "b"}])
    ec2.delete_tags(Resources=[group], Tags=tags)
    assert (found("a"), found("b")) == ([], [group])
    ec2.delete_tags(Resources=[group], Tags=[{"Key": "stack"}])
    assert found("b") == []


def test_rules_are_canonical_and_batches_atomic(ec2, make):
    group, prefix_list = make.security_group(), {"PrefixListId": "pl-1", "Description": "office"}
    ec2.authorize_security_group_ingress(
        GroupId=group, IpPermissions=[tcp(IpRanges=[{"CidrIp": "10.1.2.3/8"}], PrefixListIds=[prefix_list])]
    )
    batch = [tcp(IpRanges=[{"CidrIp": "172.16.0.0/12"}, {"CidrIp": "10.0.0.0/8", "Description": "other"}])]
    with refused("InvalidPermission.Duplicate"):
        ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=batch)
    with refused("InvalidPermission.NotFound"):
        ec2.revoke_security_group_ingress(GroupId=group, IpPermissions=batch)
    assert permissions(ec2, group) == [
        tcp(IpRanges=[{"CidrIp": "10.0.0.0/8"}], PrefixListIds=[prefix_list], Ipv6Ranges=[], UserIdGroupPairs=[])
    ]


def test_each_family_has_sixty_rules(ec2, make):
    group = make.security_group()
    full = tcp(IpRanges=[{"CidrIp": f"10.0.0.{n}/32"} for n in range(60)], Ipv6Ranges=[{"CidrIpv6": "::/0"}])
    ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=[full])
    with refused("RulesPerSecurityGroupLimitExceeded"):
        ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=[tcp(IpRanges=[{"CidrIp": "0.0.0.0/0"}])])


def test_a_group_in_use_cannot_be_deleted(sandbox, elb, ec2, make):
    group, nodes = make.security_group(), sandbox.node_security_group
    balancer = make.balancer(SecurityGroups=[group])
    with refused("DependencyViolation"):
        ec2.delete_security_group(GroupId=group)
    ec2.authorize_security_group_ingress(
        GroupId=nodes, IpPermissions=[tcp(UserIdGroupPairs=[{"GroupId": group, "Description": "ours"}])]
    )
    elb.delete_load_balancer(LoadBalancerArn=balancer)
    for used in (group, nodes):
        with refused("DependencyViolation"):
            ec2.delete_security_group(GroupId=used)
    ec2.revoke_security_group_ingress(GroupId=nodes, IpPermissions=[tcp(UserIdGroupPairs=[{"GroupId": group}])])
    ec2.delete_security_group(GroupId=group)
    with refused("InvalidGroup.NotFound"):
        permissions(ec2, group)
