"""GlobalAccelerators, from the object to AWS. The state machine of Services tries random edits of their listeners."""

from functools import partial

import pytest

from pkg.sandbox.faults import AwsFault
from tests.harness.cli import plan
from tests.harness.manifests import (
    accelerator,
    custom,
    gateway,
    gateway_class,
    ingress,
    member,
    nlb,
    placed,
    route,
    service,
)
from tests.harness.simulation import Crash, Simulation


@pytest.fixture
def world():
    world = Simulation(feature_gates={"GlobalAcceleratorController": True})
    world.add_backend("web")
    world.deploy(ingress())
    return world


def accelerators(world):
    return world.sandbox.call("globalaccelerator", "ListAccelerators")["Accelerators"]


def endpoints(world):
    with world.sandbox.locked() as account:
        groups = (resource for resource in account.accelerators.values() if "EndpointGroupArn" in resource)
        return [endpoint["EndpointId"] for group in groups for endpoint in group["EndpointDescriptions"]]


def test_protocol_and_ports_are_taken_from_the_only_endpoint(world):
    group = {"endpoints": [{"type": "Ingress", "name": "web"}]}
    world.deploy(custom("GlobalAccelerator", "fast", listeners=[{"endpointGroups": [group]}]))
    assert endpoints(world) == [world.aws.balancer()["LoadBalancerArn"]]
    (created,) = (call.params for call in world.writes() if "PortRanges" in call.params)
    assert (created["Protocol"], list(created["PortRanges"])) == ("TCP", [{"FromPort": 80, "ToPort": 80}])
    assert world.cluster.stored("GlobalAccelerator", "fast")["status"]["dnsName"]


def ports_written(world):
    updates = (
        call.params for call in world.writes() if call.operation == "UpdateListener" and "PortRanges" in call.params
    )
    return [[span["FromPort"] for span in update["PortRanges"]] for update in updates]


@pytest.mark.parametrize(
    ("before", "after", "written"),
    [
        (([80, 443], []), ([80, 8443], []), [[80, 443, 8443], [80, 8443]]),
        (([80, 443], []), ([80, 8443], [], [(80, 443)]), [[80, 8443]]),  # an override's port may be no listener's
        ((range(1, 11), []), (range(2, 12), []), [list(range(2, 12))]),  # AWS takes ten ranges
    ],
)
def test_a_listener_has_its_old_and_new_ports_together_where_aws_allows_that(world, before, after, written):
    world.deploy(accelerator(before))
    world.deploy(accelerator(after))
    assert ports_written(world) == written and not [call for call in world.writes() if call.error]


def test_a_port_that_a_gateway_drops_stays_until_its_load_balancer_closes_it(world):
    group = {"endpoints": [{"type": "Gateway", "name": "gw"}]}
    world.deploy(gateway_class(), gateway({}, {"name": "other", "port": 90}), route("r", {"/": "web"}))
    world.deploy(custom("GlobalAccelerator", "fast", listeners=[{"endpointGroups": [group]}]))
    mend = world.aws.fail("DeleteListener")
    world.deploy(gateway())
    assert ports_written(world) == []
    mend()
    world.run(70)
    assert ports_written(world) == [[80]]


def test_an_edit_soon_after_a_write_forgets_nothing_that_was_read_since(world):
    world.sandbox.seconds_to_deploy = 1
    world.deploy(accelerator(([80], ["Ingress/web"])), seconds=7)
    assert world.cluster.stored("GlobalAccelerator", "fast")["status"]["status"] == "DEPLOYED"
    world.deploy(accelerator(([80], ["Ingress/web"]), ([80], [])), seconds=1)
    assert world.cluster.stored("GlobalAccelerator", "fast")["status"]["status"] == "DEPLOYED"


def test_a_failed_read_never_removes_an_endpoint(world):
    world.deploy(accelerator(([80], ["Ingress/web"])))
    world.aws.fail("DescribeLoadBalancers", "AccessDenied")
    world.restart()
    world.run(120)
    assert len(endpoints(world)) == 1


def test_it_is_found_by_its_tags_after_a_kill_at_its_creation(world):
    def kill(call):
        if call.operation == "CreateAccelerator":
            world.sandbox.after_call.clear()
            world.cluster.remove("GlobalAccelerator", "fast")
            raise Crash

    world.sandbox.after_call.append(kill)
    world.deploy(accelerator(([80], ["Ingress/web"])), seconds=60)
    assert accelerators(world) == []


@pytest.mark.parametrize(
    ("key", "value"), [("elbv2.k8s.aws/cluster-region", "eu-west-1"), ("elbv2.k8s.aws/cluster", "another")]
)
def test_another_clusters_accelerator_is_neither_taken_nor_deleted(world, key, value):
    """Accelerators are global, and a cluster in another Region may have our name, and an object of the same name."""
    call = partial(world.sandbox.call, "globalaccelerator")
    tags = {
        "elbv2.k8s.aws/cluster": "demo",
        "elbv2.k8s.aws/cluster-region": "us-west-2",
        "aga.k8s.aws/stack": "shop/fast",
        "aga.k8s.aws/resource": "GlobalAccelerator",
    }
    tag_list = [{"Key": name, "Value": text} for name, text in (tags | {key: value}).items()]
    created = call("CreateAccelerator", Name="theirs", IdempotencyToken="theirs", Tags=tag_list)
    world.restart()
    world.deploy(accelerator(([80], ["Ingress/web"])))
    assert len(accelerators(world)) == 2
    world.cluster.remove("GlobalAccelerator", "fast")
    world.run(60)
    assert [left["Name"] for left in accelerators(world)] == ["theirs"]
    assert created["Accelerator"]["AcceleratorArn"] not in str(world.writes())


