"""A route's matches as conditions, and the order in which the Gateway API tries them."""

import re
from typing import NamedTuple

from pkg.k8s.gateway import GrpcMethod, Match, TextMatch
from pkg.model.problems import ConfigError
from pkg.model.routing import HEADER, HOST, METHOD, PATH, QUERY, Condition, QueryPair, Rule

_EXACT, _PREFIX, _REGEX, _ANY = range(4)
_REGEX_TYPE = "RegularExpression"


class Rank(NamedTuple):
    """A rule's place among a listener's rules. Lower comes first. Ties go to the older route."""

    host: tuple[bool, bool, int, int]
    path: tuple[int, int, int]
    others: tuple[bool, int, int]


def _host_rank(hostname: str) -> tuple[bool, bool, int, int]:
    return not hostname, hostname.startswith("*"), -hostname.count("."), -len(hostname)


def conditions_for(match: Match, hostname: str, grpc: bool) -> tuple[tuple[Condition, ...], Rank]:
    path, path_rank = _grpc_path(match.method) if grpc else _http_path(match)
    conditions = [Condition(HOST, (hostname,))] if hostname else []
    conditions += [path, *map(_header, match.headers), *map(_query, match.query_params)]
    method = match.method if isinstance(match.method, str) else None
    conditions += [Condition(METHOD, (method,))] if method else []
    return tuple(conditions), Rank(
        _host_rank(hostname), path_rank, (not method, -len(match.headers), -len(match.query_params))
    )


def last_rank_for(hostname: str) -> Rank:
    """Returns the rank behind every route for the hostname, and ahead of those for wider ones."""
    return Rank(_host_rank(hostname), (_ANY + 1, 0, 0), (True, 0, 0))


def hostname_of(rule: Rule) -> str:
    host = rule.condition(HOST)
    return host.values[0] if host and host.values else ""


def rank_of(rule: Rule) -> Rank:
    """Works out the rank of a live rule from its conditions, for a route that is frozen."""
    path = rule.condition(PATH) or Condition(PATH, ("/*",))
    if path.regex_values:
        path_rank = _REGEX, -len(path.regex_values[0]), 0
    else:
        longest = max(path.values, key=len)
        path_rank = (_PREFIX, -max(1, len(longest) - 2), 0) if longest.endswith("/*") else (_EXACT, -len(longest), 0)
    fields = [condition.field for condition in rule.conditions]
    others = METHOD not in fields, -fields.count(HEADER), -fields.count(QUERY)
    return Rank(_host_rank(hostname_of(rule)), path_rank, others)


def _http_path(match: Match) -> tuple[Condition, tuple[int, int, int]]:
    kind, value = match.path.type, match.path.value
    if kind == _REGEX_TYPE:
        return Condition(PATH, regex_values=(value,)), (_REGEX, -len(value), 0)
    if kind == "Exact":
        return Condition(PATH, (value,)), (_EXACT, -len(value), 0)
    if "*" in value or "?" in value:
        raise ConfigError(
            f"the prefix {value} has a character that an ALB reads as a wildcard", "Use a RegularExpression"
        )
    stem = value.removesuffix("/")
    return Condition(PATH, (stem, f"{stem}/*") if stem else ("/*",)), (_PREFIX, -len(value), 0)


def _grpc_path(method: str | GrpcMethod | None) -> tuple[Condition, tuple[int, int, int]]:
    if not isinstance(method, GrpcMethod):
        return Condition(PATH, ("/*",)), (_ANY, 0, 0)
    lengths = -len(method.service), -len(method.method)
    if method.type == _REGEX_TYPE:
        pattern = f"^/({method.service or '[^/]+'})/({method.method or '[^/]+'})$"
        return Condition(PATH, regex_values=(pattern,)), (_REGEX, *lengths)
    return Condition(PATH, (f"/{method.service or '*'}/{method.method or '*'}",)), (_EXACT, *lengths)


def _header(header: TextMatch) -> Condition:
    if header.type == _REGEX_TYPE:
        return Condition(HEADER, regex_values=(header.value,), header_name=header.name)
    alternatives = re.findall(r"(?:\\.|[^,])+", header.value)
    return Condition(HEADER, tuple(re.sub(r"\\(.)", r"\1", value) for value in alternatives), header_name=header.name)


def _query(parameter: TextMatch) -> Condition:
    if parameter.type == _REGEX_TYPE and not re.fullmatch(r"[\w-]+", parameter.value):  # else it matches only itself
        raise ConfigError(
            f"an ALB cannot match the query parameter {parameter.name} by a regular expression", "Use Exact"
        )
    return Condition(QUERY, pairs=(QueryPair(parameter.value, parameter.name),))
