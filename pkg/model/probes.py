"""A finite set of requests that tells two stacks apart.

If two stacks answer a request differently, then on its port either they admit different sources, or it meets one rule
in the first and another in the second. So it is enough to try each source range, and each pair of rules that can share
a request. For a pair we take the least special such requests: a wildcard stands for a word that no rule names, so an
earlier rule takes the request only if it takes all of that kind. Of a regular expression, one match is tried.
"""

import bisect
import dataclasses
import ipaddress
import itertools
from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import urlencode

from msgspec.structs import replace

from pkg.model.evaluation import Request, meets
from pkg.model.overlap import OverlapIndex
from pkg.model.regexes import sample_of
from pkg.model.routing import HEADER, HOST, METHOD, PATH, QUERY, SOURCE_IP, Condition, Rule
from pkg.model.stack import Listener, Permission
from pkg.model.traffic import DEFAULT_PORTS, Answer, TrafficModel

ANY_WORD = "zq7"  # stands for any text
_ANY_HOST = f"{ANY_WORD}.example"
_OUTSIDERS = ("0.0.0.0/0", "::/0")
_SCHEMES = {
    "HTTP": ("http",),
    "HTTPS": ("https",),
    "UDP": ("udp",),
    "QUIC": ("udp",),
    "TCP_UDP": ("tcp", "udp"),
    "TCP_QUIC": ("tcp", "udp"),
}
_EVERY_REQUEST = Rule((), ())


def distinguishing_requests(first: TrafficModel, second: TrafficModel) -> list[Request]:
    requests: dict[Request, None] = {}
    for port in sorted(first.listeners.keys() | second.listeners.keys()):
        listeners = [model.listeners[port] for model in (first, second) if port in model.listeners]
        sources = _sources(listeners, [*(first.permissions or ()), *(second.permissions or ())], port)
        schemes = {scheme for listener in listeners for scheme in _SCHEMES.get(listener.protocol, ("tcp",))}
        for scheme in sorted(schemes):
            base = Request(_ANY_HOST, f"/{ANY_WORD}", method=_unnamed_method(listeners), scheme=scheme, port=port)
            admission = {
                source: tuple(model.admits(dataclasses.replace(base, source=source)) for model in (first, second))
                for source in sources
            }
            for conditions in _shared_conditions(listeners[0], listeners[-1]):
                requests |= dict.fromkeys(_meeting(conditions, base, admission))
    return list(requests)


def requests_meeting(rule: Rule, model: TrafficModel, port: int) -> Iterator[Request]:
    """Yields requests that meet the rule: one kind for each rule of the model's listener that may share any."""
    listener = model.listeners[port]
    scheme = _SCHEMES.get(listener.protocol, ("tcp",))[0]
    base = Request(_ANY_HOST, f"/{ANY_WORD}", method=_unnamed_method([listener]), scheme=scheme, port=port)
    sources = dict.fromkeys(_sources([listener, replace(listener, rules=(rule,))], (), port))
    for other in (*model.rules_on(listener).overlapping(rule), _EVERY_REQUEST):
        yield from _meeting(tuple(dict.fromkeys((*rule.conditions, *other.conditions))), base, sources)


def differences(first: TrafficModel, second: TrafficModel) -> Iterator[tuple[Request, Answer, Answer]]:
    """Each of those requests that is answered differently, with both answers."""
    for request in distinguishing_requests(first, second):
        before, after = first.answer(request), second.answer(request)
        if before != after:
            yield request, before, after


def as_pattern(text: str) -> str:
    """Prepares a probe's text for a user: the made-up word that stands for any text is shown as `*`."""
    return text.replace(_ANY_HOST, "*").replace(ANY_WORD, "*")


def describe_request(request: Request) -> str:
    port = "" if DEFAULT_PORTS.get(request.scheme) == request.port else f":{request.port}"
    text = f"{request.scheme}://{request.host}{port}"
    if request.scheme in DEFAULT_PORTS:
        method = "" if request.method in ("GET", ANY_WORD.upper()) else f"{request.method} "
        query = f"?{request.query}" if request.query else ""
        text = method + text + request.path + query
        text += "".join(f" with {name}: {value}" for name, value in request.headers)
    if request.source not in (None, "0.0.0.0", "::"):
        text += f" from {request.source}"
    return as_pattern(text)