@pytest.mark.parametrize("seconds_to_deploy", [0, 20])
def test_it_is_deleted_in_an_order_that_aws_accepts(world, seconds_to_deploy):
    world.deploy(accelerator(([80], ["Ingress/web"])))
    world.sandbox.seconds_to_deploy = seconds_to_deploy
    world.cluster.remove("GlobalAccelerator", "fast")
    world.run(90)
    assert accelerators(world) == [] and not [call for call in world.writes() if call.error]


@pytest.mark.parametrize("operation", ["DescribeAccelerator", "DeleteListener", "DeleteAccelerator"])
def test_its_object_stays_while_it_cannot_be_deleted(world, operation):
    world.deploy(accelerator(([80], ["Ingress/web"])))
    mend = world.aws.fail(operation, "AccessDenied")
    world.cluster.remove("GlobalAccelerator", "fast")
    world.run(60)
    assert world.cluster.stored("GlobalAccelerator", "fast")
    assert {call.operation for call in world.writes() if call.error} <= {operation}
    mend()
    world.run(90)
    assert accelerators(world) == [] and not world.cluster.stored("GlobalAccelerator", "fast")


@pytest.mark.parametrize("is_denied", [False, True])
def test_its_object_goes_when_somebody_has_deleted_it(world, is_denied):
    """A policy that allows a call by the accelerator's tags denies it for one that has gone."""
    world.deploy(accelerator(([80], ["Ingress/web"])))
    if is_denied:
        world.aws.fail("DescribeAccelerator", "AccessDeniedException")
    with world.sandbox.locked() as account:
        account.accelerators.clear()
    world.cluster.remove("GlobalAccelerator", "fast")
    world.run(60)
    assert not world.cluster.stored("GlobalAccelerator", "fast")


def test_one_that_we_may_not_read_is_not_taken_for_gone(world):
    world.deploy(accelerator(([80], ["Ingress/web"])))
    world.aws.fail("DescribeAccelerator", "AccessDeniedException")
    world.cluster.remove("GlobalAccelerator", "fast")
    world.run(60)
    assert world.cluster.stored("GlobalAccelerator", "fast") and len(accelerators(world)) == 1


def test_it_is_not_leaked_when_its_creation_gives_no_answer(world):
    def lose(call):
        if call.operation == "CreateAccelerator":
            world.cluster.remove("GlobalAccelerator", "fast")
            raise AwsFault("InternalFailure")

    world.sandbox.after_call.append(lose)
    world.deploy(accelerator(([80], ["Ingress/web"])), seconds=90)
    assert accelerators(world) == [] and not world.cluster.stored("GlobalAccelerator", "fast")


def test_another_namespace_needs_a_grant(world):
    obj = accelerator(([80], ["Ingress/web"]))
    obj["spec"]["listeners"][0]["endpointGroups"][0]["endpoints"][0]["namespace"] = "shop"
    world.deploy(*placed("other", obj))
    assert endpoints(world) == [] and "ReferenceGrant" in world.cluster.warnings("fast")[0]
    origin = {"group": "aga.k8s.aws", "kind": "GlobalAccelerator", "namespace": "other"}
    to = {"group": "networking.k8s.io", "kind": "Ingress"}
    world.deploy(custom("ReferenceGrant", "grant", **{"from": [origin], "to": [to]}))
    assert len(endpoints(world)) == 1


def test_two_ingresses_of_one_group_are_one_endpoint(world):
    world.deploy(
        member("a", {"/a": "web"}), member("b", {"/b": "web"}), accelerator(([80], ["Ingress/a", "Ingress/b"]))
    )
    assert len(endpoints(world)) == 1


@pytest.mark.parametrize(
    ("listeners", "words"),
    [
        ([([80], []), ([80], [])], "in two ranges"),
        ([([80], [], [(81, 90)])], "which it lacks"),
        ([([80], [], [(80, 443)]), ([443], [])], "also a listener's port"),
    ],
)
def test_what_aws_never_allows_changes_nothing(world, listeners, words):
    world.deploy(accelerator(([80], ["Ingress/web"])))
    world.sandbox.calls.clear()
    world.deploy(accelerator(*listeners))
    assert world.writes() == [] and words in world.cluster.warnings("fast")[-1]


def test_a_plan_shows_it_offline():
    gates = ["--feature-gates=GlobalAcceleratorController=true"]
    stacks = plan(service(), nlb("queue"), accelerator(([80], ["Service/queue"])), flags=gates)["stacks"]
    ((listener,),) = [planned["listeners"] for stack in stacks for planned in stack["accelerators"]]
    assert listener["endpointGroups"][0]["endpoints"][0].startswith("k8s-default-queue")
