"""Security groups decide health and traffic."""

import pytest

from pkg.sandbox.services.elbv2.targets import is_reached
from tests.pkg.sandbox.conftest import forward
from tests.pkg.sandbox.test_targets import health

CLIENT, SUBNETS, ITS_GROUP = "203.0.113.7", "10.0.0.0/20", "the load balancer's group"
NLB = {"Protocol": "TCP"}


def allow(ec2, security_group, source, port, protocol="tcp"):
    kind, field = ("Ipv6Ranges", "CidrIpv6") if ":" in source else ("IpRanges", "CidrIp")
    sources = {kind: [{field: source}]} if "/" in source else {"UserIdGroupPairs": [{"GroupId": source}]}
    rule = {"IpProtocol": protocol, "FromPort": port, "ToPort": port} | sources
    ec2.authorize_security_group_ingress(GroupId=security_group, IpPermissions=[rule])


def serve(make, target, **settings):
    """Returns a new load balancer's security group, and its target group, which has the target on port 80."""
    front, group, protocol = make.security_group(), make.group(**settings), settings.get("Protocol", "HTTP")
    kind = "application" if protocol == "HTTP" else "network"
    addresses = "dualstack" if "IpAddressType" in settings else "ipv4"
    balancer = make.balancer(Type=kind, SecurityGroups=[front], IpAddressType=addresses)
    make.listener(balancer, forward(group), Protocol=protocol)
    make.elb.register_targets(TargetGroupArn=group, Targets=[{"Id": target}])
    return front, group


@pytest.mark.parametrize(
    ("settings", "rule", "is_healthy", "is_served"),
    [
        ({}, (ITS_GROUP, 80), True, True),
        ({}, (SUBNETS, 80), True, True),
        ({}, (ITS_GROUP, 81), False, False),
        ({}, (ITS_GROUP, 80, "udp"), False, False),
        ({}, (ITS_GROUP, -1, "-1"), True, True),
        ({}, ("10.0.4.0/22", 80), False, False),  # its subnet in another zone
        ({}, (f"{CLIENT}/32", 80), False, False),
        ({"HealthCheckPort": "81"}, (ITS_GROUP, 80), False, True),
        ({"HealthCheckPort": "81"}, (ITS_GROUP, 81), True, False),
        (NLB, (SUBNETS, 80), True, True),
        # These keep the client's address.
        (NLB | {"TargetType": "instance"}, (SUBNETS, 80), True, False),
        (NLB | {"TargetType": "instance"}, (f"{CLIENT}/32", 80), False, True),
        (NLB | {"TargetType": "instance"}, (ITS_GROUP, 80), True, True),
        ({"Protocol": "UDP"}, (ITS_GROUP, 80, "udp"), False, True),
        ({"Protocol": "UDP"}, (ITS_GROUP, 80), True, False),
        ({"IpAddressType": "ipv6"}, (SUBNETS, 80), False, False),
        ({"IpAddressType": "ipv6"}, ("2001:db8:1::/56", 80), True, True),
    ],
)
def test_a_rule_admits_checks_and_traffic(sandbox, elb, ec2, make, settings, rule, is_healthy, is_served):
    pod = sandbox.assign_pod_ip("node-a", ipv6="IpAddressType" in settings)
    target = sandbox.nodes[0].instance_id if "TargetType" in settings else pod
    front, group = serve(make, target, **settings)
    allow(ec2, sandbox.node_security_group, front if rule[0] == ITS_GROUP else rule[0], *rule[1:])
    assert health(elb, group) == ["healthy" if is_healthy else "Target.Timeout"]
    with sandbox.locked() as account:
        transport = "udp" if settings.get("Protocol") == "UDP" else "tcp"
        assert is_reached(account, account.target_groups[group], (target, 80), CLIENT, transport) == is_served


@pytest.mark.parametrize("place", ["prefix", "own interface", "load balancer"])
def test_only_the_targets_own_groups_count(sandbox, elb, ec2, make, place):
    own, other, settings = make.security_group("own"), sandbox.node_security_group, {}
    if place == "prefix":
        target, own, other = sandbox.assign_pod_ip("node-a", from_prefix=True), other, own
    elif place == "own interface":
        target = sandbox.add_pod_eni([own], node_name="node-a")
    else:
        target, settings = make.balancer("inner", SecurityGroups=[own]), NLB | {"TargetType": "alb"}
        make.listener(target)
    front, group = serve(make, target, **settings)
    allow(ec2, other, front, 80)
    assert health(elb, group) == ["Target.Timeout"]
    allow(ec2, own, front, 80)
    assert health(elb, group) == ["healthy"]
