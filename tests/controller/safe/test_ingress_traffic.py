"""A request that is served, and that a manifest still names, is not sent to nothing."""

import pytest

from tests.controller.safe.sites import after_each_write, reached, reason, site, split
from tests.harness.manifests import backend, service

SPLIT = {"/": ("split", "use-annotation")}
EDITS = {
    "a misspelt Service": site("shop", "red", paths={"/": "rde"}),
    "a missing action": site("shop", "red", paths={"/": ("split", "use-annotation")}),
    "a narrower path to a missing Service": site("shop", "red", paths={"/": "red", "/api": "rde"}),
    "a Service with no pods": site("shop", "red", paths={"/": "empty"}),
    "a narrower path to a Service with no pods": site("shop", "red", paths={"/": "red", "/api": "empty"}),
    "a share for a Service with no pods": site("shop", "red", split(red=50, empty=50), paths=SPLIT),
}


@pytest.mark.parametrize("edited", EDITS.values(), ids=EDITS)
def test_it_serves_on_whatever_the_time_out(world, edited):
    world.deploy(service("empty"), site("shop", "red"))
    seen = after_each_write(world, lambda: reached(world, path="/api"))
    world.deploy(edited, seconds=400)
    world.restart()
    world.run(400)
    assert seen == [{"red"}] and reason(world, "red") != "Applied"


def test_a_rising_share_waits_for_a_target_too(world):
    world.deploy(service("empty"), site("shop", "red", split(red=100, empty=0), paths=SPLIT))
    world.deploy(site("shop", "red", split(red=50, empty=50), paths=SPLIT), seconds=400)
    assert reached(world) == {"red"}
    world.add_backend("empty")
    world.run(30)
    assert reached(world) == {"red", "empty"}


@pytest.mark.parametrize("missing", ["rde", "empty"])
def test_to_delete_the_old_service_is_a_way_out(world, missing):
    world.deploy(service("empty"), site("shop", "red"))
    world.deploy(site("shop", "red", paths={"/": missing}))
    world.cluster.remove("Service", "red")
    world.run(60)
    assert "red" not in reached(world) and reason(world, "red") == "Applied"


def test_to_remove_the_path_is_a_way_out_and_a_new_host_may_answer_503(world):
    world.deploy(site("shop", "red"))
    world.deploy(site("shop", "red", paths={"/": "rde"}, host="new.example.com", defaultBackend=backend("rde")))
    assert not reached(world) and world.aws.route(host="new.example.com") == 503


def test_targets_that_are_registered_and_unhealthy_keep_the_time_out(world):
    world.add_backend("sick", healthy=False)
    world.deploy(site("shop", "red"))
    world.deploy(site("shop", "red", paths={"/": "sick"}), seconds=330)
    assert reached(world) == {"sick"}
