"""`lbc/paused`."""

import pytest
from prometheus_client import REGISTRY

from tests.harness.manifests import gateway, gateway_class, ingress, member, nlb, route
from tests.harness.simulation import Simulation


@pytest.fixture
def world():
    world = Simulation(audit_period=30, default_target_type="ip")
    for name in ("red", "green"):
        world.add_backend(name)
    return world


def paused(obj, value="true"):
    obj["metadata"]["annotations"]["lbc/paused"] = value
    return obj


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (ingress(paths={"/": "red"}), ingress(paths={"/": "green"})),
        (member("web", {"/": "red"}), member("web", {"/": "red"}, group="other")),
        (nlb(), nlb(ports=[{"name": "http", "port": 80, "targetPort": 8080}, {"name": "b", "port": 81}])),
        (nlb(), nlb(annotations={"lbc/group": "edge"})),
        (gateway(), gateway({"port": 81})),
        (route("r", {"/": "red"}), route("r", {"/": "green"})),
    ],
)
@pytest.mark.parametrize("value", ["true", "yes"])
def test_edits_wait_also_across_a_restart(world, before, after, value):
    world.deploy(gateway_class(), gateway(), route("r", {"/": "red"}), before)
    world.sandbox.calls.clear()
    world.deploy(paused(after, value), seconds=40)
    world.restart()
    world.run(40)
    assert world.writes() == []
    labels = {"kind": after["kind"], "name": after["metadata"]["name"]}
    samples = (
        sample for metric in REGISTRY.collect() if metric.name == "awslbc_paused_seconds" for sample in metric.samples
    )
    assert 80 in [round(sample.value) for sample in samples if labels.items() <= sample.labels.items()]
    if after["kind"] != "HTTPRoute":
        assert world.cluster.status(labels["name"], after["kind"])["reason"] == "Paused"
    world.deploy(paused(after, "false"))
    assert world.writes()


def test_drift_waits_while_targets_and_other_members_go_on(world):
    world.deploy(member("web", {"/a": "red"}), member("other", {"/b": "green"}))
    world.deploy(paused(member("web", {"/a": "red"})))
    rule = next(one for one in world.aws.rules(world.aws.listeners()[80]) if "/a" in str(one["Conditions"]))
    world.aws.elb("ModifyRule", RuleArn=rule["RuleArn"], Conditions=[{"Field": "path-pattern", "Values": ["/by-hand"]}])
    world.add_backend("red", target_port=9090)
    world.deploy(member("other", {"/c": "green"}), seconds=90)
    assert [world.aws.route(path) for path in ("/by-hand", "/a", "/b", "/c")] == ["red", 404, 404, "green"]
    assert (9090, 9090) in {(port, port) for _, port in world.sandbox.receiving(rule["Actions"][0]["TargetGroupArn"])}


def test_a_deletion_waits(world):
    world.deploy(ingress(paths={"/": "red"}))
    world.cluster.apply(paused(ingress(paths={"/": "red"})))
    world.cluster.remove("Ingress", "web")
    world.run(40)
    assert world.aws.route() == "red" and "its deletion waits" in world.cluster.warnings("web")[0]
    world.deploy(ingress(paths={"/": "red"}))
    assert world.leftovers() == []
