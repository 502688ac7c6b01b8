"""How the values of flags are written. The syntax is that of Go programs, so upstream's arguments work unchanged."""

import csv
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pkg.annotations import syntax
from pkg.k8s.names import is_dns_label, is_dns_subdomain
from pkg.model.regexes import compile_regex
from pkg.model.settings import FEATURE_GATES

Rates = dict[str, list[tuple[str, float, int]]]  # service -> (pattern of operations, calls a second, burst)


@dataclass(frozen=True)
class Syntax:
    name: str
    parse: Callable[[str], Any]  # raises ValueError with what it expects
    merge: Callable[[Any, Any], Any] = lambda earlier, later: later  # for a flag that is repeated


def _as_annotation(shared: syntax.Syntax[Any]) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            return shared.parse(text)
        except ValueError:
            raise ValueError(f"expected {shared.accepts.replace('`', '')}") from None

    return parse


_boolean, _duration = _as_annotation(syntax.BOOLEAN), _as_annotation(syntax.DURATION)


def _count(text: str) -> int:
    if not re.fullmatch(r"\+?[0-9]{1,18}", text):
        raise ValueError("expected a whole number, 0 or more")
    return int(text)


def _port(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text) or int(text) > 65535:
        raise ValueError("expected a port from 0 to 65535")
    return int(text)


def _number(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise ValueError("expected a number, 0 or more")
    return number


def _items(text: str) -> tuple[str, ...]:
    try:
        return tuple(next(csv.reader([text], strict=True)))
    except csv.Error:
        raise ValueError("expected items separated by commas, with quotes closed") from None


def _pairs(text: str) -> dict[str, str]:
    # A single pair is not read as CSV, so its value may hold commas.
    items = (text.strip('"'),) if text.count("=") == 1 else _items(text)
    if not all("=" in pair for pair in items):
        raise ValueError("expected key=value,key=value")
    return {key: value for key, _, value in (pair.partition("=") for pair in items)}


def _feature_gates(text: str) -> dict[str, bool]:
    switches = {}
    for pair in filter(None, text.split(",")):
        name, _, value = (part.strip() for part in pair.partition("="))
        if name not in FEATURE_GATES:
            import difflib

            raise ValueError(
                f"{name} is no feature gate; the nearest is {difflib.get_close_matches(name, FEATURE_GATES, 1, 0)[0]}"
            )
        switches[name] = _boolean(value)
    return switches


def _rates(text: str) -> Rates:
    rates: Rates = {}
    for entry in text.split(","):
        match = re.fullmatch(r"([^:=]+):([^:=]*)=([^:=]+):([^:=]+)", entry)
        if not match:
            raise ValueError("expected service:operations=rate:burst")
        service = match[1]
        operations = match[2]
        rate = _number(match[3])
        burst = _count(match[4])
        if compile_regex(operations) is None:
            raise ValueError(f"{operations} is no regular expression of RE2's syntax")
        if not rate or not burst:
            raise ValueError("expected a rate and a burst above 0")
        rates.setdefault(service, []).append((operations, rate, burst))
    return rates


def _address(text: str) -> tuple[str, int] | None:
    if text in ("0", ""):
        return None
    host, colon, port = text.rpartition(":")
    if not colon:
        raise ValueError("expected host:port, :port, or 0 for none")
    return host.strip("[]"), _port(port)


def _name(is_valid: Callable[[str], bool]) -> Callable[[str], str]:
    """Returns a parser of Kubernetes names. They become part of a URL, so no other text may pass."""

    def parse(text: str) -> str:
        if text and not is_valid(text):
            raise ValueError("expected a name of lower-case letters, digits and hyphens")
        return text

    return parse


def one_of(*choices: str) -> Syntax:
    def parse(text: str) -> str:
        if text not in choices:
            raise ValueError(f"expected {' or '.join(choices)}")
        return text

    return Syntax("|".join(choices), parse)


def matching(name: str, pattern: str) -> Syntax:
    """Returns the syntax of a text that matches the pattern, or is empty."""

    def parse(text: str) -> str:
        if text and not re.fullmatch(pattern, text):
            raise ValueError(f"expected the form {name}")
        return text

    return Syntax(name, parse)


TEXT = Syntax("text", str)
NAMESPACE = Syntax("namespace", _name(is_dns_label))
NAME = Syntax("name", _name(is_dns_subdomain))
BOOLEAN = Syntax("boolean", _boolean)
COUNT = Syntax("count", _count)
PORT = Syntax("port", _port)
NUMBER = Syntax("number", _number)
DURATION = Syntax("duration", _duration)
ADDRESS = Syntax("address", _address)
LIST = Syntax("list", _items, tuple.__add__)
PAIRS = Syntax("pairs", _pairs, dict.__or__)
FEATURE_GATE_PAIRS = Syntax("gates", _feature_gates, dict.__or__)
RATES = Syntax("rates", _rates, dict.__or__)
