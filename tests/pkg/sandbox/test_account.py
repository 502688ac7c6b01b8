"""What every call goes through: transports, the log, hooks, paging, throttling and accounts."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from botocore.config import Config

from pkg.sandbox.account import AwsFault, Sandbox
from tests.pkg.sandbox.conftest import NO_RETRIES, Maker, client_of, refused, session


def fail_with(code):
    def hook(call):
        raise AwsFault(code, "on purpose")

    return hook


def group_names(sandbox):
    return [group["TargetGroupName"] for group in sandbox.call("elbv2", "describe_target_groups")["TargetGroups"]]


def test_http_serves_the_same_account_to_several_threads(sandbox):
    elb, ec2, acm = (
        session().client(name, endpoint_url=sandbox.serve(), config=NO_RETRIES) for name in ("elbv2", "ec2", "acm")
    )
    names = [f"group-{number}" for number in range(8)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(Maker(sandbox, elb, ec2).group, names))
    assert sorted(group_names(sandbox)) == names
    assert ec2.describe_vpcs()["Vpcs"][0]["CidrBlock"] == "10.0.0.0/16"
    with pytest.raises(acm.exceptions.ResourceNotFoundException):
        acm.describe_certificate(CertificateArn="arn:aws:acm:us-west-2:123456789012:certificate/none")


def test_ids_are_the_same_in_every_process():
    code = """
