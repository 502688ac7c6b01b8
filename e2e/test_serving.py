"""Requests through what the controller builds.

Each test ends with a deletion that must leave nothing. The rollout must lose no request with gates and safe
termination, and in the sandbox it must lose some without them.
"""

import contextlib
import json
import threading
from collections import Counter

import pytest

from e2e.manifests import binding, deployment, gateway, ingress, nlb, service
from e2e.target import TAG

_GATE_LABEL = "elbv2.k8s.aws/pod-readiness-gate-inject"


@pytest.fixture(autouse=True)
def cleanup(target):
    """Each test ends with a deletion, which must leave nothing that the controller made."""
    with contextlib.ExitStack() as stack:
        yield stack
        target.kubectl("delete", "ingress,service,targetgroupbinding,deployment", "--all", "--timeout=900s")
    target.until(lambda: not made_by_the_controller(target), "the load balancers and their groups to go")


def made_by_the_controller(target):
    elb = target.aws("elbv2")
    balancers = elb.get_paginator("describe_load_balancers").paginate().search("LoadBalancers[].LoadBalancerName")
    groups = elb.get_paginator("describe_target_groups").paginate().search("TargetGroups[].TargetGroupName")
    tagged = target.aws("ec2").describe_security_groups(Filters=[{"Name": f"tag:{TAG}", "Values": [target.name]}])
    names = *balancers, *groups, *(group["GroupName"] for group in tagged["SecurityGroups"])
    return [name for name in names if name.startswith(f"k8s-{target.name.replace('-', '')[:8]}")]


def app(name, replicas=2):
    return service(name), deployment(name, replicas)


def serves(target, kind, name, backend, **request):
    address = target.address(kind, name)
    target.until(lambda: target.answerer(address, **request) == backend, f"{backend} to answer through {kind} {name}")
    return address


@contextlib.contextmanager
def steady_load(target, address):
    """Counts the answers."""
    answers, stop = Counter(), threading.Event()

    def send():
        while not stop.wait(0.02):
            answers[target.answerer(address)] += 1

    sender = threading.Thread(target=send)
    sender.start()
    try:
        yield answers
    finally:
        stop.set()
        sender.join()


def test_an_ingress_routes_by_host(target):
    target.apply(*app("red"), ingress(target, "web", "red"))
    address = serves(target, "ingress", "web", "red")
    assert target.answerer(address, host="other.example") == 404 and len(made_by_the_controller(target)) == 3


def test_a_group_shares_one_alb(target):
    members = [
        ingress(target, name, name, f"{name}.example", **{"group.name": target.name}) for name in ("red", "blue")
    ]
    target.apply(*app("red"), *app("blue"), *members)
    (address,) = {serves(target, "ingress", name, name, host=f"{name}.example") for name in ("red", "blue")}
    target.kubectl("delete", "ingress", "red")
    target.until(lambda: target.answerer(address, host="red.example") == 404, "the member's rule to go")
    assert target.answerer(address, host="blue.example") == "blue"


def test_an_nlb(target):
    target.apply(nlb(target, "red"), deployment("red"))
    assert target.answerer(serves(target, "service", "red", "red"), port=81) is None


def test_a_binding_fills_somebody_elses_group(target, cleanup):
    elb = target.aws("elbv2")
    made = elb.create_target_group(
        Name=target.name, Protocol="HTTP", Port=80, VpcId=target.vpc_id, TargetType="ip", Tags=target.tags
    )
    arn = made["TargetGroups"][0]["TargetGroupArn"]
    target.delete_later(cleanup, elb.delete_target_group, TargetGroupArn=arn)
    cleanup.callback(target.kubectl, "delete", "ingress,targetgroupbinding", "--all")
    cidr = target.aws("ec2").describe_vpcs(VpcIds=[target.vpc_id])["Vpcs"][0]["CidrBlock"]
    action = {"actions.theirs": json.dumps({"type": "forward", "targetGroupARN": arn})}
    target.apply(
        *app("red"),
        binding("red", arn, cidr),
        ingress(target, "web", "theirs", port={"name": "use-annotation"}, **action),
    )
    serves(target, "ingress", "web", "red")


def test_a_gateway(target, cleanup):
    if "httproutes" not in target.kubectl("api-resources", "-o", "name"):
        pytest.skip("the cluster lacks the Gateway API")
    objects = gateway(target, "red")
    for obj in objects:
        cleanup.callback(target.kubectl, "delete", obj["kind"], obj["metadata"]["name"], "--ignore-not-found")
    target.apply(*app("red"), *objects)
    serves(target, "gateway", "red", "red")


def test_a_change_of_backend_loses_no_request(target):
    target.apply(*app("red"), *app("blue"), ingress(target, "web", "red"))
    address = serves(target, "ingress", "web", "red")
    target.until(lambda: target.watch(lambda: target.answerer(address), 30) == ["red"], "all of the ALB to serve")
    with steady_load(target, address) as answers:
        target.apply(ingress(target, "web", "blue"))
        target.until(lambda: answers["blue"] > 50, "the new backend to answer")
    assert answers.keys() == {"red", "blue"}


@pytest.mark.parametrize("is_safe", [True, False], ids=["with gates and safe termination", "without"])
def test_a_rollout_under_load(target, is_safe):
    no_label, opt_out = f"{_GATE_LABEL}-", f"{_GATE_LABEL}=disabled"
    target.kubectl("label", "--overwrite", "namespace", target.name, no_label if is_safe else opt_out)
    target.apply(service("red"), ingress(target, "web", "red"))
    target.address("ingress", "web")
    target.apply(deployment("red", 3))
    target.kubectl("rollout", "status", "deployment/red")
    address = serves(target, "ingress", "web", "red")
    target.until(lambda: target.watch(lambda: target.answerer(address), 30) == ["red"], "all of the ALB to serve")
    with steady_load(target, address) as answers:
        target.kubectl("rollout", "restart", "deployment/red")
        target.kubectl("rollout", "status", "deployment/red")
        target.until(
            lambda: len(target.kubectl("get", "pods", "-l", "app=red", "-o", "name").split()) == 3, "old pods to go"
        )
        target.watch(answers.total, 20)
    lost = answers.total() - answers["red"]
    target.findings[f"Requests lost in a rollout {'with' if is_safe else 'without'} gates and safe termination:"] = (
        f"{lost} of {answers.total()}"
    )
    if is_safe:
        assert lost == 0 < answers["red"]
    elif target.is_sandbox:  # AWS may be lucky
        assert lost > 0
