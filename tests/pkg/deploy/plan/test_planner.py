"""The planner as a whole: a switch round by round, the finalizers, the reads that it asks for, and the next state."""

import pytest

from pkg.building.context import Standing
from pkg.deploy.change import Verb
from pkg.deploy.history import History
from pkg.model.routing import Rule, groups_of
from pkg.model.stack import Stack
from pkg.model.state import ListenerRecord
from tests.pkg.deploy.values import (
    DRAINING,
    HEALTHY,
    INITIAL,
    NOW,
    STACK,
    A,
    B,
    build,
    decide,
    group_arn,
    group_name,
    identity,
    observed,
    records,
    state,
    writes,
)

WEB, NEXT = {"/": (A, "web")}, {"/": (A, "next")}
BOTH = {"/": (A, "web"), "/b": (B, "cart")}


def rules_of(decision, verb):
    changes = decision.graph.changes
    return [change.resource for change in changes if change.verb is verb and isinstance(change.resource, Rule)]


def warming_up(health, since=NOW - 1):
    """What is read while `next` is attached by the warm-up rule that the planner asks for."""
    (warm_up,) = rules_of(
        decide(build(NEXT), observed(WEB, unattached=[(A, "next")], health={"next": INITIAL})), Verb.CREATE
    )
    stored = state(members=records(WEB), warming={group_name("next"): since})
    return observed(WEB, unattached=[(A, "next")], more_rules=[warm_up], health={"next": health}, state=stored)


def test_a_stack_at_rest_needs_nothing():
    decision = decide(build(BOTH), observed(BOTH, fresh=False, health={"web": None, "cart": None}))
    assert not decision.reads
    assert not decision.needs_rebuild
    assert decision.graph.changes == []
    assert decision.recorded_on == ()
    assert decision.state == state(members=records(BOTH))


def test_round_1_of_a_switch_creates_the_group_its_binding_and_a_warm_up_rule():
    decision = decide(build(NEXT), observed(WEB))
    assert writes(decision) == ["create target group", "create binding", "create rule"]
    assert [rule.is_warm_up for rule in rules_of(decision, Verb.CREATE)] == [True]
    assert decision.delayed == {A: f"a healthy target in {group_name('next')}"}
    assert decision.state.warming == {group_name("next"): 0}


def test_round_2_waits_for_a_healthy_target():
    decision = decide(build(NEXT), warming_up(INITIAL))
    assert writes(decision) == []
    assert decision.delayed == {A: f"a healthy target in {group_name('next')}"}
    assert decision.state.warming == {group_name("next"): NOW - 1}


def test_round_3_modifies_the_rule_and_then_deletes_what_is_left():
    decision = decide(build(NEXT), warming_up(HEALTHY))
    possible = [f"{change.verb} {change.noun}" for change in decision.graph.changes if not change.waits_for]
    assert possible[0] == "update rule"
    assert sorted(possible[1:]) == ["delete binding", "delete rule"]
    assert [groups_of(rule.actions) for rule in rules_of(decision, Verb.UPDATE)] == [{group_arn("next")}]
    assert [rule.is_warm_up for rule in rules_of(decision, Verb.DELETE)] == [True]
    assert (decision.delayed, decision.state.warming) == ({}, {})


@pytest.mark.parametrize(("health", "waits_for"), [(DRAINING, "its targets to drain"), (INITIAL, "")])
def test_round_4_deletes_the_old_group_once_it_has_drained(health, waits_for):
    decision = decide(build(NEXT), observed(NEXT, unattached=[(A, "web")], unbound=["web"], health={"web": health}))
    (deletion,) = decision.graph.changes
    assert str(deletion) == f"delete target group {group_name('web')}"
    assert (deletion.waits_for, deletion.owners, deletion.cleanup) == (waits_for, (A,), True)


@pytest.mark.parametrize(("waited", "is_overdue"), [(299, False), (300, True)])
def test_a_switch_waits_no_longer_than_the_timeout(waited, is_overdue):
    decision = decide(build(NEXT), warming_up(INITIAL, since=NOW - waited))
    assert ("update rule" in writes(decision)) == is_overdue
    assert [owner for owner, _ in decision.history.progress.overdue] == [A] * is_overdue


def test_nothing_waits_if_the_old_group_is_not_healthy_either():
    decision = decide(build(NEXT), observed(WEB, health={"web": INITIAL}))
    assert "update rule" in writes(decision)
    assert decision.delayed == {}


