"""A request that a healthy target serves, and that a manifest still names, is not sent to a backend that is missing.

This is for a backend that is not there at all, such as a misspelt Service. One that exists and has no target yet is
waited for by the planner. To remove the path, or the Service that serves it, is the way out of either.
"""

from collections.abc import Iterator
from fractions import Fraction

from pkg.model.intent import DeadEnd, Intent
from pkg.model.judge.case import Breach, Case, Route, Standing
from pkg.model.probes import describe_request, requests_meeting
from pkg.model.problems import Guarantee
from pkg.model.routing import Actions, receiving_groups, targets_of


def breaches(case: Case) -> Iterator[Breach]:
    for intent in case.intents.values():
        for dead_end in intent.dead_ends if intent.is_working else ():
            routes = [route for route in case.new_routes.get(intent.owner, ()) if route.rule.identity in dead_end.rules]
            lost = (request for route in routes if (request := _lost_request(case, route)))
            if request := next(lost, None):
                yield _breach(intent, dead_end, request)


def _lost_request(case: Case, route: Route) -> str | None:
    """Returns, in words, a request that comes to the route and that loses a backend which serves it today."""
    old_listener, rule = case.old.listeners.get(route.listener.port), route.rule
    if old_listener is None:
        return None
    kept = set(map(case.new.name_of, receiving_groups(rule.actions)))
    lost_share = _share(rule.actions, case.empty_groups)
    for old in case.old_routes.get(route.key, ())[:1]:
        keeps_backends = set(map(case.old.name_of, receiving_groups(old.rule.actions))) <= kept
        if keeps_backends and lost_share <= _share(old.rule.actions, case.empty_groups):
            return None  # it leads nowhere already
    for request in requests_meeting(rule, case.old, route.listener.port):
        winner = case.new.routed(route.listener, request).rule or route.listener.default_rule
        if (winner.owner, winner.identity) != (rule.owner, rule.identity):
            continue
        donor = case.old.routed(old_listener, request).rule
        if donor and not rule.conditions:
            continue  # its path has been removed, which is the way out
        old_actions = (donor or old_listener.default_rule).actions
        groups = sorted(receiving_groups(old_actions) - case.empty_groups)
        if lost_share:
            is_lost = _share(old_actions, set(filter(case.is_serving, groups))) > 1 - lost_share
        else:
            is_lost = any(case.is_serving(group) for group in groups if case.old.name_of(group) not in kept)
        if is_lost:
            return describe_request(request)
    return None


def _share(actions: Actions, groups: set[str]) -> Fraction:
    """Returns the part of the requests that goes to these target groups."""
    targets = targets_of(actions)
    total = sum(target.weight for target in targets)
    return Fraction(sum(target.weight for target in targets if target.group in groups), total or 1)


def _breach(intent: Intent, dead_end: DeadEnd, request: str) -> Breach:
    problem = dead_end.problem
    wrong = f"{problem.wrong}, and {request} is served today"
    remedy = f"{problem.remedy}. To stop serving it, remove the path or the Service that serves it"
    return Breach(Guarantee.TRAFFIC, Standing.NEW, intent.owner, problem.field, wrong, remedy)
