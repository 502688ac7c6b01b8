"""What a plan does to requests, over all its stacks, as the rows of a table."""

import dataclasses
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from pkg.building.context import Facts
from pkg.k8s.meta import Json
from pkg.model.judge.case import routes_of
from pkg.model.names import name_in
from pkg.model.probes import as_pattern
from pkg.model.stack import ADOPTED_TAG, CLUSTER_TAG, Stack, StackId
from pkg.model.traffic import Answer, Hop, TrafficModel
from pkg.model.verdicts import backends_of
from pkg.tools.plan.backends import ServiceBackend
from pkg.tools.plan.impact import Impact, impacts
from pkg.tools.plan.models import PodGuess, StackModels
from pkg.tools.plan.naming import stack_label
from pkg.tools.plan.run import Results

_MOVED = "it moves to another load balancer, which has another DNS name"


@dataclasses.dataclass(eq=False)
class _Balancer:
    stack_id: StackId
    before: TrafficModel
    after: TrafficModel
    impacts: list[Impact]


class _Route(NamedTuple):
    host: str
    path: str
    backend: str


def request_rows(results: Results, pods: PodGuess) -> list[Json]:
    """Returns a row for each kind of request whose answer changes. Outages come first, and then exposures."""
    balancers = list(_balancers(results, pods))
    _follow_moves(balancers)
    rows = [row for balancer in balancers for row in rows_of(stack_label(balancer.stack_id), balancer.impacts)]
    rows = [
        row
        for row in rows
        if row["destructive"] or row["exposure"] or (row["stack"], row["host"]) not in results.taken_over
    ]
    rows += [row for its_rows in results.taken_over.values() for row in its_rows]
    rows += _of_bindings(results, pods)
    return sorted(rows, key=lambda row: (not row["destructive"], not row["exposure"]))


def models_of(results: Results, stack_id: StackId, pods: PodGuess) -> StackModels:
    build = results.stacks[stack_id].build
    live = results.pipeline.inventory_of(stack_id).peek(stack_id).snapshot()
    wanted = build.stack if build and build.stack and not build.only_prerequisites else live
    return StackModels(
        _with_former_owners_groups(live, results.pipeline.discovery), wanted, pods, results.pipeline.backend_group.id()
    )


def _with_former_owners_groups(live: Stack, facts: Facts) -> Stack:
    """Adds the security groups that another controller has made for an adopted load balancer, as if they were ours."""
    main = live.balancer()
    if main is None or ADOPTED_TAG not in main.tags:
        return live
    others = sorted(set(main.security_groups) - {group.arn for group in live.security_groups})
    groups = (group for group in facts.security_groups_by_id(others).values() if CLUSTER_TAG in group.tags)
    return replace(live, security_groups=(*live.security_groups, *groups))


def _balancers(results: Results, pods: PodGuess) -> Iterator[_Balancer]:
    for stack_id, result in sorted(results.stacks.items()):
        models = models_of(results, stack_id, pods)
        for balancer_id in models.balancer_ids if result.changes or models.pods_change else ():
            before, after = models.model(balancer_id, after=False), models.model(balancer_id, after=True)
            differences = impacts(before, after)
            if result.overruns:
                differences = list(_without_room(differences, before, f"it is not made: {result.overruns[0]}"))
            yield _Balancer(stack_id, before, after, differences)


def _without_room(differences: list[Impact], before: TrafficModel, reason: str) -> Iterator[Impact]:
    """Leaves each request as it is that needs a new rule, listener, source or target group.

    Some of those may fit, but which depends on the order of the writes.
    """
    rules = {route.key for route in routes_of(before)}
    backends = set(map(before.name_of, before.stack.forwarded_groups()))
    for impact in differences:
        rule = impact.after.hops[0].rule
        is_new_rule = rule is not None and (impact.request.port, rule.identity) not in rules
        is_let_in = impact.before.hops[0].refused and not impact.after.hops[0].refused
        needs_room = is_new_rule or is_let_in or not backends_of(impact.after) <= backends
        yield dataclasses.replace(impact, after=impact.before, outage=reason) if needs_room else impact


