import pytest

from pkg.backend.planner import LONGEST_HOLD, ObservedTargets, plan_targets
from pkg.backend.resolver import Backend, Resolution
from pkg.model.stack import Target
from pkg.model.targets import Health, Placement, Role


def targets(names):
    return {Target(name, 80) for name in names}


def planned(wanted, registered, *, kept="", terminating="", superseded="", ours=None, health=None, **observed):
    """Each letter is a target. The result is who leaves first, who joins, who leaves, and who is held."""
    resolution = Resolution(None, dict.fromkeys(targets(wanted), Backend(None)))
    resolution.kept, resolution.terminating = targets(kept), targets(terminating)
    plan = plan_targets(
        ObservedTargets(
            resolution,
            dict.fromkeys(targets(registered), Placement()),
            ours and targets(ours),
            superseded=targets(superseded),
            health={Target(name, 80): Health(state) for name, state in (health or {}).items()},
            **observed,
        )
    )
    parts = plan.leave_first, plan.join, plan.leave, plan.held
    return "|".join("".join(sorted(target.id for target in part)) for part in parts)


OLD_SERVES = {"superseded": "o", "health": {"o": "healthy", "n": "initial"}}
NEW_FAILS = {"superseded": "o", "health": {"o": "healthy", "n": "unhealthy"}}


@pytest.mark.parametrize(
    ("wanted", "registered", "observed", "plan"),
    [
        ("ab", "ab", {}, "|||"),
        ("an", "ao", {}, "|n|o|"),
        ("an", "ao", {"terminating": "o"}, "o|n||"),
        ("a", "ak", {"kept": "k"}, "|||"),
        ("a", "a", {"kept": "k"}, "|||"),
        ("a", "aox", {"ours": "ao"}, "||o|"),
        ("an", "ao", {"limit": 2}, "o|n||"),
        ("abc", "a", {"limit": 2}, "|b||"),
        ("n", "no", OLD_SERVES, "|||o"),
        ("n", "no", OLD_SERVES | {"role": Role.SPLIT}, "|||o"),
        ("n", "no", OLD_SERVES | {"role": Role.IDLE}, "||o|"),
        ("n", "no", OLD_SERVES | {"held_for": LONGEST_HOLD}, "||o|"),
        ("n", "no", NEW_FAILS | {"role": Role.SOLE}, "|||o"),
        ("n", "no", NEW_FAILS | {"role": Role.SPLIT}, "||o|"),
        ("n", "no", {"superseded": "o", "health": {"o": "healthy", "n": "healthy"}}, "||o|"),
        ("n", "no", {"superseded": "o", "health": {"o": "unhealthy", "n": "initial"}}, "||o|"),
        ("n", "op", {"superseded": "op", "health": {"o": "healthy", "p": "healthy"}, "is_full": True}, "o|n||p"),
    ],
)
def test_plans(wanted, registered, observed, plan):
    assert planned(wanted, registered, **observed) == plan
