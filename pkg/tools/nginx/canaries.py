"""Which requests a canary Ingress takes from the backend that it stands beside."""

import re
from dataclasses import dataclass

from pkg.model.routing import HEADER, Condition
from pkg.tools.nginx.conditions import is_buildable
from pkg.tools.nginx.notes import Effect
from pkg.tools.nginx.values import Values


@dataclass(frozen=True)
class Canary:
    choices: tuple[tuple[Condition, bool], ...]  # the first that a request meets says whether it goes to the canary
    weight: int  # for all the others
    total: int


def read_canary(values: Values) -> Canary:
    weight, total = values.number("canary-weight"), max(values.number("canary-weight-total"), 100)
    choices = []
    for name, its_choices in ("canary-by-header", _by_header(values)), ("canary-by-cookie", _by_cookie(values)):
        if all(is_buildable(condition) for condition, _ in its_choices):
            choices += its_choices
        else:
            values.note(Effect.DIFFERS, name, "an ALB cannot test that, so it decides nothing", "Simplify it")
    while choices and not weight and not choices[-1][1]:
        choices.pop()  # those requests stay with the main backend in any case
    return Canary(tuple(choices), min(weight, total), total)


def _by_header(values: Values) -> list[tuple[Condition, bool]]:
    header = values.text("canary-by-header").replace("_", "-")
    if not header:
        return []
    if value := values.text("canary-by-header-value"):
        return [(Condition(HEADER, (value,), header_name=header), True)]
    if pattern := values.text("canary-by-header-pattern"):
        return [(Condition(HEADER, regex_values=(pattern,), header_name=header), True)]
    return [(Condition(HEADER, (word,), header_name=header), word == "always") for word in ("always", "never")]


def _by_cookie(values: Values) -> list[tuple[Condition, bool]]:
    cookie = re.escape(values.text("canary-by-cookie"))
    return [
        (Condition(HEADER, regex_values=(f"(^|; *){cookie}={word}(;|$)",), header_name="Cookie"), word == "always")
        for word in ("always", "never")
        if cookie
    ]