def test_a_dry_run_shows_where_a_switch_ends():
    decision = decide(build(NEXT), observed(WEB, fresh=False), waits=False)
    assert writes(decision)[:3] == ["create target group", "create binding", "update rule"]
    assert sorted(writes(decision)[3:]) == ["delete binding", "delete target group"]
    assert decision.delayed == {}


def test_a_health_that_is_not_known_is_asked_for_and_nothing_is_decided():
    decision = decide(build(NEXT), observed(WEB, health={"web": None}))
    assert decision.reads.health == {group_arn("web")}
    assert (decision.graph.changes, decision.finalizers) == ([], ())


@pytest.mark.parametrize(
    ("built", "live", "asks"),
    [
        pytest.param(build(BOTH), WEB, False, id="a creation"),
        pytest.param(build(WEB), WEB | {"/old": (A, "web")}, True, id="a deletion"),
        pytest.param(build(WEB, {B: Standing.LEAVING}), WEB, True, id="letting go of an object"),
    ],
)
def test_only_what_takes_something_away_needs_a_fresh_read(built, live, asks):
    assert decide(built, observed(live, fresh=False)).reads.fresh == asks
    assert not decide(built, observed(live, fresh=True)).reads
    assert not decide(built, observed(live, fresh=False), waits=False).reads


@pytest.mark.parametrize(
    ("standing", "expected"),
    [
        # Whether it gets its first status in the same call, and whether it is set aside without the finalizer.
        (Standing.SERVING, [(True, True)]),
        (Standing.ARRIVING, [(True, True)]),
        (Standing.WAITING, [(False, True)]),
        (Standing.BROKEN, [(False, False)]),
        (Standing.PAUSED, [(False, False)]),
        (Standing.SET_ASIDE, []),
        (Standing.REJECTED, []),
        (Standing.LEAVING, []),
        (Standing.DRAFT, []),
    ],
)
def test_who_gets_the_finalizer(standing, expected):
    decision = decide(build(WEB, {B: standing}), observed(WEB))
    of_b = [finalizer for finalizer in decision.finalizers if finalizer.object.ref == B]
    assert [(finalizer.with_first_status, finalizer.is_required) for finalizer in of_b] == expected


def test_a_write_to_aws_needs_a_record_on_an_object_that_is_written_for():
    decision = decide(build(WEB | {"/new": (A, "web")}, {B: Standing.BROKEN}), observed(WEB))
    assert [obj.ref for obj in decision.recorded_on] == [A]


def test_a_member_keeps_its_old_record_until_its_change_is_made():
    wanted = BOTH | {"/new": (A, "web")}
    members = decide(build(wanted), observed(BOTH)).state.members
    assert members[A].listeners[80] == ListenerRecord(rules=(identity("/"),), pending=(identity("/new"),))
    assert members[B] == records(BOTH)[B]
    assert decide(build(wanted), observed(wanted, state=state(members=members))).state.members == records(wanted)


def test_the_record_of_a_leaving_member_outlasts_its_rules():
    leaving = build(WEB, {B: Standing.LEAVING})
    assert list(decide(leaving, observed(BOTH)).state.members) == [A, B]
    assert list(decide(leaving, observed(WEB, state=state(members=records(BOTH)))).state.members) == [A]


def test_a_build_with_no_stack_writes_nothing_and_forgets_no_wait():
    stored = state(members=records(WEB), warming={"group": 1.0}, secrets={"80:default": "digest"})
    decision = decide(build(WEB, {A: Standing.PAUSED}, stack=None, paused={A: 7.0}), observed(NEXT, state=stored))
    assert decision.graph.changes == []
    assert decision.state == state(
        members=records(WEB), warming=stored.warming, secrets=stored.secrets, paused={A: 7.0}
    )


@pytest.mark.parametrize(
    ("built", "read", "is_ours", "status_annotation", "deployed"),
    [
        pytest.param(build(WEB), observed(WEB), True, False, True, id="the only record"),
        pytest.param(build(WEB), observed(WEB), True, True, False, id="the annotation is the record"),
        pytest.param(build(WEB), observed({}, has_resources=False), True, False, True, id="before the first write"),
        pytest.param(build({}, stack=Stack(STACK)), observed({}), True, False, True, id="something is left"),
        pytest.param(build({}, stack=None), observed({}, has_resources=False), True, False, False, id="all has gone"),
        pytest.param(build(NEXT), observed(WEB), False, False, False, id="held by the takeover guard"),
    ],
)
def test_when_the_state_says_that_the_stack_is_ours(built, read, is_ours, status_annotation, deployed):
    decision = decide(built, read, History(is_ours=is_ours), status_annotation=status_annotation)
    assert not decision.reads
    assert decision.state.deployed == deployed
