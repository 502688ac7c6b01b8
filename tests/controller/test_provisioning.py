"""A load balancer takes minutes to provision, and what happens meanwhile must still end well."""

import pytest

from pkg.sandbox.answering import Answerer, Incoming
from tests.harness.manifests import gateway, gateway_class, ingress, nlb, route
from tests.harness.simulation import Simulation

OPTIONS = {"minimum-load-balancer-capacity": "CapacityUnits=100", "enable-frontend-nlb": "true"}
KINDS = {
    "Ingress": lambda backend: [ingress(paths={"/": backend})],
    "Ingress with options": lambda backend: [ingress(paths={"/": backend}, annotations=OPTIONS)],
    "Gateway": lambda backend: [gateway_class(), gateway(), route("web", {"/": backend})],
}


@pytest.fixture
def world():
    world = Simulation(default_target_type="ip", switch_timeout=30)
    world.sandbox.seconds_to_active = 180
    for name in ("red", "blue"):
        world.add_backend(name)
    return world


def answers(world):
    """Who answers at each listener."""
    names = {address: name for (_, name), address in world._addresses.items()}
    answerer, request = Answerer(lambda target, *_: names[target]), Incoming("GET", "a.test", "/", "", [], "10.0.0.1")
    with world.sandbox.locked() as account:
        replies = [answerer.reply(account, listener, request) for listener in account.listeners.values()]
    return {reply and reply.body for reply in replies}


@pytest.mark.parametrize("kind", KINDS)
def test_an_edit_and_a_restart_meanwhile_are_served_once_it_is_active(world, kind):
    world.deploy(*KINDS[kind]("red"))
    world.deploy(*KINDS[kind]("blue"))
    world.restart()
    world.run(140)
    assert answers(world) == {None}
    world.run(60)
    assert answers(world) == {"blue"} and not [call for call in world.writes() if call.error]
    assert not world.cluster.warnings("web") and not world.cluster.warnings("gw")


@pytest.mark.parametrize("kind", KINDS)
def test_a_deletion_meanwhile_leaves_nothing(world, kind):
    world.deploy(*(objects := KINDS[kind]("red")))
    for obj in reversed(objects):
        world.cluster.remove(obj["kind"], obj["metadata"]["name"])
    world.run(60)
    assert not world.leftovers()


def test_an_nlb_whose_pods_change_port_meanwhile_serves_the_new_one(world):
    for port in (8080, 9090):
        world.add_backend("red", target_port=port, service=nlb("red"))
        world.run(15)
    world.run(200)
    assert answers(world) == {"red"} and world.aws.node_rules() == {(9090, 9090)}
    assert world.cluster.status("red", "Service")["applied"] and not world.cluster.warnings("red")
