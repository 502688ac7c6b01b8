import pytest

from pkg.backend.memory import BindingMemory
from pkg.backend.observed import InheritedRules, Observed, ObservedDeletion
from pkg.backend.old_targets import LONGEST_KEEP, KeepClock
from pkg.backend.plan import (
    TargetPlan,
    needs_health,
    needs_role,
    plan_deletion,
    plan_targets,
    retry_after_deregistration,
    retry_with_node_zone,
    rivalry,
)
from pkg.backend.resolver import Backend
from pkg.model.settings import Settings
from pkg.model.stack import Permission
from pkg.model.targets import LONGEST_REGISTRATION, Health, Role
from tests.pkg.backend.values import binding, error, letters, placed, pod, target, targets, wanting

NOW = 1000.0
HEALTH = {"registering": Health("initial", "Elb.RegistrationInProgress")}
OLD_SERVES = {"old": "o", "health": {"o": "healthy", "n": "initial"}}
NEW_FAILS = {"old": "o", "health": {"o": "healthy", "n": "unhealthy"}}
NEW_REGISTERS = {"old": "o", "health": {"o": "healthy", "n": "registering"}}
BOTH_HEALTHY = {"old": "o", "health": {"o": "healthy", "n": "healthy"}}
TWO_OLD = {"old": "op", "health": {"o": "healthy", "p": "healthy"}}
OPTED_OUT = binding(annotations={"lbc/hold-old-targets": "false"})
DELETED = {"deletion_timestamp": "2000-01-01T00:00:00Z"}


def observation(wanted, registered, *, old="", ours=None, health=None, **fields):
    return Observed(
        wanting(wanted) if isinstance(wanted, str) else wanted,
        placed(registered),
        NOW,
        ours=None if ours is None else targets(ours),
        old_targets=dict.fromkeys(targets(old), Backend(None)),
        health={target(letter): HEALTH.get(state, Health(state)) for letter, state in (health or {}).items()},
        **fields,
    )


def planned(wanted, registered, *, memory=None, limit=0, takeover="hold", **fields):
    settings = Settings("test", max_targets_per_target_group=limit, takeover=takeover)
    return plan_targets(observation(wanted, registered, **fields), memory or BindingMemory(), settings)


def keeping_for(seconds):
    return {"memory": BindingMemory(keep_clock=KeepClock(NOW - seconds, NOW - seconds))}


def after_rejection(**codes):
    return {"memory": BindingMemory(rejected={target(letter): error(code) for letter, code in codes.items()})}


@pytest.mark.parametrize(
    ("wanted", "registered", "facts", "expected"),  # deregistered first | registered | deregistered last | kept
    [
        ("ab", "ab", {}, "|||"),
        ("an", "ao", {}, "|n|o|"),
        (wanting("an", terminating="o"), "ao", {}, "o|n||"),
        (wanting("a", undecided="k"), "ak", {}, "|||"),
        (wanting("a", undecided="k"), "a", {}, "|||"),
        ("a", "aox", {"ours": "ao"}, "||o|"),
        ("a", "ax", {"ours": ""}, "|||"),
        ("an", "ao", {"limit": 2}, "o|n||"),
        ("abc", "a", {"limit": 2}, "|b||"),
        ("abc", "ab", {"limit": 1}, "|||"),
        (wanting("a", server_ids={target("a"): "0x01"}), "a", {}, "a|a||"),
        (wanting("ab", without_server_id={target("b"): pod("b")}), "", {}, "|a||"),
        ("n", "no", OLD_SERVES, "|||o"),
        (wanting("n", by=OPTED_OUT), "no", OLD_SERVES, "||o|"),
        ("n", "no", OLD_SERVES | {"role": Role.SPLIT}, "|||o"),
        ("n", "no", OLD_SERVES | {"role": Role.IDLE}, "||o|"),
        ("n", "no", NEW_FAILS | {"role": Role.SOLE}, "|||o"),
        ("n", "no", NEW_FAILS | {"role": Role.SPLIT}, "||o|"),
        ("n", "no", BOTH_HEALTHY, "||o|"),
        ("n", "no", BOTH_HEALTHY | {"health_may_be_old": True}, "|||o"),
        (wanting([pod("n", app="no longer selected")]), "no", BOTH_HEALTHY, "|||o"),
        ("n", "no", {"old": "o", "health": {"o": "unhealthy", "n": "initial"}}, "||o|"),
        ("n", "op", TWO_OLD, "|n||op"),
        ("n", "op", TWO_OLD | {"limit": 2}, "o|n||p"),
        ("n", "op", TWO_OLD | after_rejection(n="TooManyTargets"), "o|n||p"),
        ("mn", "nop", TWO_OLD | {"limit": 3}, "|||op"),
    ],
)
def test_writes(wanted, registered, facts, expected):
    plan = planned(wanted, registered, **facts)
    parts = plan.deregister_first, plan.register, plan.deregister_last, plan.kept_old_targets
    assert "|".join(map(letters, parts)) == expected


