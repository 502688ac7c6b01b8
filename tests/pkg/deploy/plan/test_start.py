import pytest
from msgspec.structs import replace

from pkg.deploy.history import History, Progress
from pkg.deploy.observe.observed import Records
from pkg.deploy.plan import start
from pkg.deploy.quotas import Allowance, Limit, Quota
from pkg.model.stack import ADOPTED_TAG, Stack
from pkg.model.state import EMPTY_STATE, Inheritance
from tests.pkg.deploy.values import STACK, A, observed, options, state

HELD = state(inherited=Inheritance(since=1, stack="digest"))
SERVING = observed({"/": (A, "web")}).live


def with_balancer(**fields):
    return replace(SERVING, load_balancers=(replace(SERVING.balancer(), **fields),))


@pytest.mark.parametrize(
    ("was_ours", "stored", "has_record", "is_guest", "is_ours"),
    [
        pytest.param(False, EMPTY_STATE, False, False, False, id="no record"),
        pytest.param(False, EMPTY_STATE, True, False, True, id="a record"),
        pytest.param(False, HELD, True, False, False, id="the record of a hold"),
        pytest.param(False, EMPTY_STATE, False, True, True, id="rules on somebody else's load balancer"),
        pytest.param(True, HELD, False, False, True, id="this leader has decided already"),
    ],
)
def test_whose_the_records_say_the_stack_is(was_ours, stored, has_record, is_guest, is_ours):
    records = Records(stored, has_record, is_guest, monotonic=0)
    assert start.new_pass(History(is_ours=was_ours), records, options()).is_ours == is_ours


@pytest.mark.parametrize(
    ("live", "was_ours", "is_ours"),
    [
        pytest.param(Stack(STACK), False, True, id="nothing exists"),
        pytest.param(with_balancer(listeners=()), False, True, id="nothing serves"),
        pytest.param(SERVING, False, False, id="another controller's"),
        pytest.param(SERVING, True, True, id="ours"),
        pytest.param(with_balancer(tags={ADOPTED_TAG: "true"}), True, False, id="adopted after our record"),
    ],
)
def test_whose_it_is_once_aws_is_read(live, was_ours, is_ours):
    assert start.recognise(History(is_ours=was_ours), live, options()).is_ours == is_ours


@pytest.mark.parametrize(("age", "is_audit", "is_kept"), [(19, False, True), (20, False, False), (0, True, False)])
def test_a_learnt_limit_is_trusted_only_briefly(age, is_audit, is_kept):
    history = History(limits={Allowance(Quota.RULES): Limit(5)}, limits_learnt_at=100)
    records = Records(EMPTY_STATE, has_record=True, is_guest=False, monotonic=100 + age)
    assert bool(start.new_pass(history, records, options(is_audit=is_audit)).limits) == is_kept


def test_a_pass_that_ended_in_an_error_leaves_no_progress_behind():
    history = History().with_progress(takeover_checked=True, moved_on=frozenset({A}))
    assert start.new_pass(history, Records(EMPTY_STATE, False, False, 0), options()).progress == Progress()
