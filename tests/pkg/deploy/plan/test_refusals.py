"""On somebody else's listener, where the class allows four priorities."""

import pytest

from tests.pkg.deploy.values import OURS, A, B, C, build, decide, observed, paths


def within_four(live, wanted, history=OURS):
    built = build(wanted, priorities=(1, 2, 3, 4), priority_range=range(1, 5))
    return decide(built, observed(live, is_guest=True), history)


@pytest.mark.parametrize(
    ("live", "wanted", "refused"),
    [
        pytest.param(paths(1, 1), paths(2, 2), [], id="it just fits"),
        pytest.param(paths(1, 1), paths(4, 1), [A], id="the older has grown"),
        pytest.param(paths(1, 3), paths(2, 3), [A], id="not the largest"),
        pytest.param(paths(1, 1), paths(3, 3), [B], id="of equals the newer"),
    ],
)
def test_who_is_refused(live, wanted, refused):
    decision = within_four(live, wanted)
    assert decision.needs_rebuild == bool(refused)
    assert list(decision.history.exclusions.refused) == refused


def test_it_is_told_why_and_earlier_refusals_stand():
    decision = within_four(paths(1, 1), paths(4, 1), OURS.with_progress(refused={C: []}))
    refused = decision.history.exclusions.refused
    assert list(refused) == [C, A]
    assert [problem.wrong for problem in refused[A]] == ["the range 1-4 is full: port 80 needs 5 priorities, and has 4"]
