"""Conditions that keep a backend for some requests: a header, a query parameter or a method.

An origin that only its CDN may reach asks for a secret header, and a read-only API asks for GET. To ask for other
values is routing. To stop asking lets everybody in.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any

from pkg.model.evaluation import Request, meets
from pkg.model.probes import ANY_WORD
from pkg.model.routing import HEADER, HOST, METHOD, PATH, QUERY, SOURCE_IP, Rule

_LACKING = {QUERY: {"query": ""}, METHOD: {"method": ANY_WORD.upper()}, SOURCE_IP: {"source": "0.0.0.0"}}


def dropped_demand(old: Rule, new: Rule | None) -> str:
    """Names something that the old rule asks of a request and the new one does not. None is the default action."""
    kept = set(_demands(new)) if new else set()
    return next((demand for demand in _demands(old) if demand not in kept), "")


def _demands(rule: Rule) -> Iterator[str]:
    for condition in rule.conditions:
        if condition.field == METHOD:
            yield "a certain method"
        elif condition.field == HEADER:
            name = condition.header_name.lower()
            yield f"the header {name}"
            if not meets(Request("", headers=((name, ANY_WORD),)), condition):
                yield f"a certain value of the header {name}"
        elif condition.field == QUERY:
            yield "a query"
            if not any(pair.value == "*" for pair in condition.pairs):
                yield "a certain value in its query"


def near_misses(rule: Rule, request: Request) -> Iterator[Request]:
    """Returns a request that meets the rule without each thing that the rule asks for, and without them all."""
    lacks: list[dict[str, Any]] = []
    for condition in rule.conditions:
        if condition.field == HEADER:
            others = (line for line in request.headers if line[0].lower() != condition.header_name.lower())
            lacks.append({"headers": tuple(others)})
        elif condition.field in _LACKING:
            lacks.append(_LACKING[condition.field])
    if len(lacks) > 1:
        lacks.append({field: value for lack in lacks for field, value in lack.items()} | {"headers": ()})
    return (dataclasses.replace(request, **lack) for lack in lacks)


def is_for_url_of(rule: Rule, request: Request) -> bool:
    """Returns whether the request has the rule's host and path, whatever else the rule asks for."""
    return all(meets(request, condition) for condition in rule.conditions if condition.field in (HOST, PATH))