@pytest.mark.parametrize(
    ("facts", "seconds", "clock"),
    [
        (OLD_SERVES, LONGEST_KEEP - 1, KeepClock(NOW - LONGEST_KEEP + 1, NOW - LONGEST_KEEP + 1)),
        (OLD_SERVES, LONGEST_KEEP, None),
        (NEW_REGISTERS, LONGEST_KEEP, KeepClock(NOW - LONGEST_KEEP, NOW)),
        (NEW_REGISTERS, LONGEST_REGISTRATION, None),
    ],
)
def test_old_targets_go_when_the_clock_runs_out_and_it_waits_for_a_registration(facts, seconds, clock):
    plan = planned("n", "no", **facts, **keeping_for(seconds))
    assert (plan.keep_clock, plan.keep_timed_out) == (clock, clock is None)
    assert letters(plan.deregister_last) == ("" if clock else "o")


def test_old_targets_that_go_for_a_healthy_new_one_have_not_timed_out():
    assert not planned("n", "no", **BOTH_HEALTHY, **keeping_for(LONGEST_KEEP)).keep_timed_out


@pytest.mark.parametrize(
    ("wanted", "facts", "is_keeping", "reads"),
    [
        ("n", {}, False, (False, False)),
        (wanting("n", by=OPTED_OUT), {"old": "o"}, False, (False, False)),
        ("n", BOTH_HEALTHY, False, (True, False)),
        ("n", OLD_SERVES, False, (True, True)),
        ("n", OLD_SERVES, True, (True, False)),
        ("n", NEW_FAILS, True, (True, True)),
    ],
)
def test_health_and_role_are_read_only_when_they_matter(wanted, facts, is_keeping, reads):
    observed = observation(wanted, "no", **facts)
    memory = keeping_for(1)["memory"] if is_keeping else BindingMemory()
    assert (needs_health(observed), needs_role(observed, memory)) == reads


@pytest.mark.parametrize(
    ("wanted", "registered", "facts", "backends", "knows_all"),
    [
        ("n", "no", {}, "n", True),
        ("n", "no", OLD_SERVES, "no", True),
        (wanting("a", undecided="k"), "ak", {}, "a", False),
        (wanting("a", undecided="k"), "a", {}, "a", True),
    ],
)
def test_what_the_node_rules_must_admit(wanted, registered, facts, backends, knows_all):
    plan = planned(wanted, registered, **facts)
    assert (letters(plan.backends), plan.knows_all_backends) == (backends, knows_all)


@pytest.mark.parametrize(
    ("is_audit", "in_sync_with", "is_repair"),
    [(True, targets("ab"), True), (True, targets("a"), False), (True, None, False), (False, targets("ab"), False)],
)
def test_a_write_is_a_repair_only_if_nothing_new_is_asked_for(is_audit, in_sync_with, is_repair):
    memory = BindingMemory(in_sync_with=in_sync_with)
    assert planned("ab", "a", is_audit=is_audit, memory=memory).repairs_drift is is_repair


def test_a_target_that_was_rejected_for_its_own_sake_is_tried_alone():
    plan = planned("abc", "", **after_rejection(a="InvalidTarget", b="TooManyTargets"))
    assert (letters(plan.register), letters(plan.register_alone)) == ("abc", "a")


@pytest.mark.parametrize(("deregistered", "retried"), [("", ""), ("o", "b")])
def test_a_target_over_the_quota_is_tried_again_once_there_is_room(deregistered, retried):
    rejected = {target("a"): error("InvalidTarget"), target("b"): error("TooManyTargets")}
    assert letters(retry_after_deregistration(TargetPlan(deregister_last=placed(deregistered)), rejected)) == retried


@pytest.mark.parametrize(("message", "retried"), [("You must specify an Availability Zone", "a"), ("not valid", "")])
def test_a_target_is_tried_again_with_its_nodes_zone(message, retried):
    assert letters(retry_with_node_zone({target("a"): error("ValidationError", message)})) == retried


@pytest.mark.parametrize(
    ("shared", "other", "has_rival"),
    [
        (False, binding("z", creation_timestamp="2000"), True),
        (False, binding("a", creation_timestamp="2002"), False),
        (False, binding("a", creation_timestamp="2001"), True),
        (False, binding("z", creation_timestamp="2001"), False),
        (False, binding("z", creation_timestamp="2000", **DELETED), False),
        (True, binding("z", creation_timestamp="2000", shared=True), False),
        (True, binding("z", creation_timestamp="2000"), True),
        (False, binding("z", creation_timestamp="2000", shared=True), True),
    ],
)
def test_the_older_of_two_bindings_has_the_group_unless_both_share_it(shared, other, has_rival):
    ours = binding(creation_timestamp="2001", shared=shared)
    refusal = rivalry(ours, [ours, other])
    assert (str(other.ref) in str(refusal)) if has_rival else refusal is None


