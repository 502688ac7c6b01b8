"""A group's `ssl-redirect` never leads a member's requests to a port on which it has no rule."""

import pytest

from pkg.sandbox.answering import Incoming, matching_rule
from tests.controller.safe.sites import BOTH_PORTS, STRANGER, WWW, after_each_write, https, reached, reason, site

GROUP = {"group.name": "shop"}
PLAIN, OTHER_PORT = [{"HTTP": 80}], [{"HTTP": 80}, {"HTTPS": 8443}]


def served_over_http(world):
    """What a client of `red` reaches, after any redirect."""
    with world.sandbox.locked() as account:
        (balancer,) = account.load_balancers.values()
        rule = matching_rule(balancer.listeners[80], Incoming("GET", WWW, "/", "", [], STRANGER))
    redirect = rule.actions[-1].get("RedirectConfig")
    return reached(world, port=int(redirect["Port"]) if redirect else 80)


def members(world):
    certificate = https(world)

    def member(name, ports, redirect=None, **more):
        annotations = GROUP | certificate | {"listen-ports": ports} | ({"ssl-redirect": redirect} if redirect else {})
        return site("shop", name, annotations | more, host=WWW if name == "red" else "blue.example.com")

    return member


# The ports of `red`, and those of `blue` with its redirect, before and after. Then who is held.
EDITS = {
    "a neighbour begins to redirect": (PLAIN, (BOTH_PORTS, None), PLAIN, (BOTH_PORTS, "443"), "blue"),
    "a newcomer redirects": (PLAIN, None, PLAIN, (BOTH_PORTS, "443"), "blue"),
    "a newcomer redirects to its own port": (BOTH_PORTS, None, BOTH_PORTS, (OTHER_PORT, "8443"), "blue"),
    "the redirect turns to another port": (BOTH_PORTS, (BOTH_PORTS, "443"), BOTH_PORTS, (OTHER_PORT, "8443"), "blue"),
    "it gives up HTTPS": (BOTH_PORTS, (BOTH_PORTS, "443"), PLAIN, (BOTH_PORTS, "443"), "red"),
    "it takes another port": (BOTH_PORTS, (BOTH_PORTS, "443"), OTHER_PORT, (BOTH_PORTS, "443"), "red"),
}


@pytest.mark.parametrize(("red", "blue", "new_red", "new_blue", "held"), EDITS.values(), ids=EDITS)
def test_the_change_waits_until_the_member_has_that_port(world, red, blue, new_red, new_blue, held):
    member = members(world)
    world.deploy(member("red", red), *([member("blue", *blue)] if blue else []))
    seen = after_each_write(world, lambda: served_over_http(world))
    world.deploy(member("red", new_red), member("blue", *new_blue), seconds=60)
    world.restart()
    world.run(60)
    assert seen == [{"red"}]
    assert {name for name in ("red", "blue") if reason(world, name) == "Invalid"} == {held}
    assert any(f"no rule on port {new_blue[1]}" in warning for warning in world.cluster.warnings(held))

    world.deploy(member("red", new_blue[0]), seconds=60)
    assert seen == [{"red"}] and reason(world, "red") == reason(world, "blue") == "Applied"
    assert not reached(world)


@pytest.mark.parametrize("fault", [{"lbc/paused": "true"}, {"healthcheck-port": "no such port"}], ids=str)
def test_a_frozen_member_keeps_its_plain_http(world, fault):
    member = members(world)
    world.deploy(member("red", PLAIN), member("blue", BOTH_PORTS))
    world.deploy(member("red", PLAIN, **fault))
    world.deploy(member("blue", BOTH_PORTS, "443"), seconds=60)
    assert reached(world) == {"red"} and reason(world, "blue") != "Applied"


def test_a_member_that_serves_nothing_holds_nobody(world):
    member = members(world)
    world.add_backend("red", healthy=False)
    world.deploy(member("red", PLAIN), member("blue", BOTH_PORTS))
    world.deploy(member("blue", BOTH_PORTS, "443"), seconds=60)
    assert not reached(world) and reason(world, "blue") == "Applied"
