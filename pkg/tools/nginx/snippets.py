"""What a snippet does. We understand those that deny, redirect or set a response header, and guess at no other."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pkg.model.regexes import compile_regex, search
from pkg.model.routing import HEADER, METHOD, PATH, Condition, FixedResponse, Redirect, canonical_cidr, text_response
from pkg.tools.nginx.directives import Directive, NotUnderstood, parse
from pkg.tools.nginx.notes import Effect, Note
from pkg.tools.nginx.redirects import redirect_by_rewrite, redirect_to
from pkg.tools.nginx.values import MOST_RANGES, Values

FORBIDDEN, NOT_FOUND = text_response("403"), text_response("404")
_LONGEST_BODY = 1024
_MOST_ANSWERS = 100
_EVERY_PATH = re.compile(r"\^?/?\??(\(\))?(\(\.\*\)\$?|\.\*\$?)?")
_ONE_PATH = re.compile(r"\^\(?(/[-\w/]*)\)?\$")
_START_OF_PATH = re.compile(r"\^(?:[-\w/(|)]|\\[./])+(?:\.\*|\(\.\*\))?")  # no query can change whether it matches
# These decide neither who is served nor by what.
_TUNING = re.compile(
    r"gzip\w*|\w+_timeout|\w*buffer\w*|client_max_body_size|proxy_(http_version|hide_header|cache_bypass|redirect)"
    r"|chunked_transfer_encoding|(access|error)_log|expires|etag|charset|default_type|server_tokens|more_clear_headers"
    r"|underscores_in_headers|keepalive\w*"
)
_DEFINITIONS = re.compile(r"map|geo|log_format|limit_\w+_zone|proxy_cache_path|upstream|split_clients")
_SENT_BY_AN_ALB = {
    "upgrade": r"\$http_upgrade",
    "connection": r"upgrade|\$connection_upgrade|\$http_connection",
    "host": r"\$(http_)?host",
    "x-forwarded-for": r"\$proxy_add_x_forwarded_for",
    "x-forwarded-proto": r"\$scheme",
}


class Access(NamedTuple):
    """A run of `allow` or of `deny` directives. With no range it is for everybody."""

    allows: bool
    cidrs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Exit:
    """An answer that nginx gives by itself, before it looks at who asks."""

    action: Redirect | FixedResponse
    conditions: tuple[Condition, ...] = ()
    variable: str = ""  # `host` or `scheme`, which must match `pattern`, or with `is_negated` must not
    pattern: str = ""
    is_negated: bool = False

    def applies(self, host: str, scheme: str) -> bool:
        value = host if self.variable == "host" else scheme
        return not self.variable or bool(search(self.pattern, value)) != self.is_negated


@dataclass
class Snippet:
    exits: list[Exit] = field(default_factory=list)
    access: list[Access] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict)  # of responses, by their names in lower case
    locations: list[tuple[str, str, "Snippet"]] = field(default_factory=list)  # each with its modifier and text
    lost: list[str] = field(default_factory=list)
    fault: Note | None = None  # why it is not understood


def read_snippet(values: Values, name: str) -> Snippet:
    snippet = Snippet()
    try:
        _take(snippet, parse(values.text(name)), name.partition("-")[0])
    except NotUnderstood as error:
        remedy = "Move that into the application or a web ACL, and remove it here"
        return Snippet(
            fault=values.note(Effect.BLOCKED, name, f"{error} is not understood, and may be a guard", remedy)
        )
    for directive in snippet.lost:
        values.note(Effect.DIFFERS, name, f"an ALB has nothing like {directive}")
    return snippet


def regex_condition(pattern: str, *, any_case: bool) -> tuple[Condition, ...]:
    """Returns the condition for a regular expression on the path. One that every path meets needs none."""
    if _EVERY_PATH.fullmatch(pattern):
        return ()
    if not any_case and (literal := _ONE_PATH.fullmatch(pattern)):
        return (Condition(PATH, (literal[1],)),)
    return (Condition(PATH, regex_values=("(?i)" * any_case + pattern,)),)


def _take(snippet: Snippet, directives: Sequence[Directive], context: str) -> None:
    for directive in directives:
        name = directive.name
        if len(snippet.exits) + len(snippet.locations) >= _MOST_ANSWERS:
            raise NotUnderstood(f"a snippet with more than {_MOST_ANSWERS} answers")
        if name in ("allow", "deny"):
            _add_access(snippet.access, directive)
        elif name in ("return", "rewrite", "internal"):
            snippet.exits.append(_exit(directive))
        elif name == "if":
            snippet.exits += _conditional_exits(directive)
        elif name == "location" and context == "server":
            modifier, text, inner = _location(directive)
            snippet.locations.append((modifier, text, inner))
            snippet.lost += [*inner.lost, *(f"the header {header} for {text} alone" for header in inner.headers)]
        elif name in ("add_header", "more_set_headers"):
            _add_headers(snippet, directive)
        elif _TUNING.fullmatch(name):
            snippet.lost.append(str(directive))
        elif not (_is_sent_anyway(directive) or (context == "http" and _DEFINITIONS.fullmatch(name))):
            raise NotUnderstood(str(directive))


def _is_sent_anyway(directive: Directive) -> bool:
    if directive.name != "proxy_set_header" or len(directive.arguments) != 2:
        return False
    header, value = map(str.lower, directive.arguments)
    return header in _SENT_BY_AN_ALB and bool(re.fullmatch(_SENT_BY_AN_ALB[header], value))


def _add_access(access: list[Access], directive: Directive) -> None:
    allows = directive.name == "allow"
    try:
        (source,) = directive.arguments
        cidrs = () if source == "all" else (canonical_cidr(source),)
    except ValueError:
        raise NotUnderstood(str(directive)) from None
    if sum(len(step.cidrs) for step in access) >= MOST_RANGES:
        raise NotUnderstood(f"a list of more than {MOST_RANGES} ranges")
    if cidrs and access and access[-1].allows == allows and access[-1].cidrs:
        access[-1] = Access(allows, (*access[-1].cidrs, *cidrs))
    else:
        access.append(Access(allows, cidrs))


def _add_headers(snippet: Snippet, directive: Directive) -> None:
    lines = directive.arguments if directive.name == "more_set_headers" else [":".join(directive.arguments[:2])]
    if any(":" not in line or "$" in line or not line.isprintable() for line in lines):
        snippet.lost.append(str(directive))
        return
    for header, _, value in (line.partition(":") for line in lines):
        snippet.headers[header.strip().lower()] = value.strip()


def _exit(directive: Directive) -> Exit:
    action: Redirect | FixedResponse | None = None
    conditions: tuple[Condition, ...] = ()
    match directive.name, *directive.arguments:
        case ("internal",):
            action = NOT_FOUND
        case "return", "444":  # it closes the connection
            action = FORBIDDEN
        case "return", "301" | "302" | "303" | "307" | "308" as code, url:
            action = redirect_to(url, int(code))
        case "return", url if "://" in url:
            action = redirect_to(url, 302)
        case "return", code, *body if re.fullmatch(r"[245][0-9][0-9]", code) and len(body) < 2:
            text = "".join(body)
            action = None if "$" in text or len(text) > _LONGEST_BODY else text_response(code, text or None)
        case "rewrite", pattern, url, "permanent" | "redirect" as flag:
            action = redirect_by_rewrite(pattern, url, 301 if flag == "permanent" else 302)
            conditions = regex_condition(pattern, any_case=False)
    if action is None or directive.block:
        raise NotUnderstood(str(directive))
    return Exit(action, conditions)


def _conditional_exits(directive: Directive) -> list[Exit]:
    words = list(directive.arguments) or [""]
    words[0] = words[0].removeprefix("(")
    words[-1] = words[-1].removesuffix(")")
    test = _test(*words) if len(words := list(filter(None, words))) == 3 else None
    exits = [_exit(inner) for inner in directive.block]
    if test is None or (test.conditions and any(inner.conditions for inner in exits)):
        raise NotUnderstood(str(directive))
    return [replace(test, action=inner.action, conditions=test.conditions + inner.conditions) for inner in exits]


def _test(variable: str, operator: str, operand: str) -> Exit | None:
    """Returns an exit with the conditions of an `if`, and any action."""
    is_negated, any_case, is_regex = operator.startswith("!"), operator.endswith("*"), "~" in operator
    written = operand if is_regex else f"^{re.escape(operand)}$"
    pattern = "(?i)" * any_case + written
    if not re.fullmatch(r"!?(=|~\*?)", operator) or not compile_regex(pattern) or ("$" in operand and not is_regex):
        return None
    if variable in ("$host", "$http_host"):
        return Exit(FORBIDDEN, (), "host", pattern, is_negated)
    if variable in ("$scheme", "$http_x_forwarded_proto"):
        return Exit(FORBIDDEN, (), "scheme", pattern, is_negated)
    if is_negated:
        return None
    if variable == "$uri" or (variable == "$request_uri" and _START_OF_PATH.fullmatch(operand) and is_regex):
        return Exit(FORBIDDEN, regex_condition(written, any_case=any_case))
    if variable == "$request_method" and not is_regex and re.fullmatch(r"[A-Z]{1,40}", operand):
        return Exit(FORBIDDEN, (Condition(METHOD, (operand,)),))
    # A missing header meets no condition of an ALB, while nginx takes it for an empty one.
    if re.fullmatch(r"\$http_\w{1,40}", variable) and not search(pattern, "") and variable != "$http_x_forwarded_for":
        header = variable.removeprefix("$http_").replace("_", "-")
        return Exit(FORBIDDEN, (Condition(HEADER, regex_values=(pattern,), header_name=header),))
    return None


def _location(directive: Directive) -> tuple[str, str, Snippet]:
    parts = re.fullmatch(r"(=|~\*|~|\^~|) ?([^@].*)", " ".join(directive.arguments))
    if parts is None:
        raise NotUnderstood(str(directive))
    inner = Snippet()
    _take(inner, directive.block, "location")
    return parts[1], parts[2], inner
