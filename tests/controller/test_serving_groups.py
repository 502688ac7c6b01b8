"""A target group that serves keeps its targets and their node rules, whatever happens around its binding."""

import pytest

from tests.harness.manifests import ingress, service

RED = ingress(paths={"/": "red"})


def bindings(world):
    return world.cluster.caches[world.cluster.kinds["TargetGroupBinding"]].all()


def select_green(world):
    """Gives the Service `red` the pod of `green`, and returns that pod's address."""
    endpoints = world.cluster.stored("EndpointSlice", "green")["endpoints"]
    world.cluster.apply(service("red", selector={"app": "green"}))
    world.cluster.apply(world.cluster.stored("EndpointSlice", "red") | {"endpoints": endpoints})
    return endpoints[0]["addresses"][0]


def test_a_group_that_is_no_longer_shared_loses_the_other_clusters_targets(world):
    world.deploy(ingress(paths={"/": "red"}, annotations={"multi-cluster-target-group": "true"}))
    own, arn = world.aws.targets(), bindings(world)[0].spec.target_group_arn
    world.aws.elb("RegisterTargets", TargetGroupArn=arn, Targets=[{"Id": "10.0.64.99", "Port": 80}])
    world.deploy(RED, seconds=5)
    assert world.aws.targets() == own


@pytest.mark.parametrize("first_leader_sees_it", [True, False])
@pytest.mark.parametrize("turns_healthy", [True, False])
def test_a_new_leader_keeps_the_old_targets_of_a_changed_selector(world, first_leader_sees_it, turns_healthy):
    world.deploy(RED)
    old = world.aws.targets()
    new = select_green(world)
    world.sandbox.failing_targets.add(new)
    if first_leader_sees_it:
        world.run(1)
    world.restart()
    world.run(15)
    assert world.aws.targets() == old | {new} and world.aws.node_rules() == {(8080, 8080)}
    if turns_healthy:
        world.sandbox.failing_targets.clear()
    world.run(8 if turns_healthy else 25)
    assert world.aws.targets() == {new}
