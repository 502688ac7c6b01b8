"""A target group that serves keeps its targets and their node rules, whatever happens around its binding."""

from functools import partial

import pytest

from tests.harness.manifests import ingress, nlb, service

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


@pytest.mark.parametrize("new_leader", [False, True])
def test_a_deleted_binding_that_its_stack_wants_is_replaced_with_no_write_to_aws(world, new_leader):
    world.deploy(RED)
    (old,), writes = bindings(world), world.writes()
    world.cluster.remove("TargetGroupBinding", old.name)
    if new_leader:
        world.restart()
    world.run(60)
    (new,) = bindings(world)
    assert new.name == old.name and not new.deleting
    assert world.writes() == writes


@pytest.mark.parametrize("then", ["resumed", "deleted"])
def test_a_deleted_binding_serves_on_while_its_stack_cannot_replace_it(world, then):
    world.deploy(RED)
    world.deploy(RED | {"metadata": RED["metadata"] | {"annotations": {"lbc/paused": "true"}}})
    world.cluster.remove("TargetGroupBinding", bindings(world)[0].name)
    new = select_green(world)
    world.run(60)
    assert world.aws.targets() == {new} and world.aws.node_rules()
    world.cluster.apply(RED)
    if then == "deleted":
        world.cluster.remove("Ingress", "web")
    world.run(60)
    assert [binding.deleting for binding in bindings(world)] == ([False] if then == "resumed" else [])
    assert bool(world.leftovers()) == (then == "resumed")


@pytest.mark.parametrize("make", [partial(ingress, paths={"/": "red"}), partial(nlb, "red")])
@pytest.mark.parametrize(("before", "after"), [("traffic-port", "9000"), ("9000", "7000"), ("9000", "traffic-port")])
def test_a_health_check_is_never_on_a_closed_port(world, make, before, after):
    def checked_port():
        return world.aws.groups()[0]["HealthCheckPort"]

    def note_if_closed(call):
        if call.operation.startswith(("Modify", "Revoke")):
            port = int(checked_port().replace("traffic-port", "8080"))
            closed.extend([] if any(low <= port <= high for low, high in world.aws.node_rules()) else [port])

    closed = []
    world.deploy(make(annotations={"healthcheck-port": before}))
    world.sandbox.after_call.append(note_if_closed)
    mend = world.aws.fail("AuthorizeSecurityGroupIngress", "UnauthorizedOperation")
    world.deploy(make(annotations={"healthcheck-port": after}))
    mend()
    world.run(60)
    ports = {8080, int(after.replace("traffic-port", "8080"))}
    assert not closed and checked_port() == after and world.aws.node_rules() == {(min(ports), max(ports))}
