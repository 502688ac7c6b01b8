"""Target groups, and the life of a target."""

import pytest

from tests.pkg.sandbox.conftest import forward, refused


@pytest.fixture(autouse=True)
def open_network(sandbox):
    """test_firewall.py has the security groups."""
    sandbox.enforces_security_groups = False


def health(elb, group, **params):
    listed = elb.describe_target_health(TargetGroupArn=group, **params)["TargetHealthDescriptions"]
    return [item["TargetHealth"].get("Reason", "healthy") for item in listed]


@pytest.mark.parametrize(
    "params",
    [
        {"HealthCheckProtocol": "TCP"},
        {"HealthCheckIntervalSeconds": 301},
        {"HealthCheckIntervalSeconds": 5},
        {"HealthCheckEnabled": False},
        {"Matcher": {"HttpCode": "200-500"}},
        {"Protocol": "TCP", "HealthCheckPath": "/"},
        {"Protocol": "UDP", "HealthCheckProtocol": "UDP"},
        {"Protocol": "TCP", "ProtocolVersion": "HTTP1"},
    ],
)
def test_invalid_groups(make, params):
    with refused("ValidationError"):
        make.group(**params)


def test_a_repeated_create_needs_the_same_settings(make):
    assert make.group() == make.group()
    with refused("DuplicateTargetGroupName"):
        make.group(Port=81)


def test_a_switch_to_tcp_checks_drops_path_and_matcher(elb, make):
    group = make.group(Protocol="TCP", HealthCheckProtocol="HTTP", HealthCheckPath="/up")
    [modified] = elb.modify_target_group(TargetGroupArn=group, HealthCheckProtocol="TCP")["TargetGroups"]
    assert not modified.keys() & {"HealthCheckPath", "Matcher"}


@pytest.mark.parametrize(
    ("protocol", "kind", "value"), [("TCP", "ip", "false"), ("TCP", "instance", "true"), ("UDP", "ip", "true")]
)
def test_attribute_defaults_vary(elb, make, protocol, kind, value):
    attributes = elb.describe_target_group_attributes(TargetGroupArn=make.group(Protocol=protocol, TargetType=kind))
    assert {"Key": "preserve_client_ip.enabled", "Value": value} in attributes["Attributes"]


def test_the_life_of_a_target(sandbox, clock, elb, make):
    sandbox.seconds_to_healthy, sandbox.deregistration_lag = 10, 5
    group, ip = make.group(), sandbox.assign_pod_ip("node-a")
    delay = {"Key": "deregistration_delay.timeout_seconds", "Value": "30"}
    elb.modify_target_group_attributes(TargetGroupArn=group, Attributes=[delay])

    def after(seconds):
        clock.now += seconds
        return health(elb, group), sandbox.receiving(group)

    elb.register_targets(TargetGroupArn=group, Targets=[{"Id": ip}])
    assert after(100) == (["Target.NotInUse"], [])
    make.listener(actions=forward(group))
    assert after(9) == (["Elb.InitialHealthChecking"], [])
    assert after(1) == (["healthy"], [(ip, 80)])
    elb.deregister_targets(TargetGroupArn=group, Targets=[{"Id": ip}])
    assert after(4) == (["Target.DeregistrationInProgress"], [(ip, 80)])
    assert after(25) == (["Target.DeregistrationInProgress"], [])
    assert after(1) == ([], [])
    assert health(elb, group, Targets=[{"Id": ip}]) == ["Target.NotRegistered"]


def test_a_target_is_its_id_and_its_port(sandbox, elb, make):
    sandbox.drain_seconds = 0
    group, ip = make.group(), sandbox.assign_pod_ip("node-a")
    make.listener(actions=forward(group))
    elb.register_targets(TargetGroupArn=group, Targets=[{"Id": ip, "Port": port} for port in (1, 2)])
    elb.deregister_targets(TargetGroupArn=group, Targets=[{"Id": ip, "Port": port} for port in (1, 3)])
    assert (health(elb, group), sandbox.receiving(group)) == (["healthy"], [(ip, 2)])


def test_unhealthy_instances_and_failing_open(sandbox, elb, make):
    group, (a, b, c) = make.group(TargetType="instance"), (node.instance_id for node in sandbox.nodes)
    make.listener(make.balancer(Subnets=make.public[:2]), forward(group))
    elb.register_targets(TargetGroupArn=group, Targets=[{"Id": id} for id in (a, b, c)])
    sandbox.failing_targets.add(a)
    assert health(elb, group) == ["Target.FailedHealthChecks", "healthy", "Target.NotInUse"]
    assert sandbox.receiving(group) == [(b, 80)]
    sandbox.set_instance_state("node-b", "stopped")
    assert health(elb, group)[1] == "Target.InvalidState"
    assert sandbox.receiving(group) == [(a, 80)]
    with refused("InvalidTarget"):
        elb.register_targets(TargetGroupArn=group, Targets=[{"Id": b, "Port": 81}])


@pytest.mark.parametrize(
    "target",
    [
        {"Id": "i-123"},
        {"Id": "203.0.113.1", "AvailabilityZone": "all"},
        {"Id": "192.168.0.1"},
        {"Id": "10.0.60.1"},
        {"Id": "10.0.64.9", "AvailabilityZone": "all"},
        {"Id": "2001:db8:1:3::9"},
    ],
)
def test_one_bad_address_fails_the_batch(elb, make, target):
    group = make.group()
    with refused("ValidationError", target["Id"]):
        elb.register_targets(TargetGroupArn=group, Targets=[{"Id": "10.0.64.8"}, target])
    assert health(elb, group) == []


def test_the_target_quota(sandbox, elb, make):
    group = make.group()
    targets = [{"Id": sandbox.assign_pod_ip("node-a")} for _ in range(1001)]
    sandbox.call("elbv2", "RegisterTargets", TargetGroupArn=group, Targets=targets[:1000])
    with refused("TooManyTargets"):
        elb.register_targets(TargetGroupArn=group, Targets=targets[1000:])


@pytest.mark.parametrize("code", ["TooManyTargets", "TooManyRegistrationsForTargetId"])
def test_the_target_quota_counts_a_group_when_it_is_attached(sandbox, elb, make, code):
    sandbox.quota_values[code] = 1
    old, new, ip = make.group("old"), make.group("new"), sandbox.assign_pod_ip("node-a")
    for group in (old, new):
        elb.register_targets(TargetGroupArn=group, Targets=[{"Id": ip}])
    balancer = make.balancer()
    listener = make.listener(balancer, forward(old))
    with refused(code):
        make.rule(listener, Actions=forward(new))
    with refused(code):
        make.listener(balancer, forward(new), Port=81)
    rule = make.rule(listener, Actions=forward(old))
    with refused(code):
        elb.modify_rule(RuleArn=rule, Actions=forward(new))
    elb.delete_rule(RuleArn=rule)
    elb.modify_listener(ListenerArn=listener, DefaultActions=forward(new))  # it takes the old group's room


def test_an_alb_as_a_target(elb, make):
    balancer, group = make.balancer(), make.group(TargetType="alb", Protocol="TCP")
    with refused("InvalidTarget"):
        elb.register_targets(TargetGroupArn=group, Targets=[{"Id": balancer}])
    listener = make.listener(balancer)
    elb.register_targets(TargetGroupArn=group, Targets=[{"Id": balancer}])
    with refused("ResourceInUse"):
        elb.delete_listener(ListenerArn=listener)
    elb.delete_target_group(TargetGroupArn=group)
    elb.delete_load_balancer(LoadBalancerArn=balancer)
    assert elb.describe_load_balancers()["LoadBalancers"] == []
