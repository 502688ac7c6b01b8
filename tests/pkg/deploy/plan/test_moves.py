"""B moves from one group to another."""

import pytest

from pkg.building.context import Departure, Standing
from pkg.deploy.observe.observed import GroupHealth
from tests.pkg.deploy.values import HEALTHY, INITIAL, NOW, A, B, build, decide, observed, records, state

WEB = {"/": (A, "web")}
BOTH = WEB | {"/b": (B, "cart")}


def depart(*, has_arrived, departed, keep=60, **options):
    built = build(BOTH, departing={B: Departure(has_arrived, keep)})
    return decide(built, observed(BOTH, state=state(members=records(BOTH), departed=departed)), **options)


@pytest.mark.parametrize(
    ("has_arrived", "stored", "to_store", "requeue_after"),
    [
        pytest.param(False, {}, {}, 1, id="the new group does not serve it yet"),
        pytest.param(True, {}, {B: NOW}, 60, id="it has just arrived"),
        pytest.param(True, {B: NOW - 45}, {B: NOW - 45}, 15, id="DNS is following"),
        pytest.param(False, {B: NOW - 99}, {}, 1, id="it has lost its new address"),
    ],
)
def test_the_old_group_serves_on(has_arrived, stored, to_store, requeue_after):
    decision = depart(has_arrived=has_arrived, departed=stored)
    assert not decision.needs_rebuild
    assert (decision.state.departed, decision.requeue_after) == (to_store, requeue_after)


@pytest.mark.parametrize(
    "given",
    [
        pytest.param({"has_arrived": True, "departed": {B: NOW - 60}}, id="the time is up"),
        pytest.param({"has_arrived": True, "departed": {}, "keep": 0}, id="it asks for no time"),
        pytest.param({"has_arrived": False, "departed": {}, "waits": False}, id="a dry run"),
    ],
)
def test_the_old_group_is_built_again_without_it(given):
    decision = depart(**given)
    assert decision.needs_rebuild
    assert decision.history.exclusions.moved_on == {B}


@pytest.mark.parametrize(
    ("live", "health", "stored", "has_arrived", "to_store", "is_overdue"),
    [
        pytest.param(WEB, HEALTHY, {}, False, {}, False, id="its rule is not made"),
        pytest.param(BOTH, INITIAL, {}, False, {B: NOW}, False, id="no healthy target"),
        pytest.param(BOTH, INITIAL, {B: NOW - 299}, False, {B: NOW - 299}, False, id="still none"),
        pytest.param(BOTH, INITIAL, {B: NOW - 300}, True, {B: NOW - 300}, True, id="the timeout"),
        pytest.param(BOTH, HEALTHY, {B: NOW - 5}, True, {}, False, id="a healthy target"),
        pytest.param(BOTH, GroupHealth(expects_targets=False), {}, True, {}, False, id="its Service has no pods"),
    ],
)
def test_when_the_new_group_shows_its_address(live, health, stored, has_arrived, to_store, is_overdue):
    read = observed(live, health={"cart": health}, state=state(members=records(live), arriving=stored))
    decision = decide(build(BOTH, {B: Standing.ARRIVING}), read)
    assert decision.not_arrived.keys() == (set() if has_arrived else {B})
    assert decision.state.arriving == to_store
    assert [owner for owner, _ in decision.history.progress.overdue] == [B] * is_overdue
