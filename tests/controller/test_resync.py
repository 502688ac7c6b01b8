"""`lbc/resync`, on each kind of object."""

import pytest

from tests.harness.manifests import (
    accelerator,
    binding,
    gateway,
    gateway_class,
    ingress,
    ip_targets,
    member,
    nlb,
    route,
)
from tests.harness.simulation import Simulation


def annotated(obj, **annotations):
    ours = {f"lbc/{key}": value for key, value in annotations.items()}
    return obj | {"metadata": obj["metadata"] | {"annotations": obj["metadata"].get("annotations", {}) | ours}}


def tamper(world):
    """Changes a setting, takes the targets away, and closes the nodes."""
    for arn in (group["TargetGroupArn"] for group in world.aws.groups()):
        world.aws.elb("ModifyTargetGroup", TargetGroupArn=arn, HealthyThresholdCount=9)
        targets = world.aws.elb("DescribeTargetHealth", TargetGroupArn=arn)["TargetHealthDescriptions"]
        world.aws.elb("DeregisterTargets", TargetGroupArn=arn, Targets=[target["Target"] for target in targets])
    for group in world.aws.security_groups():
        if rules := [rule for rule in group.get("IpPermissions", ()) if "targetGroupBinding" in str(rule)]:
            world.sandbox.call("ec2", "RevokeSecurityGroupIngress", GroupId=group["GroupId"], IpPermissions=rules)


def facts(world):
    groups = world.aws.groups()
    targets = [world.aws.targets(group["TargetGroupArn"]) for group in groups]
    return [group["HealthyThresholdCount"] for group in groups], targets, world.aws.node_rules()


OBJECTS = {
    "Ingress": [ingress(paths={"/": "red"})],
    "member": [member("a", {"/a": "red"}), member("b", {"/b": "blue"})],
    "Service": [nlb("red")],
    "Gateway": [gateway(), gateway_class(), route("a", {"/": "red"}), ip_targets("red")],
}


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("objects", OBJECTS.values(), ids=OBJECTS)
def test_a_new_value_repairs_the_stack_and_an_old_one_reads_nothing(world, objects, restarts):
    world.deploy(annotated(objects[0], resync="1"), *objects[1:], seconds=30)
    before = facts(world)
    tamper(world)
    world.sandbox.calls.clear()
    world.deploy(annotated(objects[0], resync="1"))
    assert not world.sandbox.calls
    if restarts:
        world.pipeline.stop()
    world.cluster.apply(annotated(objects[0], resync="2"))
    if restarts:
        world.restart()
    world.run(20)
    assert facts(world) == before
    assert restarts or "Changed" not in [event["reason"] for event in world.cluster.events[-3:]]


@pytest.mark.parametrize("is_users", [True, False])
def test_on_a_binding(world, is_users):
    world.deploy(binding(world.aws.serving_group("10.0.0.9"), service="red") if is_users else nlb("red"), seconds=30)
    before = facts(world)
    tamper(world)
    (stored,) = world.pipeline.caches[world.cluster.kinds["TargetGroupBinding"]].all()
    patch = {"metadata": {"annotations": {"lbc/resync": "1"}}}
    world.cluster.patch(world.cluster.kinds["TargetGroupBinding"], stored.object_name, patch)
    world.run(20)
    assert facts(world)[is_users:] == before[is_users:]


def test_on_an_accelerator():
    world = Simulation(feature_gates={"GlobalAcceleratorController": True})
    world.add_backend("web")
    fast = accelerator(([80], ["Ingress/web"]))
    world.deploy(ingress(), fast, seconds=40)

    def found():
        return world.sandbox.call("globalaccelerator", "ListAccelerators")["Accelerators"][0]

    name = found()["Name"]
    world.sandbox.call("globalaccelerator", "UpdateAccelerator", AcceleratorArn=found()["AcceleratorArn"], Name="x")
    world.deploy(annotated(fast, resync="1"))
    assert found()["Name"] == name


def test_it_outlasts_failed_reads_and_does_not_end_a_pause(world):
    site = ingress(paths={"/": "red"})
    world.deploy(site, seconds=30)
    before = facts(world)
    tamper(world)
    allows = [
        world.aws.fail(name) for name in ("DescribeTargetGroups", "DescribeTargetHealth", "DescribeSecurityGroups")
    ]
    world.deploy(annotated(site, resync="1"))
    for allow in allows:
        allow()
    world.run(60)
    assert facts(world) == before
    tamper(world)
    world.deploy(annotated(site, resync="2", paused="true"), seconds=30)
    assert facts(world)[0] == [9]
