import pytest

from pkg.model.stack import Permission
from pkg.networking.node_rule_planner import DESCRIPTION, ObservedGroup, plan_rules


def rules(*ranges, source="sg-1"):
    return {Permission("tcp", low, high, source) for low, high in ranges}


def planned(live, needs, *, lingering=(), settled=True, span=True, is_full=False, description=DESCRIPTION, held=()):
    group = ObservedGroup(
        dict.fromkeys(live, description), needs, set(lingering), lambda _: settled, span, is_full, held
    )
    plan = plan_rules(group)
    return {name: value for name, value in vars(plan).items() if value}


WEB, BOTH, BOTH_APART = rules((80, 80)), rules((80, 90)), rules((80, 80), (90, 90))
IDLE = rules((1, 1), source="sg-2")


@pytest.mark.parametrize(
    ("live", "needs", "observed", "plan"),
    [
        (WEB, WEB, {}, {}),
        (WEB, BOTH_APART, {}, {"authorize": BOTH, "revoke": WEB}),
        (WEB, BOTH_APART, {"span": False}, {"authorize": rules((90, 90))}),
        (BOTH, WEB, {}, {"authorize": WEB, "revoke": BOTH}),
        (BOTH, WEB, {"settled": False}, {}),
        (BOTH, WEB, {"lingering": rules((90, 90))}, {}),
        (WEB, rules((90, 90)), {"settled": False}, {"authorize": BOTH, "revoke": WEB}),
        (WEB, set(), {}, {"revoke": WEB}),
        (rules((0, 65535)), WEB | rules((0, 0)), {}, {}),
        (rules((0, 0)), rules((0, 0)), {"span": False}, {}),
        (BOTH, WEB, {"held": BOTH}, {}),
        (rules((80, 99)), WEB, {"held": BOTH}, {"authorize": BOTH, "revoke": rules((80, 99))}),
        (WEB, WEB, {"held": BOTH | IDLE}, {}),
        (WEB, set(), {"description": "by hand"}, {}),
        (WEB | IDLE, BOTH_APART, {"is_full": True}, {"revoke_first": IDLE, "authorize": BOTH, "revoke": WEB}),
        (WEB, BOTH_APART, {"is_full": True}, {"trade": dict(zip(WEB, BOTH, strict=True))}),
    ],
)
def test_plans(live, needs, observed, plan):
    assert planned(live, needs, **observed) == plan
