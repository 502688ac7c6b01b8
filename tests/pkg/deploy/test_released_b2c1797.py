"""What the release b2c1797 stored is carried on with no needless write.

Each sample has the objects that the release left in a cluster, and the writes that it made to a new sandbox.

    changing      two groups, with a member that is paused, switches, shifts a weight, arrives, and has departed
    features      a requested certificate, sign-in by OIDC, and an NLB that is published by PrivateLink
    unannotated   an Ingress under --status-annotation=false
    inherited     an Ingress that the takeover guard holds, because its rule answers 403
"""

import json
from pathlib import Path

import pytest

from pkg.k8s.core import SECRET
from pkg.model.state import decode_state, encode_state
from pkg.tools.manifests.memory_api import key_of
from tests.harness.manifests import ingress
from tests.harness.simulation import Simulation

SAMPLES = "changing", "features", "unannotated", "inherited"


def load(name):
    return json.loads((Path(__file__).parent / "released" / f"b2c1797-{name}.json").read_text())


def stored_states(name):
    return [obj["data"]["state.json"] for obj in load(name)["objects"] if obj["kind"] == "ConfigMap"]


def resume(name):
    sample = load(name)
    world = Simulation(**sample["settings"])
    world.pipeline.stop()
    world.sandbox.add_zone("example.com")
    world.sandbox.failing_targets.update(sample["failing"])
    for address in sample["addresses"]:
        assert world.sandbox.assign_pod_ip(world.sandbox.nodes[0].name) == address
    for service_name, operation, params in sample["writes"]:
        world.sandbox.call(service_name, operation, **params)
        world.sandbox.call("acm", "ListCertificates")  # the sandbox issues a certificate when it is looked at
    for obj in sample["objects"]:
        kind = world.cluster.kinds[obj["kind"]]
        world.cluster._bodies[kind, key_of(obj)] = obj  # so that it keeps its generation
        world.cluster.put(kind, obj)
    world.clock.epoch = sample["time"] - world.clock.seconds
    world.clock.skip(5)
    world.restart()
    return world


def versions(world):
    """Returns the version of each object that has a state or an `lbc/status`, or could have."""
    kinds = "ConfigMap", "Ingress", "Service"
    bodies = world.cluster._bodies.items()
    # That release called an object applied while its old rules stayed. Its new group now says that it is moving.
    moving = ("shop/departed", "kube-system/lbc-state-b-")
    bodies = [(place, body) for place, body in bodies if not place[1].startswith(moving)]
    return {(kind.name, key): body["metadata"]["resourceVersion"] for (kind, key), body in bodies if kind.name in kinds}


def operations(world):
    return [call.operation for call in world.writes()]


def reason(world, name):
    return world.cluster.status(name)["reason"]


def test_the_samples_have_every_field_of_the_state():
    states = [json.loads(text) for name in SAMPLES for text in stored_states(name)]
    assert {field for state in states for field in state} == {
        *("version", "members", "secrets", "warming", "shifting", "arriving", "departed", "paused"),
        *("deployed", "inherited", "published", "certificates", "dnsRecords"),
    }
    assert any('"pending"' in text for text in stored_states("changing"))


@pytest.mark.parametrize("name", SAMPLES)
def test_each_state_encodes_back_to_the_same_json(name):
    texts = stored_states(name)
    assert texts
    assert [json.loads(encode_state(decode_state(text))) for text in texts] == [json.loads(text) for text in texts]


@pytest.mark.parametrize("name", ["changing", "features", "unannotated"])
def test_nothing_is_written_to_aws_to_a_state_or_to_a_status(name):
    world = resume(name)
    before = versions(world)
    world.run(15)
    assert world.writes() == []
    assert versions(world) == before


def test_each_wait_is_timed_from_when_the_release_began_it():
    world = resume("changing")
    world.run(0)
    ends = []
    has_ended = {
        "departed": lambda: "DeleteRule" in operations(world),
        "arriving": lambda: reason(world, "arriving") == "Applied",
        "switch": lambda: reason(world, "switch") == "Applied",
    }
    # A wait that began again would take 120 and 300 seconds.
    for seconds in (15, 10, 55, 20, 160, 25):
        world.clock.skip(seconds - 1)
        world.run(1)
        ends.append([name for name, check in has_ended.items() if check()])
    assert ends == [[], [], [], ["departed"], ["departed"], list(has_ended)]
    assert reason(world, "canary") == "Switching"  # its Service has no pod, so no time-out ends its wait
    assert reason(world, "paused") == "Paused"
    assert "/edited" not in str(world.aws.everything())


def test_a_secret_that_was_rotated_meanwhile_is_noticed():
    world = resume("features")
    secret = world.cluster.stored("Secret", "oidc")
    world.cluster.put(SECRET, secret | {"data": secret["data"] | {"clientSecret": "bmV3"}})
    world.run(5)
    assert operations(world) == ["ModifyRule"]


def test_the_certificate_its_dns_record_and_the_endpoint_service_go_with_their_objects():
    world = resume("features")
    assert world.sandbox.cnames()
    world.cluster.remove("Ingress", "login")
    world.cluster.remove("Service", "edge")
    world.run(90)
    assert world.leftovers() == []


def test_with_no_annotation_the_state_says_that_the_stack_is_ours():
    world = resume("unannotated")
    world.deploy(ingress(paths={"/": "red", "/new": "red"}), seconds=5)
    assert "CreateRule" in operations(world)


def test_the_upgrade_does_not_pass_for_an_edit_and_a_later_edit_ends_the_hold():
    world = resume("inherited")
    world.run(15)
    world.restart()
    world.run(15)
    assert (world.writes(), reason(world, "web")) == ([], "Inherited")
    world.deploy(ingress(paths={"/": "red", "/new": "red"}))
    assert reason(world, "web") == "Applied"


def test_an_edit_after_the_upgrade_ends_the_hold():
    world = resume("inherited")
    world.run(5)
    world.deploy(ingress(paths={"/": "red", "/new": "red"}))
    assert reason(world, "web") == "Applied"


def test_a_label_that_is_added_during_the_upgrade_is_no_edit():
    world = resume("inherited")
    labelled = ingress(paths={"/": "red"})
    labelled["metadata"]["labels"] = {"team": "shop"}
    world.deploy(labelled)
    assert (world.writes(), reason(world, "web")) == ([], "Inherited")
