"""A listener that redirects everything does not lead a member's requests to a port on which it has no rule.

One member's `ssl-redirect` takes every member's rules off plain HTTP. So the redirect waits until each member that
serves there listens on its port, and while it is in force, no such member can give that port up.
"""

from collections.abc import Iterator

from pkg.model.intent import Intent
from pkg.model.judge.case import Breach, Case, Standing
from pkg.model.probes import describe_request, requests_meeting
from pkg.model.problems import Guarantee
from pkg.model.routing import Redirect, receiving_groups
from pkg.model.stack import Listener


def breaches(case: Case) -> Iterator[Breach]:
    for port, listener in case.new.listeners.items():
        target = _redirected_to(listener)
        if target is None or port not in case.old.listeners:
            continue
        for owner, served_ports in case.served_ports.items():
            member = case.intents[owner]
            ports = member.ports if member.is_working else served_ports
            if port in ports and target not in ports and (request := _served_request(case, member, port)):
                yield from _blame(case, member, port, target, request)


def _redirected_to(listener: Listener) -> int | None:
    """Returns the port to which the listener sends every request, if it does."""
    action = listener.default_actions[-1]
    return int(action.port) if isinstance(action, Redirect) and action.port.isdecimal() and not listener.rules else None


def _served_request(case: Case, member: Intent, port: int) -> str | None:
    """Returns, in words, a request to the port that one of the member's healthy targets answers today."""
    rules = (route.rule for routes in case.old_routes.values() for route in routes if route.rule.owner == member.owner)
    for rule in rules:
        groups = receiving_groups(rule.actions) - case.empty_groups
        names = set(map(case.old.name_of, groups))
        for request in requests_meeting(rule, case.old, port):
            reaches_them = any(backend.group in names for backend in case.old.answer(request).last.backends)
            if reaches_them and any(map(case.is_serving, sorted(groups))):
                return describe_request(request)
    return None


def _blame(case: Case, member: Intent, port: int, target: int, request: str) -> Iterator[Breach]:
    """The authors are those who set the redirect. If that stays as it is, the member has changed its own ports."""
    wrong = f"{request} is served today, but would be redirected, and {member.owner} has no rule on port {target}"
    if _redirected_to(case.old.listeners[port]) == target:
        remedy = f"Keep port {target}, or give up port {port} too"
        yield Breach(Guarantee.TRAFFIC, Standing.NEW, member.owner, member.ports_field, wrong, remedy)
        return
    remedy = f"First add the HTTPS port {target} to that Ingress's listen-ports"
    for author in case.intents.values():
        for use in author.settings if author.is_working else ():
            if use.setting == "redirect" and use.is_named:
                yield Breach(Guarantee.TRAFFIC, Standing.NEW, author.owner, use.field, wrong, remedy)