def _routes(impact: Impact, answer: Answer) -> set[_Route]:
    return {_Route(impact.request.host, impact.request.path, backend) for backend in backends_of(answer)}


def _follow_moves(balancers: list[_Balancer]) -> None:
    """A route that one load balancer loses and another gains has moved. It may have left its guards behind."""
    losers: dict[_Route, _Balancer] = {}
    for balancer in balancers:
        lost = (impact for impact in balancer.impacts if impact.outage and not impact.after.last.backends)
        losers |= {route: balancer for impact in lost for route in _routes(impact, impact.before)}

    @cache
    def exposures(loser: _Balancer, gainer: _Balancer) -> dict[_Route, str]:
        exposed = (impact for impact in impacts(loser.before, gainer.after) if impact.exposure)
        return {route: impact.exposure for impact in exposed for route in _routes(impact, impact.after)}

    moved = set()
    for gainer in balancers:
        for place, impact in enumerate(gainer.impacts):
            for route in sorted(_routes(impact, impact.after) - _routes(impact, impact.before)):
                if losers.get(route, gainer) is not gainer:
                    moved.add(route)
                    reason = impact.exposure or exposures(losers[route], gainer).get(route, "")
                    impact = gainer.impacts[place] = dataclasses.replace(impact, exposure=reason)
    for balancer in balancers:
        for place, impact in enumerate(balancer.impacts):
            if impact.outage and not moved.isdisjoint(_routes(impact, impact.before)):
                balancer.impacts[place] = dataclasses.replace(impact, outage=_MOVED)


def rows_of(stack: str, differences: list[Impact]) -> list[Json]:
    """Turns impacts into rows.

    One row stands for all sources that fare alike, and for a prefix with what is under it.
    """
    rows: dict[object, Json] = {}
    for impact in differences:
        request, answers = impact.request, (describe_answer(impact.before), describe_answer(impact.after))
        place = impact.subject.partition(" from ")[0].removesuffix("/*")
        if answers[0] != answers[1] or impact.outage or impact.exposure:
            row = _row(stack, impact.subject, *answers, impact.outage, impact.exposure)
            where = {"host": as_pattern(request.host), "port": request.port, "path": as_pattern(request.path)}
            rows.setdefault((place, answers, impact.outage, impact.exposure), row | where)
    return list(rows.values())


def _row(stack: str, request: str, before: str, after: str, outage: str, exposure: str = "") -> Json:
    return {
        "stack": stack,
        "request": request,
        "host": None,
        "port": None,
        "path": None,
        "before": before,
        "after": after,
        "destructive": outage or None,
        "exposure": exposure or None,
    }


def describe_answer(answer: Answer) -> str:
    return as_pattern(", then ".join(map(_describe_hop, answer.hops)))


def _describe_hop(hop: Hop) -> str:
    backends = tuple(
        backend if backend.healthy else backend._replace(group=f"{backend.group} (no pods)") for backend in hop.backends
    )
    return str(dataclasses.replace(hop, backends=backends))


def _of_bindings(results: Results, pods: PodGuess) -> Iterator[Json]:
    """Yields the rows for users' own bindings.

    Their target groups may be behind load balancers that we know nothing of.
    """
    stacks = (results.pipeline.inventory_of(stack_id).peek(stack_id).snapshot() for stack_id in results.stacks)
    modelled = {name_in(group) for stack in stacks for group in stack.forwarded_groups()}
    successors = {name_in(group): binding for group, binding in pods.new.bindings.items()}
    for group, binding in sorted(pods.old.bindings.items()):
        old = ServiceBackend.of(binding.namespace, binding.spec)
        if binding.stack or name_in(group) in modelled or not pods.before(old):
            continue
        before = pods.old.name(old)
        after = "no binding"
        outage = "its binding goes, and its targets with it"
        if successor := successors.get(name_in(group)):
            new = ServiceBackend.of(successor.namespace, successor.spec)
            outage = "" if pods.after(new) else f"{pods.new.name(new)} has no pods"
            after = pods.new.name(new) + (" (no pods)" if outage else "")
        if before != after:
            yield _row(str(binding.ref), f"to the target group {name_in(group)}", before, after, outage)
