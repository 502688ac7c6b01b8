import pytest

from pkg.deploy.quotas import Allowance, Limit, Quota
from tests.pkg.deploy.values import BALANCER_ARN, A, B, aws_error, build, decide, observed, paths

RULES = Allowance(Quota.RULES, BALANCER_ARN)


def at_most(count, live, wanted, allowance=RULES):
    limits = {allowance: Limit(count, aws_error(allowance.quota.value))}
    return decide(build(wanted), observed(live, limits=limits))


@pytest.mark.parametrize(
    ("live", "wanted", "at_fault"),
    [
        pytest.param(paths(1, 1), paths(4, 2), A, id="the older has grown more"),
        pytest.param(paths(1, 1), paths(2, 4), B, id="the newer has grown more"),
        pytest.param(paths(1, 1), paths(3, 3), B, id="of equals the newer"),
        pytest.param(paths(1, 4), paths(2, 4), A, id="not the largest"),
    ],
)
def test_the_member_that_has_grown_most_is_set_aside(live, wanted, at_fault):
    decision = at_most(5, live, wanted)
    assert decision.needs_rebuild
    assert decision.history.exclusions.set_aside == {at_fault: True}
    (failure,) = decision.history.failures
    assert "to have 6 rules" in failure.attempt


def test_it_is_the_same_with_target_groups():
    wanted = paths(1, 1) | {"/more": (A, "next")}
    decision = at_most(2, paths(1, 1), wanted, Allowance(Quota.ATTACHED_GROUPS, BALANCER_ARN))
    assert decision.history.exclusions.set_aside == {A: True}


def test_what_just_fits_is_nobodys_fault():
    decision = at_most(5, paths(1, 1), paths(3, 2))
    assert not (decision.needs_rebuild or decision.can_never_fit or decision.history.failures)
    assert len(decision.graph.changes) >= 3


def test_the_only_member_is_told_and_not_set_aside():
    decision = at_most(5, paths(5), paths(6))
    assert decision.can_never_fit
    assert [(failure.owners_to_tell, failure.set_aside) for failure in decision.history.failures] == [((A,), ())]
