"""The annotations that hold a plan in upstream's format."""

import json

import pytest

from pkg.gateway.balancer import PRESERVE_HOST
from tests.harness.manifests import ALB, gateway, gateway_class, member, route
from tests.harness.simulation import Simulation

RULE = "AWS::ElasticLoadBalancingV2::ListenerRule"


def test_a_dry_run_writes_its_plan_and_nothing_to_aws():
    world = Simulation(default_target_type="ip")
    world.add_backend("red")
    draft = gateway()
    draft["metadata"]["annotations"]["gateway.k8s.aws/dry-run"] = "true"
    world.deploy(gateway_class(), draft, route("r", {"/": "red"}))
    metadata = world.cluster.stored("Gateway", "gw")["metadata"]
    resources = json.loads(metadata["annotations"]["gateway.k8s.aws/dry-run-plan"])["resources"]
    assert len(resources[RULE]) == 1
    assert world.writes() == [] and not metadata.get("finalizers")


@pytest.mark.parametrize("paths", [["/a"], ["/a", "/b"]], ids=["alone", "joined during the first pass"])
def test_an_ingress_has_its_whole_plan_by_the_time_it_has_an_address(paths):
    world = Simulation(feature_gates={"IngressPlanAnnotation": True})
    world.add_backend("red")
    first, *later = (member(path[1:], {path: "red"}) for path in paths)
    rules_beside_address = set()

    def look():
        stored = world.cluster.stored("Ingress", "a")
        if "hostname" in str(stored.get("status")):
            plan = json.loads(stored["metadata"]["annotations"].get(ALB + "dry-run-plan", "{}"))
            rules_beside_address.add(len(plan.get("resources", {}).get(RULE, ())))

    def join(call):
        if call.operation == "CreateRule":
            world.cluster.apply(*later)
        elif call.operation == "CreateTargetGroup":
            world.pipeline.statuses.workers.step()  # as its own thread would, while the next pass runs

    world.cluster.apply(first)
    world.cluster.after_write.append(look)
    world.sandbox.after_call.append(join)
    world.run(15)
    assert rules_beside_address == {len(paths)}


@pytest.mark.parametrize("value", ["true", "false"])
def test_a_plan_shows_host_handling_only_where_it_is_not_awss_default(value):
    world = Simulation(feature_gates={"IngressPlanAnnotation": True})
    world.add_backend("red")
    world.deploy(member("a", {"/": "red"}, load_balancer_attributes=f"{PRESERVE_HOST}={value}"))
    plan = world.cluster.stored("Ingress", "a")["metadata"]["annotations"][ALB + "dry-run-plan"]
    assert (PRESERVE_HOST in plan) == (value == "true")


def test_a_plan_that_is_too_large_is_a_warning():
    world = Simulation(feature_gates={"IngressPlanAnnotation": True})
    world.add_backend("red")
    world.deploy(first := member("a", {"/a": "red"}), member("b", {"/b": "red"}))
    assert [ALB + "dry-run-plan" in world.cluster.stored("Ingress", n)["metadata"]["annotations"] for n in "ab"] == [
        1,
        0,
    ]
    first["metadata"]["annotations"]["example.com/notes"] = "x" * 254_000
    world.deploy(first)
    assert "does not fit" in world.cluster.warnings("a")[-1]
    assert world.cluster.status("a")["applied"]
