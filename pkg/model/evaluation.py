"""What an ALB does with a request, worked out from its rules."""

import dataclasses
import re
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import parse_qsl

from pkg.model.network import is_address, within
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
    source: str | None = None  # an address, or a prefix list that has it; without it, no source-ip condition is met
    scheme: str = "http"  # or https, tcp, udp
    port: int = 80


def _glob(pattern: str, text: str, any_case: bool) -> bool:
    return wildcard_match(pattern.lower(), text.lower()) if any_case else wildcard_match(pattern, text)


def meets(request: Request, condition: Condition) -> bool:
    field = condition.field
    if field == SOURCE_IP:
        return request.source is not None and is_address(request.source) and within(request.source, condition.values)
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


def first_match(rules: Iterable[Rule], request: Request) -> Rule | None:
    """Returns the first rule that the request meets, or None for the default action."""
    return next((rule for rule in rules if all(meets(request, condition) for condition in rule.conditions)), None)


def rewritten(request: Request, rule: Rule | None) -> Request:
    host, target = request.host, request.path + (f"?{request.query}" if request.query else "")
    for transform in rule.transforms if rule else ():
        for rewrite in transform.rewrites:
            text = target if transform.type == "url-rewrite" else host
            if match := search(rewrite.regex, text):
                text = text[: match.start()] + _filled(rewrite.replace, match) + text[match.end() :]
            host, target = (host, text) if transform.type == "url-rewrite" else (text, target)
    path, _, query = target.partition("?")
    return dataclasses.replace(request, host=host, path=path, query=query)


def location(redirect: Redirect, request: Request, listener: Listener) -> str:
    parts = {
        "protocol": listener.protocol,
        "host": request.host,
        "port": str(listener.port),
        "path": request.path[1:],
        "query": request.query,
    }
    protocol, host, port, path, query = (
        re.sub(r"#\{(\w+)\}", lambda match: parts.get(match[1], match[0]), getattr(redirect, name)) for name in parts
    )
    usual = {"http": "80", "https": "443"}.get(protocol.lower())
    return f"{protocol.lower()}://{host}{'' if port == usual else f':{port}'}{path}{'?' if query else ''}{query}"


def _filled(template: str, match: re.Match[str]) -> str:
    groups = [match[0], *match.groups("")]
    return re.sub(r"\$(\d)", lambda number: "".join(groups[int(number[1]) : int(number[1]) + 1]), template)
