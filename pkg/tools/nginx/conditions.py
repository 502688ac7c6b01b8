"""Which conditions an ALB accepts, and the nearest that it does for a path that it does not."""

import re

from pkg.building.limits import condition_faults
from pkg.model.regexes import compile_regex
from pkg.model.routing import HEADER, HOST, PATH, Condition

_LITERAL_START = re.compile(r"(?:\(\?i\))?\^((?:(?:[-\w/~]|\\[-./])(?![*?{]))*)(.*)", re.DOTALL | re.ASCII)
_INNERMOST = re.compile(r"\\.|\[[^\]]*\]|\([^()\[\\]*\)")
_DOUBTFUL = re.compile(r"\\[pPzQC]|\\x\{|\[:\w+:\]|.\(\?[a-zA-Z]+\)")
_LONGEST_START = 100
_LONGEST_READ = 2048


def is_buildable(condition: Condition) -> bool:
    name = condition.header_name
    if condition.field == HEADER and (not re.fullmatch(r"[-A-Za-z0-9_]{1,40}", name) or name.lower() == "host"):
        return False
    texts = *condition.values, *condition.regex_values
    return (
        not any(condition_faults([condition]))
        and all(text.isascii() and text.isprintable() for text in texts)
        and all(map(is_alb_regex, condition.regex_values))
    )


def is_alb_regex(pattern: str) -> bool:
    """Like RE2, an ALB has no look-around or back-reference. We also avoid what AWS is not known to accept."""
    return compile_regex(pattern) is not None and not _DOUBTFUL.search(pattern)


def has_alternatives(pattern: str) -> bool:
    """Whether a `|` outside all groups frees part of the expression from its anchor. A huge one is taken to."""
    if len(pattern) > _LONGEST_READ:
        return True
    count = 1
    while count:
        pattern, count = _INNERMOST.subn("", pattern)
    return "|" in pattern


def literal_start(pattern: str) -> tuple[str, str]:
    """Splits an expression into the text that every match starts the path with, and the rest."""
    parts = None if has_alternatives(pattern) else _LITERAL_START.fullmatch(pattern)
    return (parts[1].replace("\\", ""), parts[2]) if parts else ("", pattern)


def widened(condition: Condition) -> tuple[Condition, ...]:
    """Returns what an ALB accepts, and every request that meets this condition meets. It may be no condition."""
    if condition.field != PATH:
        return ()
    text = literal_start(condition.regex_values[0])[0] if condition.regex_values else condition.values[0]
    start = re.split(r"[^-\w/]", text, flags=re.ASCII)[0][:_LONGEST_START]
    return (Condition(PATH, regex_values=(f"(?i)^{start}",)),) if len(start) > 1 else ()


def host_condition(host: str) -> tuple[Condition, ...]:
    """AWS takes a host as a value only if it is short, and ends in a dot and letters."""
    if not host:
        return ()
    if is_buildable(plain := Condition(HOST, (host,))):
        return (plain,)
    pattern = re.escape(host[-60:]).replace(r"\*", ".*").replace(r"\-", "-")
    return (Condition(HOST, regex_values=("^" * (len(host) <= 60) + pattern + "$",)),)