@pytest.mark.parametrize(
    ("ours", "others", "deregistered"),
    [
        (None, [], "ax"),
        ("ab", [], "a"),
        ("", [], ""),
        (None, [binding("heir")], ""),
        (None, [binding("heir", shared=True)], ""),
        (None, [binding("also deleted", **DELETED)], "ax"),
        ("a", [binding("heir", shared=True)], "a"),
        ("a", [binding("heir")], ""),
    ],
)
def test_what_a_deleted_binding_deregisters(ours, others, deregistered):
    same_group = [binding(**DELETED), *others]
    observed = ObservedDeletion("arn:web", same_group, None if ours is None else targets(ours), registered=placed("ax"))
    assert letters(plan_deletion(observed)) == deregistered


def new(recorded=""):
    return binding(annotations={"lbc/own-targets": ",".join(f"{letter}:80" for letter in recorded)})


@pytest.mark.parametrize(
    ("wanted", "registered", "facts", "deregistered", "record"),
    [
        (wanting("", by=new()), "x", {}, "", "unchanged"),
        (wanting("a", by=new()), "x", {}, "", "a:80"),
        (wanting("a", by=new("a")), "ax", {"health": {"a": "initial", "x": "healthy"}}, "", "unchanged"),
        (wanting("a", by=new("a")), "ax", {"health": {"a": "unhealthy", "x": "unhealthy"}}, "", "unchanged"),
        (wanting("a", by=new("a")), "ax", {"health": {"a": "healthy"}}, "x", None),
        (wanting("a", by=new("a")), "ax", {"health": {"a": "healthy"}, "health_may_be_old": True}, "", "unchanged"),
        (wanting("", undecided="a", by=new()), "ax", {"health": {"a": "healthy"}}, "x", None),
        (wanting("b", by=new("a")), "ax", {"health": {"a": "healthy"}}, "a", "a:80,b:80"),
        (wanting("", terminating="t", by=new()), "tx", {}, "t", "t:80"),
        (wanting("", by=new("a")), "x", {}, "", ""),
        (wanting("a", by=new()), "x", {"limit": 1}, "", "unchanged"),
        (wanting("a", by=new("a")), "ax", {"health": {"a": "healthy"}, "ours": "a"}, "", None),
        (wanting("a"), "x", {}, "x", "unchanged"),
    ],
)
def test_a_new_binding_leaves_foreign_targets_until_its_own_is_healthy(wanted, registered, facts, deregistered, record):
    plan = planned(wanted, registered, **facts)
    assert letters(plan.deregister_first | plan.deregister_last) == deregistered
    assert plan.annotations.get("lbc/own-targets", "unchanged") == record


def test_a_binding_that_is_deleted_while_new_deregisters_only_its_own():
    observed = ObservedDeletion("arn:web", own_targets=targets("ab"), registered=placed("ax"))
    assert letters(plan_deletion(observed)) == "a"


WIDE = Permission("tcp", 1, 100, "sg-balancer")


@pytest.mark.parametrize(
    ("asked", "ports_in_use", "facts", "is_held"),
    [
        ([], {"sg-nodes": [80]}, {}, True),
        ([Permission("tcp", 80, 80, "sg-other")], {"sg-nodes": [80]}, {}, True),
        ([Permission("tcp", 80, 80, "sg-balancer")], {"sg-nodes": [80]}, {}, False),
        ([Permission("tcp", 80, 80, "sg-balancer")], {"sg-nodes": [80, 81]}, {}, True),
        ([], {"sg-nodes": [101]}, {}, False),
        ([], {"sg-elsewhere": [80]}, {}, False),
        ([], {"sg-nodes": [80]}, {"takeover": "apply"}, False),
    ],
)
def test_an_inherited_node_rule_is_held_only_if_it_serves(asked, ports_in_use, facts, is_held):
    rules = InheritedRules(asked, [("sg-nodes", WIDE)], ports_in_use)
    plan = planned("a", "a", is_first_sight=True, inherited_rules=rules, **facts)
    assert plan.inheritance.node_rules == ({("sg-nodes", WIDE)} if is_held else set())
    assert ("lbc/inherited" in plan.annotations) is is_held


@pytest.mark.parametrize(
    ("record", "generation", "deregistered"),
    [
        ('{"generation":1,"targets":["x:80"]}', 1, "y"),
        ('{"generation":1,"targets":["x:80"]}', 2, "xy"),
        ('{"generation":1,"endpoints":["x:80"]}', 1, "xy"),
        ('{"generation":1,"targets":["x", ":", "x:eighty"]}', 1, "xy"),
        ('{"targets":7}', 1, "xy"),
        ("not JSON", 1, "xy"),
    ],
)
def test_a_stored_hold_lasts_until_an_edit(record, generation, deregistered):
    held = binding(generation=generation, annotations={"lbc/inherited": record})
    assert letters(planned(wanting("a", by=held), "axy").deregister_last) == deregistered
