"""Members whose specs are in order by themselves, and may still not be deployed beside the others'.

The stack is built again with each of them frozen, so what serves stays, and the others go on.
"""

from collections import Counter
from collections.abc import Iterator

from pkg.building.context import Build
from pkg.deploy.observe.observed import Observed
from pkg.model.owner import Owner
from pkg.model.problems import Problem
from pkg.model.stack import Listener
from pkg.model.state import ListenerRecord, MemberRecord


def refusals(build: Build, observed: Observed) -> dict[Owner, list[Problem]]:
    """Returns what each refused member is told."""
    refused: dict[Owner, list[Problem]] = {}
    for problem in _outside_priority_range(build, observed):
        refused.setdefault(problem.object, []).append(problem)
    return refused


def _outside_priority_range(build: Build, observed: Observed) -> Iterator[Problem]:
    """On somebody else's listener, our rules must fit into the priorities that their class has been given."""
    if not build.stack or not build.priority_range:
        return
    span = f"{build.priority_range[0]}-{build.priority_range[-1]}"
    for listener in build.stack.listeners():
        needed, room = len(listener.rules), len(listener.priorities or ())
        if needed > room and (owner := _grown_most(listener, build, observed)):
            wrong = f"the range {span} is full: port {listener.port} needs {needed} priorities, and has {room}"
            remedy = "Use fewer paths, or have the class's lbc/rule-priorities widened"
            yield Problem(owner, "spec.rules", wrong, remedy)


def _grown_most(listener: Listener, build: Build, observed: Observed) -> Owner | None:
    """Returns the working member that asks for the most new rules on the listener, and of several the newest."""
    rules = Counter(rule.owner for rule in listener.rules)

    def growth(owner: Owner) -> int:
        recorded = observed.state.members.get(owner, MemberRecord()).listeners.get(listener.port, ListenerRecord())
        return rules[owner] - len(recorded.rules)

    return max((owner for owner in reversed(build.separable) if owner in rules), key=growth, default=None)
