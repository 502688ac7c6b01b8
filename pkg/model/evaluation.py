"""What an ALB does with a request, worked out from its rules."""

import ipaddress
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import parse_qsl

from pkg.model.regexes import search, wildcard_match
from pkg.model.routing import HEADER, HOST, METHOD, PATH, QUERY, SOURCE_IP, Condition, Redirect, Rule
from pkg.model.stack import Listener


@dataclass(frozen=True)
class Request:
    host: str
    path: str = "/"
    query: str = ""
    method: str = "GET"
    headers: tuple[tuple[str, str], ...] = ()
    source: str | None = None  # without it, no source-ip condition is met


def _glob(pattern: str, text: str, any_case: bool) -> bool:
    return wildcard_match(pattern.lower(), text.lower()) if any_case else wildcard_match(pattern, text)


def meets(request: Request, condition: Condition) -> bool:
    field = condition.field
    if field == SOURCE_IP:
        address = ipaddress.ip_address(request.source) if request.source else None
        return address is not None and any(
            address in ipaddress.ip_network(cidr, strict=False) for cidr in condition.values
        )
    if field == METHOD:
        return request.method in condition.values
    if field == QUERY:
        given = parse_qsl(request.query, keep_blank_values=True)
        return any(
            _glob(pair.key or "*", key, True) and _glob(pair.value, value, True)
            for pair in condition.pairs
            for key, value in given
        )
    texts = [request.host if field == HOST else request.path]
    if field == HEADER:
        texts = [value for name, value in request.headers if name.lower() == condition.header_name.lower()]
    return any(_glob(value, text, field != PATH) for value in condition.values for text in texts) or any(
        search(regex, text, field != PATH) for regex in condition.regex_values for text in texts
    )


def first_match(listener: Listener, request: Request) -> Rule | None:
    """None is the default action."""
    return next((rule for rule in listener.rules if all(meets(request, found) for found in rule.conditions)), None)


def rewritten(request: Request, rule: Rule | None) -> Request:
    host, target = request.host, request.path + (f"?{request.query}" if request.query else "")
    for transform in rule.transforms if rule else ():
        for rewrite in transform.rewrites:
            text = target if transform.type == "url-rewrite" else host
            if found := search(rewrite.regex, text):
                text = text[: found.start()] + _filled(rewrite.replace, found) + text[found.end() :]
            host, target = (host, text) if transform.type == "url-rewrite" else (text, target)
    path, _, query = target.partition("?")
    return Request(host, path, query, request.method, request.headers, request.source)


def location(redirect: Redirect, request: Request, listener: Listener) -> str:
    parts = {
        "protocol": listener.protocol,
        "host": request.host,
        "port": str(listener.port),
        "path": request.path[1:],
        "query": request.query,
    }
    protocol, host, port, path, query = (
        re.sub(r"#\{(\w+)\}", lambda found: parts.get(found[1], found[0]), getattr(redirect, name)) for name in parts
    )
    usual = {"http": "80", "https": "443"}.get(protocol.lower())
    return f"{protocol.lower()}://{host}{'' if port == usual else f':{port}'}{path}{'?' * bool(query)}{query}"


def _implies(narrow: Rule, wide: Condition) -> bool:
    """Whether every request that meets the rule meets the condition."""
    if wide.field == PATH and {"/*", "*"} & set(wide.values):
        return True
    for found in (found for found in narrow.conditions if found.field == wide.field):
        if found.canonical() == wide.canonical():
            return True
        globs = [value for value in wide.values if "?" not in value]
        if (
            wide.field in (HOST, PATH, METHOD)
            and found.values
            and all(any(_glob(g, v, wide.field == HOST) for g in globs) for v in found.values)
        ):
            return True
    return False


def shadowed(rules: Sequence[Rule]) -> Iterator[tuple[Rule, Rule]]:
    """Each rule that no request can reach, with the earlier one that takes them all."""
    by_host: dict[str, list[Rule]] = {}  # under "", those that may match several hosts
    for rule in rules:
        condition = rule.condition(HOST)
        hosts = [value.lower() for value in condition.values] if condition else []
        rivals = (*by_host.get(hosts[0] if hosts else "*", ()), *by_host.get("", ()))
        if winner := next(
            (other for other in rivals if all(_implies(rule, found) for found in other.conditions)), None
        ):
            yield rule, winner
        for host in hosts if hosts and not re.search(r"[*?]", "".join(hosts)) else [""]:
            by_host.setdefault(host, []).append(rule)


def _filled(template: str, found: re.Match[str]) -> str:
    groups = [found[0], *found.groups("")]
    return re.sub(r"\$(\d)", lambda number: "".join(groups[int(number[1]) : int(number[1]) + 1]), template)
