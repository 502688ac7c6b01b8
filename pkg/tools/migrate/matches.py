"""A rule's conditions as a route's hostnames and matches. A rule that no route can say at all raises ConfigError."""

import itertools
import re
from collections.abc import Iterator

from pkg.k8s.meta import Json
from pkg.k8s.names import is_dns_subdomain
from pkg.model.problems import ConfigError
from pkg.model.routing import HEADER, HOST, METHOD, PATH, QUERY, Condition, Rule
from pkg.tools.migrate.objects import compact

_METHODS = {"GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"}
_PLAIN_PATH = re.compile(r"(/(?!\.\.?(/|$))[-A-Za-z0-9._~!$&'()+,;=:@]++)*+/?")
_REGEX = "RegularExpression"


def _inexpressible(what: str) -> ConfigError:
    return ConfigError(f"a route cannot match {what}", "Write that rule by hand")


def hostnames_of(rule: Rule) -> tuple[str, ...]:
    """Returns those of the rule's hosts that a route can match, or `("",)` if it matches any."""
    condition = rule.condition(HOST)
    return tuple(value.lower() for value in condition.values if _is_hostname(value)) if condition else ("",)


def _is_hostname(value: str) -> bool:
    return is_dns_subdomain(value.lower().removeprefix("*."))


def left_out(rule: Rule) -> Iterator[ConfigError]:
    """Yields the rule's hosts and methods that no route can match. It goes on serving for the others."""
    host, method = rule.condition(HOST), rule.condition(METHOD)
    if host:
        yield from (_inexpressible(f"the host {value}") for value in host.values if not _is_hostname(value))
        yield from (_inexpressible(f"a host by the regular expression {regex}") for regex in host.regex_values)
    if method:
        yield from (_inexpressible(f"the method {value}") for value in method.values if value not in _METHODS)


def needs_regex(rule: Rule) -> bool:
    return any(path["type"] == _REGEX for path in _paths(rule.condition(PATH), as_regex=False))


def matches_of(rule: Rule, *, as_regex: bool) -> list[Json]:
    """Returns a route's matches for the rule's conditions.

    Prefixes win over regular expressions, so a prefix that must lose to one is written `as_regex`.
    """
    method = rule.condition(METHOD)
    headers = [condition for condition in rule.conditions if condition.field == HEADER]
    if len({condition.header_name.lower() for condition in headers}) < len(headers):
        raise _inexpressible("one header twice")
    queries = [condition for condition in rule.conditions if condition.field == QUERY]
    return [
        compact(path=path, method=verb, headers=list(header_set), queryParams=list(query_set))
        for path, verb, header_set, query_set in itertools.product(
            _paths(rule.condition(PATH), as_regex=as_regex),
            [verb for verb in method.values if verb in _METHODS] if method else [""],
            itertools.product(*map(_header_choices, headers)),
            itertools.product(*map(_query_choices, queries)),
        )
    ]


def _paths(condition: Condition | None, *, as_regex: bool) -> list[Json]:
    values = list(condition.values if condition else ["/*"])
    paths = [{"type": _REGEX, "value": regex} for regex in (condition.regex_values if condition else ())]
    prefixes = {value[:-2] for value in values if value.endswith("/*") and (value[:-2] in values or value == "/*")}
    for value in values:
        if value in prefixes:
            continue
        is_prefix = value.endswith("/*") and value[:-2] in prefixes
        stem = value[:-2] if is_prefix else value
        if (as_regex and is_prefix) or not _PLAIN_PATH.fullmatch(stem):
            paths.append({"type": _REGEX, "value": f"^{_as_regex(stem)}{'(/.*)?' if is_prefix else ''}$"})
        else:
            paths.append({"type": "PathPrefix" if is_prefix else "Exact", "value": stem or "/"})
    return paths


def _as_regex(pattern: str) -> str:
    return re.sub(r"[.$()+^\[\]{}|\\]", r"\\\g<0>", pattern).replace("?", ".").replace("*", ".*")


def _header_choices(condition: Condition) -> list[Json]:
    """Returns the header matches of which any one meets the condition. Both controllers read a comma as "or"."""
    name = condition.header_name
    escaped = [re.sub(r"[,\\]", r"\\\g<0>", value) for value in condition.values]
    plain = [{"name": name, "value": ",".join(escaped)}] if escaped else []
    return plain + [{"name": name, "type": _REGEX, "value": regex} for regex in condition.regex_values]


def _query_choices(condition: Condition) -> list[Json]:
    return [{"name": pair.key or "*", "value": pair.value} for pair in condition.pairs]
