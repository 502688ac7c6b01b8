"""How the text of an annotation is read. A parser raises ValueError, with a detail if it has one to add."""

import ipaddress
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from pkg.model.routing import canonical_cidr

V = TypeVar("V")
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
_DURATION_PART = re.compile(r"([0-9]++\.?+[0-9]*+|\.[0-9]++)(h|ms|m|s|us|µs|ns)")
_LONGEST_DURATION = 2**63 / 1e9  # Go's, about 292 years
MOST_ITEMS = 1000
_SHOWN = 60
_TRUTHS = dict.fromkeys(("1", "t", "T", "true", "TRUE", "True"), True) | dict.fromkeys(
    ("0", "f", "F", "false", "FALSE", "False"), False
)


@dataclass(frozen=True)
class Syntax(Generic[V]):
    accepts: str
    read: Callable[[str, list[str]], V]  # appends the parts of the text that it ignores to the list

    def parse(self, text: str) -> V:
        return self.read(text, [])


def plain(accepts: str, parse: Callable[[str], V]) -> Syntax[V]:
    """A syntax that ignores no part of its text."""
    return Syntax(accepts, lambda text, ignored: parse(text))


def whole_number(text: str) -> int | None:
    """Unlike `int`, it takes ASCII digits only, and cannot fail on thousands of them."""
    return int(text) if len(text) <= 18 and text.isascii() and text.isdecimal() else None


def integer(low: int, high: int) -> Syntax[int]:
    def parse(text: str) -> int:
        if not re.fullmatch(r"[+-]?[0-9]{1,18}", text) or not low <= int(text) <= high:
            raise ValueError
        return int(text)

    return plain(f"a whole number from {low} to {high}", parse)


def one_of(*choices: str, any_case: bool = False) -> Syntax[str]:
    def parse(text: str) -> str:
        choice = text.upper() if any_case else text
        if choice not in choices:
            raise ValueError
        return choice

    return plain(" or ".join(f"`{choice}`" for choice in choices), parse)


def matching(accepts: str, pattern: str) -> Syntax[str]:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError
        return text

    return plain(accepts, parse)


def list_of(noun: str, parse_element: Callable[[str], V], *, repeats_count: bool = True) -> Syntax[list[V]]:
    def parse(text: str) -> list[V]:
        parts = [part.strip() for part in text.split(",") if part.strip()]
        if not repeats_count:
            parts = list(dict.fromkeys(parts))
        _check_count(len(parts))
        return [parse_element(part) for part in parts]

    return plain(f"{noun}, separated by commas", parse)


def _check_count(count: int) -> None:
    if count > MOST_ITEMS:
        raise ValueError(f"it has more than {MOST_ITEMS} items")


def _boolean(text: str) -> bool:
    if text not in _TRUTHS:
        raise ValueError
    return _TRUTHS[text]


def _duration(text: str) -> float:
    if text == "0":
        return 0.0
    seconds = 0.0
    position = 1 if text.startswith("+") else 0
    while part := _DURATION_PART.match(text, position):
        seconds += float(part[1]) * _SECONDS[part[2]]
        position = part.end()
        if position == len(text) and seconds <= _LONGEST_DURATION:
            return seconds
    raise ValueError


def _pairs(text: str) -> dict[str, str]:
    pairs = {}
    for entry in re.findall(r"(?:\\.|[^,])+", text, re.S):
        key, equals, value = re.sub(r"\\(.)", r"\1", entry, flags=re.S).partition("=")
        if entry.strip() and not (equals and key.strip()):
            raise ValueError(f"{entry.strip()[:_SHOWN]!r} is no key=value")
        if equals:
            pairs[key.strip()] = value.strip()
            _check_count(len(pairs))
    return pairs


def normal_attributes(attributes: dict[str, str]) -> dict[str, str]:
    """AWS returns booleans in lower case, however they were sent."""
    return {key: value.lower() if value.lower() in ("true", "false") else value for key, value in attributes.items()}


def parse_cidr(text: str) -> str:
    try:
        if re.fullmatch(r"[0-9A-Fa-f.:]+/[0-9]{1,3}", text):
            return canonical_cidr(text)
    except ValueError:
        pass
    raise ValueError(f"{text[:_SHOWN]!r} is no CIDR")


def _address(version: int) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if (address := ipaddress.ip_address(text)).version != version:
            raise ValueError(f"{text} is no IPv{version} address")
        return str(address)

    return parse


def _capacity(text: str) -> int | None:
    pairs = _pairs(text)
    if pairs.keys() - {"CapacityUnits"}:
        raise ValueError
    return integer(0, 2**31 - 1).parse(pairs["CapacityUnits"]) if pairs else None


def _port_pairs(text: str) -> dict[int, int]:
    return {PORT.parse(key): PORT.parse(value) for key, value in _pairs(text).items()}


TEXT: Syntax[str] = plain("text", str)
BOOLEAN = plain("`true` or `false`", _boolean)
PORT = integer(1, 65535)
DURATION = plain("a duration such as `90s` or `1h30m`", _duration)
NAMES: Syntax[list[str]] = list_of("names or ids", str)
ARNS: Syntax[list[str]] = list_of("ARNs", str, repeats_count=False)
CIDRS = list_of("CIDRs", parse_cidr, repeats_count=False)
PREFIX_LISTS = list_of("ids of prefix lists", matching("", "pl-[0-9A-Za-z]+").parse, repeats_count=False)
IPV4_ADDRESSES = list_of("IPv4 addresses", _address(4))
IPV6_ADDRESSES = list_of("IPv6 addresses", _address(6))
PAIRS = plain("`key=value,key=value`, with `\\,` for a comma in a value", _pairs)
ATTRIBUTES = plain(PAIRS.accepts, lambda text: normal_attributes(_pairs(text)))
PORT_PAIRS = plain("`port=port,port=port`", _port_pairs)
CAPACITY = plain("`CapacityUnits=number`", _capacity)
SCHEME = one_of("internal", "internet-facing")
SWITCH = one_of("on", "off")
BALANCER_NAME = matching(
    "up to 32 letters, digits and inner hyphens, not starting with `internal-`",
    r"(?!internal-|-)[A-Za-z0-9-]{1,32}(?<!-)",
)
CHECK_INTERVAL, CHECK_TIMEOUT, CHECK_COUNT = integer(5, 300), integer(2, 120), integer(2, 10)
CHECK_PATH = matching("a path that starts with `/`", "/.{0,1023}")
STATUS_CODES = matching("codes and ranges such as `200,300-399`", r"[0-9]++(-[0-9]++)?+(, ?[0-9]++(-[0-9]++)?+)*+")