def _shared_conditions(first: Listener, second: Listener) -> Iterator[tuple[Condition, ...]]:
    index = OverlapIndex((rule, rule) for rule in (*second.all_rules, _EVERY_REQUEST))
    for rule in (*first.all_rules, _EVERY_REQUEST):
        for other in index.overlapping(rule):
            yield tuple(dict.fromkeys((*rule.conditions, *other.conditions)))


def _meeting(conditions: Sequence[Condition], base: Request, admission: Mapping[str, object]) -> Iterator[Request]:
    def of(field: str) -> list[Condition]:
        return [condition for condition in conditions if condition.field == field]

    # Sources that the security groups treat alike need one request between them, unless a rule tells them apart.
    sources = {
        (source if of(SOURCE_IP) else treatment): source
        for source, treatment in reversed(list(admission.items()))
        if all(meets(dataclasses.replace(base, source=source), condition) for condition in of(SOURCE_IP))
    }
    headers = [[(c.header_name, text) for text in _texts([c], "")] for c in of(HEADER)]
    queries = [[urlencode({_filled(p.key or "*"): _filled(p.value)}) for p in c.pairs] for c in of(QUERY)]
    for host, path, method, header_lines, parameters, source in itertools.product(
        _texts(of(HOST), base.host),
        _texts(of(PATH), base.path),
        _texts(of(METHOD), base.method),
        itertools.product(*headers),
        itertools.product(*queries),
        sources.values(),
    ):
        request = Request(host, path, "&".join(parameters), method, header_lines, source, base.scheme, base.port)
        if path.startswith("/") and all(meets(request, condition) for condition in conditions):
            yield request


def _texts(conditions: Sequence[Condition], unconstrained: str) -> list[str]:
    """Candidates for a text that meets all the conditions. The caller drops those that do not."""
    if not conditions:
        return [unconstrained]
    patterns = ["/*" if conditions[0].field == PATH else "*"]
    for condition in conditions:
        if condition.values:
            values = [value.lower() for value in condition.values] if condition.field == HOST else condition.values
            patterns = [merged for pattern in patterns for value in values for merged in _merged(pattern, value)]
    samples = [sample_of(regex) for condition in conditions for regex in condition.regex_values]
    samples += [pattern.replace("*", sample) for pattern in patterns for sample in samples]
    samples += [f"/{sample}" for sample in samples if conditions[0].field == PATH]
    return list(dict.fromkeys([*map(_filled, patterns), *samples]))


def _merged(pattern: str, other: str) -> list[str]:
    """Patterns for what both match: with the longer start, both middles, and the longer end."""
    if "*" not in pattern or "*" not in other:
        return [pattern, other]
    first, second = pattern.split("*"), other.split("*")
    start, end = max(first[0], second[0], key=len), max(first[-1], second[-1], key=len)
    return ["*".join([start, *first[1:-1], *second[1:-1], end])]


def _filled(pattern: str) -> str:
    return pattern.replace("*", ANY_WORD).replace("?", ANY_WORD[-1])


def _unnamed_method(listeners: Sequence[Listener]) -> str:
    conditions = (rule.condition(METHOD) for listener in listeners for rule in listener.all_rules)
    named = {value for condition in conditions if condition for value in condition.values}
    return "GET" if "GET" not in named else ANY_WORD.upper()


def _sources(listeners: Sequence[Listener], permissions: Sequence[Permission], port: int) -> list[str]:
    """For each range an address that is in no narrower one, and each prefix list. The widest come first."""
    named = {rule.source for rule in permissions if rule.protocol == "-1" or rule.from_port <= port <= rule.to_port}
    for rule in (rule for listener in listeners for rule in listener.all_rules if not rule.is_warm_up):
        if condition := rule.condition(SOURCE_IP):
            named.update(condition.values)
    cidrs = {source for source in named if "/" in source}
    networks = {ipaddress.ip_network(cidr, strict=False) for cidr in (*cidrs, *_OUTSIDERS)}
    spans = sorted((network.version, int(network[0]), int(network[-1])) for network in networks)
    addresses = []
    for network in sorted(networks, key=lambda network: (network.version, network.prefixlen, int(network[0]))):
        own = (network.version, int(network[0]), int(network[-1]))
        free = own[1]
        for span in spans[bisect.bisect_left(spans, own[:2]) :]:
            if span[0] != network.version or span[1] > free:
                break
            if span != own and span[2] <= own[2]:
                free = max(free, span[2] + 1)
        if free <= own[2]:
            addresses.append(str(network[free - own[1]]))
    return [*addresses, *sorted(named - cidrs)]
