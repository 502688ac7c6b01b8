"""Who is told when a target group that nothing uses any more cannot be deleted, in a group whose names run together."""

import pytest

from pkg.sandbox.account import AwsFault
from tests.harness.manifests import member

# Each is an Ingress and its Service. The id of the first one's target group also fits the second Ingress.
NAMES = [
    (("shop", "api-web"), ("shop-api", "red")),
    (("shop-api", "web"), ("shop", "red")),
    (("a", "b-c-d"), ("a-b-c", "red")),
]
each_pair = pytest.mark.parametrize(("owner", "neighbour"), NAMES, ids=" with ".join)


def refuse_to_delete_groups(call):
    if call.operation == "DeleteTargetGroup":
        raise AwsFault("AccessDenied", "not allowed")


def deploy_group(world, *members):
    for name, backend in members:
        world.add_backend(backend)
        world.cluster.apply(member(name, {f"/{name}": backend}))
    world.run(15)
    world.sandbox.before_call.append(refuse_to_delete_groups)


def is_warned(world, name):
    return any("delete target group" in warning for warning in world.cluster.warnings(name))


def was_refused(world):
    return any(call.operation == "DeleteTargetGroup" and call.error for call in world.sandbox.calls)


@each_pair
def test_only_the_owner_is_warned(world, owner, neighbour):
    deploy_group(world, owner, neighbour)
    world.deploy(member(owner[0], {f"/{owner[0]}": "green"}), seconds=30)
    assert world.cluster.warnings(neighbour[0]) == []
    assert is_warned(world, owner[0])


@pytest.mark.parametrize(
    "bystanders", [pytest.param([], id="one stays"), pytest.param([("other", "blue")], id="two stay")]
)
@each_pair
def test_nobody_else_is_warned_once_the_owner_has_left(world, owner, neighbour, bystanders):
    deploy_group(world, owner, neighbour, *bystanders)
    world.cluster.remove("Ingress", owner[0])
    world.run(30)
    assert was_refused(world)
    for name, _ in (neighbour, *bystanders):
        assert world.cluster.warnings(name) == []
        assert world.cluster.status(name)["reason"] == "Applied"
