import pytest

from pkg.model.intent import DeadEnd
from pkg.model.problems import Problem
from pkg.model.routing import text_response
from tests.pkg.model.judge.cases import SHOP, rule, stack, verdict

UNAVAILABLE = text_response("503")


@pytest.mark.parametrize(
    ("before", "dead", "is_serving", "is_held"),
    [
        (rule(SHOP), rule(SHOP, to=UNAVAILABLE), True, True),
        (rule(SHOP), rule(SHOP, path="/cart", to=UNAVAILABLE), True, True),
        (rule(SHOP), rule(SHOP, to=UNAVAILABLE), False, False),
        (rule(SHOP), rule(SHOP, "new.example.com", to=UNAVAILABLE), True, False),
        (rule(SHOP, to=UNAVAILABLE), rule(SHOP, to=UNAVAILABLE), True, False),
    ],
    ids=["the same path", "part of it", "nothing healthy", "a new host", "dead already"],
)
def test_a_backend_that_is_not_there(before, dead, is_serving, is_held):
    asked = {SHOP: {"dead_ends": [DeadEnd(frozenset([dead.identity]), Problem(SHOP, "field", "wrong", "remedy"))]}}
    held = verdict(stack(before), stack(dead), asked, is_serving=lambda group: is_serving)
    assert held == ["shop NEW"] * is_held
