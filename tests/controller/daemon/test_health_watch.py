import pytest
from prometheus_client import REGISTRY

from controller.reconcilers import metrics
from tests.harness.manifests import binding, gateway, gateway_class, ingress, member, nlb, route
from tests.harness.simulation import Simulation


@pytest.fixture
def world():
    metrics.forget_objects()
    world = Simulation(audit_period=600, default_target_type="ip")
    for name in ("red", "green"):
        world.add_backend(name)
    return world


def unhealthy():
    families = (family for family in REGISTRY.collect() if family.name == "awslbc_backend_unhealthy")
    return [sample.labels["service"] for family in families for sample in family.samples]


def told(world):
    return {one["involvedObject"]["name"] for one in world.cluster.events if one["reason"] == "NoHealthyTarget"}


@pytest.mark.parametrize(
    ("objects", "owner"),
    [
        (lambda world: [member("a", {"/a": "green"}), member("a-b", {"/b": "red"})], "a-b"),
        (lambda world: [gateway_class(), gateway(), route("r", {"/": "red"})], "r"),
        (lambda world: [nlb("red")], "red"),
        (lambda world: [binding(world.sandbox.add_target_group(), "own", service="red")], "own"),
    ],
)
def test_the_owner_is_told_after_five_minutes_and_again_when_it_ends(world, objects, owner):
    world.deploy(*objects(world))
    world.sandbox.failing_targets.add(world._addresses["shop", "red"])
    world.run(290)
    assert not told(world) and not unhealthy()
    world.run(330)
    assert told(world) == {owner} and unhealthy() == ["red"] and "AWS says Target." in world.cluster.warnings(owner)[-1]
    world.cluster.remove("Service", "green")
    world.sandbox.failing_targets.clear()
    world.run(70)
    assert owner == "own" or ("HealthyAgain" in [one["reason"] for one in world.cluster.events] and not unhealthy())


def test_a_quiet_group_is_read_only_by_the_audit_and_its_outage_is_still_told(world):
    world.deploy(ingress(paths={"/": "red"}), seconds=700)
    world.sandbox.calls.clear()
    world.run(1800)
    assert sum(call.operation == "DescribeTargetHealth" for call in world.sandbox.calls) == 3
    world.sandbox.failing_targets.add(world._addresses["shop", "red"])
    world.run(600 + 60 + 300)
    assert told(world) == {"web"}


def test_a_group_that_loses_its_last_target_does_not_wait_for_the_audit(world):
    world.deploy(ingress(paths={"/": "red"}), seconds=700)
    world.deploy(world.cluster.stored("EndpointSlice", "red") | {"endpoints": []}, seconds=60 + 300 + 60)
    assert told(world) == {"web"}


def test_a_short_outage_and_an_idle_canary_are_not_told(world):
    groups = [{"serviceName": name, "servicePort": 80, "weight": weight} for name, weight in (("red", 1), ("green", 0))]
    action = {"actions.split": {"type": "forward", "forwardConfig": {"targetGroups": groups}}}
    world.add_backend("green", healthy=False)
    world.deploy(ingress(paths={"/": ("split", "use-annotation")}, annotations=action), seconds=250)
    world.add_backend("red", healthy=False)
    world.run(200)
    world.add_backend("red")
    world.run(900)
    assert not told(world)


def test_the_series_goes_with_its_object(world):
    world.add_backend("red", healthy=False)
    world.deploy(ingress(paths={"/": "red"}), seconds=700)
    assert unhealthy() == ["red"]
    world.cluster.remove("Ingress", "web")
    world.run(30)
    assert unhealthy() == []
