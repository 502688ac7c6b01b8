"""How a sandbox's load balancer answers a request, by the sandbox's rules and none of the controller's code."""

import dataclasses

from pkg.sandbox.answering import Incoming, admits, matching_rule
from pkg.sandbox.services.elbv2.targets import is_reached, receiving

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
    return all(has_working_target(account, account.target_groups[arn], request) for arn in _weighted(action))


def _action(account, balancer, request):
    listener = balancer and balancer.listeners.get(request.port)
    if not listener or not admits(account, listener, request.source):
        return None
    incoming = Incoming(request.method, request.host, request.path, request.query, request.headers, request.source)
    return matching_rule(listener, incoming).actions[-1]


def _weighted(action):
    groups = action["ForwardConfig"]["TargetGroups"]
    return {group["TargetGroupArn"]: group["Weight"] for group in groups if group["Weight"]}


def _resource_id(account, arn):
    return next(value for key, value in account.tags.of(arn).items() if key.endswith("/resource"))


def has_working_target(account, group, request):
    return any(
        target[0] not in account.knobs.failing_targets and is_reached(account, group, target, request.source)
        for target in receiving(account, group)
    )
