"""A group whose records are lost, as after a takeover, while one member is frozen or has a change that is held."""

import pytest

from tests.controller.safe.sites import OFFICE, after_each_write, reached, reason, site
from tests.harness.manifests import class_params, ingress_class

GROUP = {"group.name": "g"}
OTHER_HOST = "b.example.com"
FROZEN = {"working": {}, "paused": {"lbc/paused": "true"}, "broken": {"healthcheck-interval-seconds": "soon"}}


@pytest.fixture
def world(world):
    for namespace in ("team-a", "team-b"):
        world.add_backend("web", namespace)
        world.add_backend("other", namespace)
    for name in ("strict", "lax"):
        world.sandbox.add_web_acl(name)
    return world


def protection(world):
    with world.sandbox.locked() as account:
        web_acls = [dict(balancer.web_acls) for balancer in account.load_balancers.values()]
    return web_acls, reached(world)


@pytest.mark.parametrize(
    ("guard", "undoing"),
    [
        ({"inbound-cidrs": OFFICE}, {"inbound-cidrs": "0.0.0.0/0"}),
        ({"wafv2-acl-name": "strict"}, {"wafv2-acl-name": "none"}),
    ],
)
@pytest.mark.parametrize("fate", FROZEN)
@pytest.mark.parametrize("neighbours_namespace", ["team-a", "team-b"])
def test_an_older_member_does_not_lift_a_guard(world, guard, undoing, fate, neighbours_namespace):
    def neighbour(annotations):
        return site(neighbours_namespace, "other", GROUP | annotations, host=OTHER_HOST)

    world.deploy(neighbour({}), site("team-b", "web", GROUP | guard))
    world.deploy(site("team-b", "web", GROUP | guard | FROZEN[fate]), neighbour(undoing))
    seen = after_each_write(world, lambda: protection(world))
    world.lose_state()
    world.run(30)
    assert len(seen) == 1 and reason(world, "other", neighbours_namespace) == "Invalid"


def test_a_member_is_not_blamed_for_a_neighbour_that_would_undo_its_class_guard(world):
    screened = class_params("screened", wafv2AclArn=world.sandbox.add_web_acl("strict"))
    world.deploy(screened, ingress_class("screened", params="screened"))
    world.deploy(site("team-a", "web", GROUP, ingressClassName="screened"))
    world.deploy(site("team-b", "other", GROUP, host=OTHER_HOST))
    world.deploy(site("team-b", "other", GROUP | {"wafv2-acl-name": "lax"}, host=OTHER_HOST))
    world.lose_state()
    world.run(30)
    assert (reason(world, "web", "team-a"), reason(world, "other", "team-b")) == ("Applied", "Invalid")


@pytest.mark.parametrize("fate", ["paused", "broken"])
def test_a_rule_that_stays_behind_a_frozen_members_is_not_held(world, fate):
    world.deploy(site("team-a", "web", GROUP), site("team-b", "other", GROUP, host=None))
    world.deploy(site("team-a", "web", GROUP | FROZEN[fate]))
    world.lose_state()
    world.run(30)
    assert reason(world, "other", "team-b") == "Applied" and reached(world) == {"web"}
