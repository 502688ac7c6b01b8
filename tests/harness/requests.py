"""How a sandbox's load balancer answers a request, worked out from what is stored and with none of our own code."""

import dataclasses
from fnmatch import fnmatchcase
from functools import cache
from ipaddress import ip_address, ip_network

from pkg.sandbox.services.elbv2.targets import receiving

REFUSED = ("refused",)


def answer(account, balancer, request):
    """As `(kind, detail)`. With a forward come the ids of its target groups and their shares."""
    action = _action(account, balancer, request)
    if action is None:
        return REFUSED
    if action["Type"] == "fixed-response":
        return "status", int(action["FixedResponseConfig"]["StatusCode"])
    if action["Type"] == "redirect":
        return "redirect", int(action["RedirectConfig"]["Port"])
    groups = _weighted(action)
    total = sum(groups.values())
    return "forward", tuple(sorted((_resource_id(account, arn), weight / total) for arn, weight in groups.items()))


def is_served(account, balancer, request, redirects=3):
    """Whether every share of such requests reaches a healthy target through an open node rule."""
    action = _action(account, balancer, request)
    if action and action["Type"] == "redirect" and redirects:
        onward = dataclasses.replace(request, scheme="https", port=int(action["RedirectConfig"]["Port"]))
        return is_served(account, balancer, onward, redirects - 1)
    if action is None or action["Type"] != "forward":
        return False
    return all(_has_working_target(account, balancer, account.target_groups[arn]) for arn in _weighted(action))


def _action(account, balancer, request):
    listener = balancer and balancer.listeners.get(request.port)
    if not listener or not _admits(account, balancer, request):
        return None
    rules = sorted(listener.rules.values(), key=lambda rule: rule.priority or 10**6)
    return next(rule for rule in rules if all(_meets(request, one) for one in rule.conditions)).actions[-1]


def _admits(account, balancer, request):
    return any(
        rule.kind == "IpRanges" and rule.ports == (request.port, request.port) and _within(request.source, rule.source)
        for group in balancer.description["SecurityGroups"]
        for rule in account.security_groups[group].rules
    )


@cache
def _within(address, cidr):
    return ip_address(address) in ip_network(cidr)


def _meets(request, condition):
    text = {"host-header": request.host, "path-pattern": request.path}.get(condition["Field"])
    return text is not None and any(fnmatchcase(text, value) for value in condition["Values"])


def _weighted(action):
    return {one["TargetGroupArn"]: one["Weight"] for one in action["ForwardConfig"]["TargetGroups"] if one["Weight"]}


def _resource_id(account, arn):
    return next(value for key, value in account.tags.of(arn).items() if key.endswith("/resource"))


def _has_working_target(account, balancer, group):
    sources = balancer.description["SecurityGroups"]
    ranges = [rule.ports for one in account.security_groups.values() for rule in one.rules if rule.source in sources]
    return any(
        address not in account.knobs.failing_targets and any(low <= port <= high for low, high in ranges)
        for address, port in receiving(account, group)
    )
