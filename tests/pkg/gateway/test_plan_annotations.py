"""The annotations that hold a plan in upstream's format."""

import json

from tests.harness.manifests import ALB, gateway, gateway_class, member, route
from tests.harness.simulation import Simulation


def test_a_dry_run_writes_its_plan_and_nothing_to_aws():
    world = Simulation(default_target_type="ip")
    world.add_backend("red")
    draft = gateway()
    draft["metadata"]["annotations"]["gateway.k8s.aws/dry-run"] = "true"
    world.deploy(gateway_class(), draft, route("r", {"/": "red"}))
    metadata = world.cluster.stored("Gateway", "gw")["metadata"]
    resources = json.loads(metadata["annotations"]["gateway.k8s.aws/dry-run-plan"])["resources"]
    assert len(resources["AWS::ElasticLoadBalancingV2::ListenerRule"]) == 1
    assert world.writes() == [] and not metadata.get("finalizers")


def test_an_ingress_has_its_plan_by_the_time_it_has_an_address():
    world = Simulation(feature_gates={"IngressPlanAnnotation": True})
    world.add_backend("red")
    world.cluster.apply(member("a", {"/a": "red"}))
    seen = set()

    def look():
        stored = world.cluster.stored("Ingress", "a")
        seen.add((ALB + "dry-run-plan" in stored["metadata"]["annotations"], "hostname" in str(stored.get("status"))))

    world.cluster.after_write.append(look)
    world.run(15)
    assert (True, True) in seen and (False, True) not in seen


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
