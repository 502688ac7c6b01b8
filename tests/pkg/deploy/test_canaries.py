"""Changes of weights among attached groups, as a canary's controller makes them."""

import pytest

from tests.harness.manifests import ingress, service


def split(red, green):
    groups = [{"serviceName": name, "servicePort": 80, "weight": n} for name, n in (("red", red), ("green", green))]
    action = {"type": "forward", "forwardConfig": {"targetGroups": groups}}
    return ingress(paths={"/": ("split", "use-annotation")}, annotations={"actions.split": action})


def seconds_until(world, red, green):
    """From the edit until AWS has these weights."""
    world.deploy(split(red, green), seconds=0)
    for seconds in range(400):
        groups = world.aws.action()["ForwardConfig"]["TargetGroups"]
        red_first = sorted(groups, key=lambda group: "green" in group["TargetGroupArn"])
        if [group["Weight"] for group in red_first] == [red, green]:
            return seconds
        world.run(1)
    raise AssertionError("the weights never came")


def replace_pods(world, name, *, seconds_to_healthy, healthy=True):
    """The group's only target is new, while the other group's stays healthy."""
    world.sandbox.seconds_to_healthy = seconds_to_healthy
    world.clock.skip(1000)
    world.add_backend(name, target_port=9090, healthy=healthy, service=service(name, annotations=NO_HOLD))
    world.run(0)


NO_HOLD = {"lbc/hold-old-targets": "false"}


@pytest.mark.parametrize(
    ("before", "after", "seconds_to_healthy", "healthy", "waited"),
    [
        ((100, 0), (80, 20), 10, True, 10),
        ((100, 0), (80, 20), 500, True, 30),
        ((100, 0), (80, 20), 5, False, 5),
        ((80, 20), (50, 50), 500, True, 0),
        ((80, 20), (100, 0), 500, True, 0),
    ],
    ids=["from 0 until healthy", "from 0 for 30 s", "from 0 until unhealthy", "a later step", "an abort"],
)
def test_steps(world, before, after, seconds_to_healthy, healthy, waited):
    world.deploy(split(*before))
    replace_pods(world, "green", seconds_to_healthy=seconds_to_healthy, healthy=healthy)
    assert waited <= seconds_until(world, *after) <= waited + 2 * bool(waited)


def test_nothing_waits_if_the_losing_group_has_no_healthy_target(world):
    world.deploy(split(100, 0))
    world.add_backend("red", healthy=False)
    replace_pods(world, "green", seconds_to_healthy=500)
    assert seconds_until(world, 0, 100) == 0


@pytest.mark.parametrize(("seconds_to_healthy", "waited"), [(100, 100), (900, 300)])
def test_a_promotion_waits_for_the_very_pods_that_serve(world, seconds_to_healthy, waited):
    world.deploy(split(20, 80))
    world.sandbox.seconds_to_healthy = seconds_to_healthy
    world.clock.skip(1000)
    slice_of_green = world.cluster.stored("EndpointSlice", "green")
    world.cluster.apply(service("red", selector={"app": "green"}))
    world.cluster.apply(world.cluster.stored("EndpointSlice", "red") | {"endpoints": slice_of_green["endpoints"]})
    assert waited <= seconds_until(world, 100, 0) <= waited + 10