from pkg.sandbox.account import Sandbox
s = Sandbox()
made = s.call("elbv2", "CreateLoadBalancer", Name="web", Subnets=[subnet.id for subnet in s.subnets[:3]])
print(made, s.nodes, s.add_certificate("a.test"), s.call("ec2", "DescribeSubnets"))
"""
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", code], cwd=Path(__file__).parents[3], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second


def test_sandboxes_are_independent_even_in_the_services_left_to_moto(sandbox, make):
    other = Sandbox()
    make.group()
    client_of(sandbox, "route53").create_hosted_zone(Name="example.test", CallerReference="1")
    assert group_names(other) == []
    assert [len(client_of(each, "route53").list_hosted_zones()["HostedZones"]) for each in (sandbox, other)] == [1, 0]
    assert [call.service for call in sandbox.writes()] == ["elbv2", "route53"]


def test_an_operation_that_is_not_modelled_is_refused(ec2):
    with refused("InvalidAction", "does not model"):
        ec2.describe_volumes()


def test_the_log_has_clients_calls_only(sandbox, clock, elb, make):
    sandbox.after_call.append(lambda call: group_names(sandbox))
    clock.now = 7
    make.group()
    with refused("LoadBalancerNotFound"):
        elb.describe_load_balancers(Names=["none"])
    assert [(call.operation, call.error, call.at) for call in sandbox.calls] == [
        ("CreateTargetGroup", None, 7),
        ("DescribeLoadBalancers", "LoadBalancerNotFound", 7),
    ]
    assert [call.params["Name"] for call in sandbox.writes()] == ["web"]


@pytest.mark.parametrize(("hooks", "left"), [("before_call", []), ("after_call", ["web"])])
def test_a_fault_comes_before_or_after_the_effect(sandbox, make, hooks, left):
    getattr(sandbox, hooks).append(fail_with("ServiceUnavailable"))
    with refused("ServiceUnavailable", "on purpose"):
        make.group()
    assert group_names(sandbox) == left


def test_boto3_retries_a_server_fault(sandbox):
    def once(call):
        sandbox.before_call.clear()
        raise AwsFault("Whatever", status=500)

    sandbox.before_call.append(once)
    client_of(sandbox, "elbv2", config=Config(retries={"mode": "legacy"})).describe_load_balancers()
    assert [call.error for call in sandbox.calls] == ["Whatever", None]


def test_a_hook_that_blocks_holds_up_only_its_own_call(sandbox, elb, make):
    entered, release = threading.Event(), threading.Event()
    sandbox.before_call.append(lambda call: call.is_write and (entered.set(), release.wait(30)))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(make.group)
        assert entered.wait(30)
        assert elb.describe_target_groups()["TargetGroups"] == []
        release.set()
    assert group_names(sandbox) == ["web"]


def test_a_crash_is_kept(sandbox, make):
    sandbox.before_call.append(lambda call: 1 / 0)
    with refused("InternalFailure"):
        make.group()
    assert isinstance(sandbox.crashes.pop(), ZeroDivisionError)


def test_pages_survive_a_deletion_and_can_be_shuffled(sandbox, elb):
    arns = [sandbox.add_target_group() for _ in range(7)]
    sandbox.page_size, sandbox.shuffle = 3, True
    pages = []
    for page in elb.get_paginator("describe_target_groups").paginate():
        pages.append([group["TargetGroupArn"] for group in page["TargetGroups"]])
        elb.delete_target_group(TargetGroupArn=pages[-1][-1])
    listed = [arn for page in pages for arn in page]
    assert [len(page) for page in pages] == [3, 3, 1]
    assert listed != arns
    assert sorted(listed) == sorted(arns)
    with refused("ValidationError"):
        elb.describe_target_groups(Marker="junk")


@pytest.mark.parametrize(
    ("service", "operation", "key"),
    [
        ("ec2", "describe_subnets", "Subnets"),
        ("ec2", "describe_instances", "Reservations"),
        ("acm", "list_certificates", "CertificateSummaryList"),
        ("resourcegroupstaggingapi", "get_resources", "ResourceTagMappingList"),
    ],
)
def test_every_style_of_paging(sandbox, service, operation, key):
    sandbox.add_certificate("a.test")
    sandbox.add_certificate("b.test")
    sandbox.page_size = 1
    pages = list(client_of(sandbox, service).get_paginator(operation).paginate())
    assert [len(page[key]) for page in pages] == [1] * len(sandbox.call(service, operation)[key])


def test_throttling_follows_the_buckets(sandbox, clock, elb, make):
    sandbox.throttled = True
    for _ in range(10):
        make.balancer()
    with refused("Throttling"):
        make.balancer()
    for _ in range(30):
        elb.describe_target_groups()
    with refused("Throttling"):
        elb.describe_target_groups()
    clock.now += 5
    make.balancer()
    with refused("Throttling"):
        make.balancer()


def test_consistency_lag(sandbox, clock, elb, ec2, make):
    sandbox.consistency_lag = 2
    front, group = sandbox.add_security_group(), sandbox.add_target_group()
    balancer = make.balancer(SecurityGroups=[front], Tags=[{"Key": "stack", "Value": "a"}])
    actions = [{"Type": "forward", "TargetGroupArn": group}]
    with refused("LoadBalancerNotFound"):
        make.listener(balancer, actions)
    clock.now += 2
    make.listener(balancer, actions)
    elb.delete_load_balancer(LoadBalancerArn=balancer)

    def tagged():
        found = client_of(sandbox, "resourcegroupstaggingapi").get_resources(TagFilters=[{"Key": "stack"}])
        return [item["ResourceARN"] for item in found["ResourceTagMappingList"]]

    with refused("ResourceInUse"):
        elb.delete_target_group(TargetGroupArn=group)
    with refused("DependencyViolation"):
        ec2.delete_security_group(GroupId=front)
    assert tagged() == [balancer]
    clock.now += 2
    elb.delete_target_group(TargetGroupArn=group)
    ec2.delete_security_group(GroupId=front)
    assert tagged() == []


def test_an_assumed_role_acts_in_its_own_account(sandbox, elb):
    theirs = sandbox.account("222222222222").add_target_group()
    role = client_of(sandbox, "sts").assume_role(RoleArn="arn:aws:iam::222222222222:role/lbc", RoleSessionName="lbc")
    assumed = client_of(
        sandbox, "elbv2", aws_access_key_id=role["Credentials"]["AccessKeyId"], aws_secret_access_key="x"
    )
    assumed.register_targets(
        TargetGroupArn=theirs, Targets=[{"Id": sandbox.assign_pod_ip("node-a"), "AvailabilityZone": "all"}]
    )
    assert [call.account_id for call in sandbox.writes()] == ["222222222222"]
    assert elb.describe_target_groups()["TargetGroups"] == []


def test_stand_ins_have_the_ids_that_a_manifest_names(sandbox, elb, make):
    subnets = [sandbox.add_subnet("subnet-xxxx"), sandbox.add_subnet(name="mine")]
    assert [sandbox.add_subnet("subnet-xxxx"), sandbox.add_subnet(name="mine")] == subnets
    balancer = make.balancer(Subnets=subnets, SecurityGroups=[sandbox.add_security_group("sg-xxxx")])
    certificate = sandbox.add_certificate(arn="arn:aws:acm:us-west-2:xxxxx:certificate/xxxxxxx")
    group = sandbox.add_target_group("arn:aws:elasticloadbalancing:eu-west-1:1:targetgroup/theirs/1")
    make.secure_listener(
        balancer, [{"Type": "forward", "TargetGroupArn": group}], Certificates=[{"CertificateArn": certificate}]
    )
    assert elb.describe_target_groups(Names=["theirs"])["TargetGroups"][0]["LoadBalancerArns"] == [balancer]
