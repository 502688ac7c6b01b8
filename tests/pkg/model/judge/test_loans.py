import pytest

from pkg.model.intent import Leave, Loan
from pkg.model.state import Judged
from tests.pkg.model.judge.cases import BLOG, rule, stack, verdict

SERVING = stack(rule(BLOG))


@pytest.mark.parametrize(
    ("is_allowed", "is_in_use", "had_leave", "is_working", "expected"),
    [
        (True, False, False, True, []),
        (True, True, True, False, []),
        (False, False, False, True, ["blog NEW"]),
        (False, False, True, True, ["blog NEW"]),
        (False, True, False, True, ["blog SERVING"]),
        (False, True, False, False, []),
        (False, True, True, True, ["blog REVOKED"]),
        (False, True, True, False, ["blog REVOKED"]),
    ],
)
def test_a_loan(is_allowed, is_in_use, had_leave, is_working, expected):
    loan = Loan("arn", Leave.TRUST if is_allowed else Leave.NONE, is_in_use, "field", "wrong", "remedy")
    judged = {BLOG: Judged(borrowed=("arn",))} if had_leave else {}
    assert verdict(SERVING, SERVING, {BLOG: {"loans": [loan], "is_working": is_working}}, judged) == expected
