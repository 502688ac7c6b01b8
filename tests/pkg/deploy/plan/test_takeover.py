"""The takeover guard's decision, for a stack that serves `web` and that we have no record of."""

import pytest
from msgspec.structs import replace

from pkg.building.context import Standing
from pkg.deploy.history import History
from pkg.k8s.bindings import Binding, BindingSpec, ServiceRef
from pkg.k8s.core import Service
from pkg.k8s.meta import Meta, Ref
from pkg.model.state import MemberRecord
from tests.pkg.deploy.values import NOW, A, build, decide, ingress, observed, state, writes

WEB, NEXT, OTHER = ({"/": (A, service)} for service in ("web", "next", "other"))
NOT_OURS = History()


def look(routing, *inputs, inherited=None, now=NOW, **options):
    """Returns the decision when the builder has made this routing of these objects. The first is the Ingress."""
    inputs = inputs or [ingress(A)]
    built = build(routing)
    built.set_standing(inputs[0], Standing.SERVING)
    read = observed(WEB, inputs={obj.ref: obj for obj in inputs}, state=state(inherited=inherited), now=now)
    return decide(built, read, NOT_OURS, **options)


def outcome(decision):
    if decision.is_held and not decision.history.is_ours:
        return "held"
    assert decision.needs_rebuild
    assert decision.history.is_ours
    return "ours"


def service(created):
    return Service(Meta(name="other", namespace="shop", creation_timestamp=created))


def test_a_stack_that_would_change_is_held_and_nothing_is_written_to_aws():
    decision = look(NEXT)
    assert outcome(decision) == "held"
    assert (decision.graph.changes, decision.recorded_on) == ([], ())
    assert "gets shop/a-web:80 and would get shop/a-next:80" in decision.history.progress.hold.differences
    assert (decision.state.inherited.since, list(decision.state.inherited.inputs)) == (NOW, ["Ingress shop/a"])
    # A first status would pass for our record.
    assert [(finalizer.with_first_status, finalizer.is_required) for finalizer in decision.finalizers] == [
        (False, False)
    ]


@pytest.mark.parametrize(
    ("routing", "obj", "settings", "expected"),
    [
        pytest.param(WEB, ingress(A), {}, "ours", id="nothing would change"),
        pytest.param(NEXT, ingress(A, annotations={"lbc/accept-takeover": "true"}), {}, "ours", id="accepted"),
        pytest.param(NEXT, ingress(A, annotations={"lbc/accept-takeover": "false"}), {}, "held", id="not accepted"),
        pytest.param(NEXT, ingress(A), {"takeover": "apply"}, "ours", id="the flag"),
        pytest.param(NEXT, ingress(A, deletion_timestamp="2026-01-01T00:00:00Z"), {}, "ours", id="deleted"),
    ],
)
def test_the_first_look(routing, obj, settings, expected):
    assert outcome(look(routing, obj, **settings)) == expected


@pytest.mark.parametrize(
    ("routing", "inputs", "expected"),
    [
        pytest.param(NEXT, [ingress(A)], "held", id="nothing has changed"),
        pytest.param(OTHER, [ingress(A, generation=2)], "ours", id="an edit"),
        pytest.param(NEXT, [ingress(A, labels={"team": "x"})], "held", id="only an input has changed"),
        pytest.param(OTHER, [ingress(A)], "held", id="only the result has changed"),
        pytest.param(OTHER, [ingress(A, annotations={"lbc/status": "{}"})], "held", id="our own status"),
        pytest.param(OTHER, [ingress(A, annotations={"lbc/paused": "false"})], "held", id="the end of a pause"),
        pytest.param(OTHER, [ingress(A), service("2026-01-01T00:00:00Z")], "ours", id="a new Service"),
        pytest.param(OTHER, [ingress(A), service("1970-01-01T00:00:01Z")], "held", id="an old one, read only now"),
    ],
)
def test_a_later_look(routing, inputs, expected):
    assert outcome(look(routing, *inputs, inherited=look(NEXT).state.inherited)) == expected


NEW_BINDING = Binding(service("2026-01-01T00:00:00Z").metadata, BindingSpec(ServiceRef("other", 80)))


@pytest.mark.parametrize(
    ("obj", "is_member", "had_a_stack", "expected"),
    [
        pytest.param(None, False, True, "held", id="an object that is missing"),
        pytest.param(NEW_BINDING, False, True, "held", id="a new binding"),
        pytest.param(service("1970-01-01T00:00:01Z"), True, True, "ours", id="an old object that has joined"),
        pytest.param(service("1970-01-01T00:00:01Z"), True, False, "held", id="a member that a failed build missed"),
    ],
)
def test_an_input_that_is_read_for_the_first_time(obj, is_member, had_a_stack, expected):
    earlier = look(NEXT).state.inherited
    earlier = earlier if had_a_stack else replace(earlier, stack="")
    ref = obj.ref if obj else Ref("Service", "shop/other")
    built = build(OTHER)
    if is_member:
        built.members[ref] = MemberRecord()
    read = observed(WEB, inputs={A: ingress(A), ref: obj}, state=state(inherited=earlier))
    assert outcome(decide(built, read, NOT_OURS)) == expected


def test_a_hold_keeps_the_time_at_which_it_began():
    assert look(NEXT, inherited=look(NEXT).state.inherited, now=NOW + 60).state.inherited.since == NOW


def test_a_stack_that_cannot_be_built_is_not_taken_for_ours():
    decision = decide(build(WEB, {A: Standing.BROKEN}, stack=None), observed(WEB), NOT_OURS)
    assert outcome(decision) == "held"
    assert decision.history.progress.hold is None


def test_the_guard_reads_what_it_lacks_before_it_decides():
    decision = decide(
        build(NEXT), observed(WEB, unattached=[(A, "old")], unbound=["old"], health={"old": None}), NOT_OURS
    )
    assert decision.reads.health
    assert decision.history == NOT_OURS


def test_a_dry_run_shows_the_changes_that_are_held():
    first = look(NEXT, waits=False)
    assert first.needs_rebuild
    second = decide(build(NEXT), observed(WEB), first.history, waits=False)
    assert "update rule" in writes(second)
    assert second.history.progress.hold
    assert not second.history.is_ours
