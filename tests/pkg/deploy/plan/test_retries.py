"""B's new rule has been refused at the time 0. The retry is due at 20."""

from dataclasses import replace

import pytest

from pkg.deploy.plan.retries import asked_by_each
from tests.pkg.deploy.values import OURS, A, B, aws_error, build, decide, failures_after, observed

LIVE = {"/a": (A, "web"), "/b": (B, "cart")}
WANTED = LIVE | {"/new": (B, "cart")}
REFUSAL = aws_error("ValidationError")


def after_refusal(*, is_in_the_way):
    (creation,) = decide(build(WANTED), observed(LIVE)).graph.changes
    failures = failures_after(creation, REFUSAL, is_in_the_way=is_in_the_way)
    return replace(OURS, failures=replace(failures, asked=asked_by_each(build(WANTED))))


each_later_pass = pytest.mark.parametrize(
    ("wanted", "now", "is_tried"),
    [
        pytest.param(WANTED, 19, False, id="too soon"),
        pytest.param(WANTED, 20, True, id="due"),
        pytest.param(WANTED | {"/more": (B, "cart")}, 1, True, id="its owner is edited"),
        pytest.param(WANTED | {"/more": (A, "web")}, 1, False, id="its neighbour is edited"),
    ],
)


@each_later_pass
def test_when_a_failed_change_is_tried_again(wanted, now, is_tried):
    decision = decide(build(wanted), observed(LIVE, monotonic=now), after_refusal(is_in_the_way=False))
    assert decision.graph.changes
    not_due = [(change.owners, error) for change, error in decision.not_due.items()]
    assert not_due == ([] if is_tried else [((B,), REFUSAL)])


@each_later_pass
def test_when_a_member_that_is_set_aside_is_let_back_in(wanted, now, is_tried):
    history = after_refusal(is_in_the_way=True)
    assert history.exclusions.set_aside == {}  # the first build must show every edit
    decision = decide(build(wanted), observed(LIVE, monotonic=now), history)
    assert decision.needs_rebuild != is_tried
    assert list(decision.history.exclusions.set_aside) == ([] if is_tried else [B])


@pytest.mark.parametrize(("times_made", "is_given_up"), [(1, False), (2, True)])
def test_an_update_that_does_not_stick_is_not_repeated_for_ever(times_made, is_given_up):
    live = {"/a": (A, "web"), "/b": (A, "cart"), "/c": (A, "cart")}
    built = build(live | {"/c": (A, "web")})
    (update,) = decide(built, observed(live)).graph.changes
    decision = decide(built, observed(live), OURS.with_progress(made=(update,) * times_made))
    assert ["shows other values" in str(error) for error in decision.not_due.values()] == [True] * is_given_up
