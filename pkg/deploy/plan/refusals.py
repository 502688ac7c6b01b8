"""Members whose specs are in order by themselves, and may still not be deployed: by the judge, or for want of room.

The stack is built again with each of them frozen, so what serves stays, and the others go on.
"""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from pkg.building.context import Build
from pkg.deploy.history import History
from pkg.deploy.observe.observed import Observed, Reads
from pkg.model.judge.case import Breach, Case, Standing
from pkg.model.judge.judge import Judgement, judge
from pkg.model.judge.protection import has_no_security_groups
from pkg.model.owner import Owner
from pkg.model.problems import Problem
from pkg.model.stack import BindingTemplate, Listener, Stack
from pkg.model.state import ListenerRecord, MemberRecord


def judgement_of(build: Build, wanted: Stack, observed: Observed, reads: Reads, *, as_new: bool) -> Judgement:
    """Has the judge look at the change. `wanted` is bound to what exists."""

    def is_serving(group: str) -> bool:
        health = reads.health_of(observed, group)
        return health is not None and health.ready

    before = Stack(wanted.id) if as_new else _with_node_rules(observed, reads)
    return judge(Case(before, wanted, build.intents, observed.state, observed.now, is_serving))


def _with_node_rules(observed: Observed, reads: Reads) -> Stack:
    """Returns what exists. Behind an NLB with no security group, the bindings say who is admitted."""
    live = observed.live
    if not has_no_security_groups(live.balancer()):
        return live
    bindings = {
        binding.spec.target_group_arn: BindingTemplate(binding.namespace, binding.spec) for binding in observed.bindings
    }
    forwarded = live.forwarded_groups()
    for group in live.target_groups:
        if group.arn in forwarded:
            reads.need_detail(observed, group, "attributes")
    groups = (replace(group, binding=bindings.get(group.arn)) for group in live.target_groups)
    return replace(live, target_groups=tuple(groups))


def with_breaches_held(history: History, breaches: Sequence[Breach]) -> History | None:
    """Returns the history in which the authors of new breaches are left out, or None if there is nobody more."""
    progress = history.progress
    refused = {owner: list(problems) for owner, problems in progress.refused.items()}
    withdrawn = dict(progress.withdrawn)
    for breach in breaches:
        if breach.standing is Standing.SERVING:
            continue
        problems = refused.setdefault(breach.author, [])
        if (problem := breach.problem(blocking=True)) not in problems:
            problems.append(problem)
        if breach.withdrawn:
            withdrawn[breach.author] = withdrawn.get(breach.author, frozenset()) | breach.withdrawn
    if refused.keys() == progress.refused.keys() and withdrawn == progress.withdrawn:
        return None
    return dataclasses.replace(history, progress=dataclasses.replace(progress, refused=refused, withdrawn=withdrawn))


def over_priority_range(build: Build, observed: Observed) -> dict[Owner, list[Problem]]:
    """Returns what each member is told whose rules do not fit into its class's range on somebody else's listener."""
    refused: dict[Owner, list[Problem]] = {}
    for problem in _outside_priority_range(build, observed):
        refused.setdefault(problem.object, []).append(problem)
    return refused


def _outside_priority_range(build: Build, observed: Observed) -> Iterator[Problem]:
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
