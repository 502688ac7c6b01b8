"""What the release 2517417 stored is carried on with no needless write.

Each sample in `released/` has the objects that it left in a cluster, and the writes that it made to a new sandbox.
"""

import json
from pathlib import Path

from pkg.k8s.core import SECRET
from tests.harness.simulation import Simulation

NAMESPACE = "lab-1"


def resume(name):
    sample = json.loads((Path(__file__).parent / "released" / f"{name}.json").read_text())
    world = Simulation(default_target_type="ip")
    world.pipeline.stop()
    world.clock.epoch = sample["time"] - world.clock.seconds
    world.sandbox.add_certificate("example.com")
    world.sandbox.failing_targets.update(sample["failing"])
    pods = (obj for obj in sample["objects"] if obj["kind"] == "Pod")
    for pod in sorted(pods, key=lambda pod: pod["status"]["podIP"]):
        assert world.sandbox.assign_pod_ip(pod["spec"]["nodeName"]) == pod["status"]["podIP"]
    for service_name, operation, params in sample["writes"]:
        world.sandbox.call(service_name, operation, **params)
    for obj in sample["objects"]:
        if obj["kind"] == "ConfigMap":
            obj["metadata"]["namespace"] = "kube-system"
        world.cluster.put(world.cluster.kinds[obj["kind"]], obj)
    world.clock.skip(5)
    world.restart()
    return world


def reason(world, name):
    return world.cluster.status(name, namespace=NAMESPACE)["reason"]


def test_at_rest_nothing_is_written_and_a_broken_member_keeps_its_rule():
    world = resume("at-rest")
    world.run(60)
    assert world.writes() == []
    assert [reason(world, name) for name in ("login", "one", "single", "broken")] == [*["Applied"] * 3, "Invalid"]


def test_a_secret_that_was_rotated_meanwhile_is_noticed():
    world = resume("at-rest")
    secret = world.cluster.stored("Secret", "oidc", NAMESPACE)
    world.cluster.put(SECRET, secret | {"data": secret["data"] | {"clientSecret": "bmV3"}})
    world.run(5)
    assert [call.operation for call in world.writes()] == ["ModifyRule"]


def test_a_switch_goes_on_waiting_and_then_ends():
    world = resume("mid-switch")
    world.run(60)
    assert world.writes() == []
    assert reason(world, "one") == reason(world, "single") == "Switching"
    world.sandbox.failing_targets.clear()
    world.run(60)
    assert reason(world, "one") == reason(world, "single") == "Applied"
    assert "CreateTargetGroup" not in [call.operation for call in world.writes()]
    assert "warm-up" not in str(world.aws.everything())


def test_a_wait_is_timed_from_when_the_release_began_it():
    world = resume("mid-switch")
    world.run(280)
    assert reason(world, "one") == "Switching"
    world.run(25)
    assert reason(world, "one") == "Applied"
