"""Services that share an NLB. The state machine of Services tries random moves and edits."""

import pytest

from pkg.model.evaluation import Request
from tests.harness import requests
from tests.harness.manifests import nlb, placed


def join(world, name, port, group="edge", annotations=None, seconds=15, **spec):
    annotations = ({"lbc/group": group} if group else {}) | (annotations or {})
    world.add_backend(name, service=nlb(name, annotations=annotations, ports=[{"name": "p", "port": port}], **spec))
    world.run(seconds)


def address(world, name):
    return world.cluster.stored("Service", name)["status"]["loadBalancer"]["ingress"][0]["hostname"]


def is_served(world, port, source):
    with world.sandbox.locked() as account:
        (balancer,) = account.load_balancers.values()
        return requests.is_served(account, balancer, Request("", source=source, scheme="tcp", port=port))


@pytest.fixture
def shared(world):
    join(world, "red", 7001, loadBalancerSourceRanges=["10.0.0.0/8"])
    join(world, "green", 7002)
    world.sandbox.calls.clear()


def test_each_member_has_its_own_ports_and_sources(world, shared):
    assert address(world, "red") == address(world, "green") and world.aws.listeners().keys() == {7001, 7002}
    (group,) = (group for group in world.aws.security_groups() if "groupedg" in group["GroupName"])
    sources = {rule["FromPort"]: [block["CidrIp"] for block in rule["IpRanges"]] for rule in group["IpPermissions"]}
    assert sources == {7001: ["10.0.0.0/8"], 7002: ["0.0.0.0/0"]}


@pytest.mark.parametrize(
    ("port", "annotations", "words"),
    [
        (7002, {}, "Service shop/green of the same group has port 7002"),
        (7003, {"scheme": "internet-facing"}, "scheme"),
        (7003, {"scheme": "internet-facing", "lbc/replace-load-balancer": "internet-facing"}, "scheme"),
        (7003, {"ip-address-type": "dualstack"}, "ip-address-type"),
        (7003, {"security-groups": "default"}, "security-groups"),
        (7003, {"disable-nlb-sg": "true"}, "security groups"),
        (7003, {"subnets": "nowhere"}, "nowhere"),
        (7003, {"lbc/endpoint-service": "true"}, "endpoint-service"),
    ],
)
@pytest.mark.parametrize("state_is_lost", [False, True])
def test_a_member_that_disagrees_is_told_and_disturbs_nobody(world, shared, port, annotations, words, state_is_lost):
    if state_is_lost:
        world.lose_state()
    join(world, "blue", port, annotations=annotations)
    assert words in world.cluster.warnings("blue")[0]
    assert world.writes() == [] and not world.cluster.warnings("red") + world.cluster.warnings("green")


def test_a_broken_member_keeps_its_port_while_the_others_come_and_go(world, shared):
    join(world, "red", 7002)
    world.cluster.remove("Service", "green")
    join(world, "red", 7009, annotations={"healthcheck-interval": "soon"}, seconds=30)
    assert world.aws.listeners().keys() == {7001}
    world.cluster.remove("Service", "red")
    world.run(30)
    assert world.leftovers() == []


@pytest.mark.parametrize(
    "trouble", [{"healthcheck-interval": "soon"}, {"lbc/paused": "true"}], ids=["broken", "paused"]
)
@pytest.mark.parametrize("state_is_lost", [False, True])
def test_a_frozen_member_is_served_as_before_while_another_is_edited(world, shared, trouble, state_is_lost):
    join(world, "red", 7001, annotations=trouble, loadBalancerSourceRanges=["172.16.0.0/12"])
    if state_is_lost:
        world.lose_state()
    join(world, "green", 7003, seconds=30)
    assert world.aws.listeners().keys() == {7001, 7003}
    assert [is_served(world, 7001, source) for source in ("10.0.0.1", "172.16.0.1")] == [True, False]


@pytest.mark.parametrize(("before", "after"), [("", "edge"), ("edge", ""), ("edge", "other")])
def test_a_move_is_made_before_it_is_broken(world, shared, before, after):
    join(world, "blue", 7003, before)
    old = address(world, "blue")
    world.sandbox.seconds_to_healthy = 40
    join(world, "blue", 7003, after, seconds=30)
    assert address(world, "blue") == old and not [call for call in world.writes() if "Delete" in call.operation]
    world.run(60)
    assert address(world, "blue") != old
    assert sum(7003 in world.aws.listeners(balancer) for balancer in world.aws.balancers()) == 1


def test_a_group_is_of_one_namespace(world, shared):
    world.deploy(*placed("other", nlb("blue", annotations={"lbc/group": "edge"})))
    assert len(world.aws.balancers()) == 2
