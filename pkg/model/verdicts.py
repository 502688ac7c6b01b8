"""Whether a changed answer is an outage, or exposes a backend. Each function gives the reason, or "" if it is not."""

from pkg.model.routing import Action
from pkg.model.traffic import MOST_REDIRECTS, Answer

_DENIALS = 401, 403


def working_share(answer: Answer) -> float:
    """Of such requests, the share that reaches pods, or that the load balancer itself answers well."""
    last = answer.last
    if last.backends:
        return round(sum(backend.share for backend in last.backends if backend.healthy), 9)
    loops = len(answer.hops) > MOST_REDIRECTS
    return float(last.status is not None and last.status < 400 and not loops)


def backends_of(answer: Answer) -> set[str]:
    return {backend.group for backend in answer.last.backends}


def is_denied(answer: Answer) -> bool:
    return answer.last.status in _DENIALS


def demands_sign_in(action: Action | None) -> bool:
    """Whether an action that comes before a backend's turns away a request with no session or token."""
    return action is not None and getattr(action, "on_unauthenticated_request", "") != "allow"


def outage(before: Answer, after: Answer) -> str:
    old, new = before.last, after.last
    if not working_share(before):
        return ""
    if working_share(after) < working_share(before):
        return _why_unserved(after)
    if demands_sign_in(new.sign_in) and not demands_sign_in(old.sign_in):
        return "it has to sign in now"
    if new.needs_client_certificate and not old.needs_client_certificate:
        return "it needs a client certificate now"
    return ""


def _why_unserved(answer: Answer) -> str:
    last = answer.last
    if last.backends:
        return f"{' and '.join(backend.group for backend in last.backends if not backend.healthy)} has no pods"
    if last.refused:
        return "its connection is refused"
    if last.location:
        return "its redirects never end"
    if last.rule is None:
        return "no rule takes it"
    return f"its rule answers {last.status} {last.body}".rstrip()


def exposure(before: Answer, after: Answer, *, client_certificates: bool = True) -> str:
    old, new = before.last, after.last
    if not new.backends:
        return ""
    # A default action that denies guards no particular path, so a new rule ahead of it is only a new path.
    if is_denied(before) and (old.rule or not new.rule):
        return f"it was refused with {old.status}"
    if not old.backends:
        return ""
    if demands_sign_in(old.sign_in) and not demands_sign_in(new.sign_in):
        return "it had to sign in"
    if client_certificates and old.needs_client_certificate and not new.needs_client_certificate:
        return "it needed a client certificate"
    return "it needed TLS" if old.encrypted and not new.encrypted else ""
