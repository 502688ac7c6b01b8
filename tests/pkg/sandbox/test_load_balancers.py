"""Load balancers, their attributes and their tags."""

import pytest

from tests.pkg.sandbox.conftest import refused


def describe(elb, arn):
    return elb.describe_load_balancers(LoadBalancerArns=[arn])["LoadBalancers"][0]


def pairs(**values):
    return [{"Key": key.replace("__", "."), "Value": value} for key, value in values.items()]


def test_a_repeated_create_returns_the_first_with_its_tags(elb, make):
    arn = make.balancer(Tags=pairs(owner="them"))
    assert make.balancer(Tags=pairs(owner="us")) == arn
    assert elb.describe_tags(ResourceArns=[arn])["TagDescriptions"][0]["Tags"] == pairs(owner="them")
    with refused("DuplicateLoadBalancerName"):
        make.balancer(Scheme="internal")


@pytest.mark.parametrize(
    ("params", "code"),
    [
        ({"name": "internal-x"}, "ValidationError"),
        ({"name": "x" * 33}, "ValidationError"),
        ({"Subnets": ["subnet-1", "subnet-2"]}, "SubnetNotFound"),
        ({"SecurityGroups": ["sg-1"]}, "InvalidSecurityGroup"),
        ({"Scheme": "outer"}, "ValidationError"),
        ({"Type": "network", "IpAddressType": "dualstack-without-public-ipv4"}, "InvalidConfigurationRequest"),
        ({"Tags": pairs(a="semi;colon")}, "ValidationError"),
        ({"Tags": [{"Key": "aws:x"}]}, "ValidationError"),
        ({"Tags": [{"Key": f"k{number}"} for number in range(51)]}, "TooManyTags"),
    ],
)
def test_refusals_leave_nothing(elb, make, params, code):
    with refused(code):
        make.balancer(**params)
    assert elb.describe_load_balancers()["LoadBalancers"] == []


def test_an_alb_needs_two_zones_and_an_nlb_one(sandbox, elb, make):
    with refused("ValidationError", "two"):
        make.balancer(Subnets=make.public[:1])
    with refused("InvalidConfigurationRequest"):
        make.balancer(Subnets=[subnet.id for subnet in sandbox.subnets])
    arn = make.balancer(Type="network")
    assert len(elb.set_subnets(LoadBalancerArn=arn, Subnets=make.public[:1])["AvailabilityZones"]) == 1
    assert ":loadbalancer/net/web/" in arn
    with refused("InvalidConfigurationRequest"):
        elb.set_security_groups(LoadBalancerArn=arn, SecurityGroups=[sandbox.node_security_group])


def test_an_elastic_ip_serves_one_load_balancer_at_a_time(elb, make):
    params = {"Type": "network", "SubnetMappings": [{"SubnetId": make.public[0], "AllocationId": "eipalloc-1"}]}
    first = make.balancer("first", **params)
    with refused("ResourceInUse"):
        make.balancer("second", **params)
    elb.delete_load_balancer(LoadBalancerArn=first)
    [zone] = describe(elb, make.balancer("second", **params))["AvailabilityZones"]
    assert zone["LoadBalancerAddresses"] == [{"AllocationId": "eipalloc-1"}]


def test_provisioning_takes_time(sandbox, clock, elb, make):
    sandbox.seconds_to_active = 60
    arn = make.balancer()
    assert describe(elb, arn)["State"]["Code"] == "provisioning"
    clock.now += 60
    assert describe(elb, arn)["State"]["Code"] == "active"


def test_the_quota_can_be_lifted(sandbox, make):
    for number in range(50):
        sandbox.call("elbv2", "CreateLoadBalancer", Name=f"lb{number}", Subnets=make.public)
    with refused("TooManyLoadBalancers"):
        make.balancer()
    sandbox.quotas = False
    assert make.balancer()


def test_attributes_and_deletion_protection(elb, make):
    arn = make.balancer()
    assert (
        pairs(idle_timeout__timeout_seconds="60")[0]
        in elb.describe_load_balancer_attributes(LoadBalancerArn=arn)["Attributes"]
    )
    for wrong in (pairs(idle_timeout__timeout_seconds="4001"), pairs(nope="1"), pairs(access_logs__s3__enabled="true")):
        with refused("ValidationError"):
            elb.modify_load_balancer_attributes(LoadBalancerArn=arn, Attributes=wrong)
    elb.modify_load_balancer_attributes(LoadBalancerArn=arn, Attributes=pairs(deletion_protection__enabled="true"))
    with refused("OperationNotPermitted"):
        elb.delete_load_balancer(LoadBalancerArn=arn)


def test_deletion_takes_listeners_rules_and_tags_along(sandbox, elb, make):
    def tagged():
        return sandbox.call("resourcegroupstaggingapi", "GetResources", TagFilters=[{"Key": "a"}])

    arn = make.balancer()
    listener = make.listener(arn)
    rule = make.rule(listener)
    for resource in (arn, listener, rule):
        elb.add_tags(ResourceArns=[resource], Tags=pairs(a="1"))
    assert len(tagged()["ResourceTagMappingList"]) == 3
    for _ in range(2):
        elb.delete_load_balancer(LoadBalancerArn=arn)
    with refused("RuleNotFound"):
        elb.describe_tags(ResourceArns=[rule])
    assert not tagged()["ResourceTagMappingList"] and make.balancer() != arn


def test_tags_are_changed_and_described_in_batches_of_twenty(elb, make):
    arn = make.balancer(Tags=pairs(a="1", b="2"))
    elb.add_tags(ResourceArns=[arn], Tags=pairs(a="3"))
    elb.remove_tags(ResourceArns=[arn], TagKeys=["b", "absent"])
    assert elb.describe_tags(ResourceArns=[arn])["TagDescriptions"][0]["Tags"] == pairs(a="3")
    with refused("ValidationError"):
        elb.describe_tags(ResourceArns=[arn] * 21)


def test_pools_capacity_and_address_type_round_trip(sandbox, elb, make):
    sandbox.quota_values["CapacityUnitsLimitExceeded"] = 300
    arn = make.balancer()
    elb.modify_ip_pools(LoadBalancerArn=arn, IpamPools={"Ipv4IpamPoolId": "ipam-pool-1"})
    elb.set_ip_address_type(LoadBalancerArn=arn, IpAddressType="dualstack")
    assert (
        describe(elb, arn).items()
        >= {"IpamPools": {"Ipv4IpamPoolId": "ipam-pool-1"}, "IpAddressType": "dualstack"}.items()
    )
    elb.modify_ip_pools(LoadBalancerArn=arn, RemoveIpamPools=["ipv4"])
    assert "IpamPools" not in describe(elb, arn)
    elb.modify_capacity_reservation(LoadBalancerArn=arn, MinimumLoadBalancerCapacity={"CapacityUnits": 300})
    assert elb.describe_capacity_reservation(LoadBalancerArn=arn)["MinimumLoadBalancerCapacity"] == {
        "CapacityUnits": 300
    }
    assert "MinimumLoadBalancerCapacity" not in elb.modify_capacity_reservation(
        LoadBalancerArn=arn, ResetCapacityReservation=True
    )
