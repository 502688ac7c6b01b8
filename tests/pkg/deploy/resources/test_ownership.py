"""What is somebody else's is neither taken over, changed nor deleted."""

import pytest

from tests.harness.manifests import ingress

CLUSTER, STACK, RESOURCE = "elbv2.k8s.aws/cluster", "ingress.k8s.aws/stack", "ingress.k8s.aws/resource"
OTHERS = {
    "untagged": {},
    "tagged by hand": {"team": "ops"},
    "our stack's tag alone": {CLUSTER: "demo", STACK: "shop/web"},
    "another cluster's": {CLUSTER: "another", STACK: "shop/web", RESOURCE: "LoadBalancer"},
}
RED = ingress(paths={"/": "red"})


def tag(world, arn, tags):
    for key, value in tags.items():
        world.aws.elb("AddTags", ResourceArns=[arn], Tags=[{"Key": key, "Value": value}])


def delete_the_ingress(world):
    world.cluster.remove("Ingress", "web")
    world.run(60)
    assert not world.cluster.stored("Ingress", "web")


def writes_to(world, arn):
    return [call for call in world.writes() if arn in str(call.params)]


@pytest.mark.parametrize("tags", OTHERS.values(), ids=OTHERS)
@pytest.mark.parametrize("is_surveyed", [True, False], ids=["known beforehand", "met at creation"])
def test_a_load_balancer_of_the_chosen_name_is_left_alone(world, tags, is_surveyed):
    if not is_surveyed:
        world.deploy(ingress("first", {"/": "green"}))
    theirs = world.sandbox.add_load_balancer("chosen", {8080: "HTTP"})
    tag(world, theirs, tags)
    world.deploy(ingress(paths={"/": "red"}, annotations={"load-balancer-name": "chosen"}), seconds=40)
    assert "chosen exists, and belongs to" in world.cluster.warnings("web")[-1]
    delete_the_ingress(world)
    assert writes_to(world, theirs) == []


@pytest.mark.parametrize("owner", ["untagged", "tagged by hand", "another cluster's"])
def test_a_target_group_that_our_creation_returns_is_left_alone(world, owner):
    """CreateTargetGroup succeeds for an existing group with the same name and settings."""
    theirs = []

    def come_first(call):
        if call.operation == "CreateTargetGroup" and not theirs:
            request = {key: value for key, value in call.params.items() if key != "Tags"}
            theirs.append(world.aws.elb(call.operation, **request)["TargetGroups"][0]["TargetGroupArn"])
            tag(world, theirs[0], OTHERS[owner])

    world.sandbox.before_call.append(come_first)
    world.deploy(RED, seconds=40)
    if owner == "another cluster's":  # evidently not ours, so we choose another name
        assert world.aws.route() == "red"
    else:
        assert "exists, and belongs to somebody outside Kubernetes" in " ".join(world.cluster.warnings("web"))
        assert len(world.aws.groups()) == 1
    delete_the_ingress(world)
    assert writes_to(world, theirs[0]) == []


@pytest.mark.parametrize("tags", OTHERS.values(), ids=OTHERS)
def test_a_load_balancer_is_adopted_only_once_it_has_our_tags(world, tags):
    theirs = world.sandbox.add_load_balancer("theirs", {80: "HTTP"})
    tag(world, theirs, tags)
    world.deploy(ingress(paths={"/": "red"}, annotations={"lbc/adopt": theirs}), seconds=40)
    assert world.writes() == [] and "lbc adopt" in world.cluster.warnings("web")[-1]
    tag(world, theirs, {CLUSTER: "demo", STACK: "shop/web", RESOURCE: "LoadBalancer", "lbc/adopted": "true"})
    world.run(90)
    assert world.writes() == [] and world.cluster.status("web")["reason"] == "Inherited"
    world.deploy(ingress(paths={"/": "red"}, annotations={"lbc/adopt": theirs, "lbc/accept-takeover": "true"}))
    assert (world.aws.balancer()["LoadBalancerArn"], world.aws.route()) == (theirs, "red")


@pytest.mark.parametrize(
    ("name", "stays"),
    [
        ("managed by aws-load-balancer-controller", False),
        ("managed by aws-alb-ingress-controller", False),
        ("the security team's", True),
    ],
)
def test_only_a_controllers_shield_protection_is_deleted(world, name, stays):
    world.deploy(RED)
    world.sandbox.call("shield", "CreateProtection", Name=name, ResourceArn=world.aws.balancer()["LoadBalancerArn"])
    world.restart()
    world.deploy(ingress(paths={"/": "red"}, annotations={"shield-advanced-protection": "false"}))
    with world.sandbox.locked() as account:
        assert bool(account.protections) == stays


def test_shield_protection_follows_its_annotation(world):
    for is_protected in (True, False):
        world.deploy(ingress(paths={"/": "red"}, annotations={"shield-advanced-protection": is_protected}))
        with world.sandbox.locked() as account:
            assert bool(account.protections) == is_protected
