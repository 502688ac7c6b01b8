"""Keeps other spellings of a guarded path from reaching its open neighbour.

nginx matches `//admin`, `/%61dmin` and `/x/../admin` as `/admin`. An ALB may not, and the neighbour's backend may be
the same application. No rule can undo a spelling, so the first rule of such a host refuses those that could matter.
"""

import re
from collections.abc import Sequence

from pkg.model.routing import PATH, Condition
from pkg.tools.nginx.conditions import literal_start
from pkg.tools.nginx.routes import Route
from pkg.tools.nginx.snippets import FORBIDDEN

_DOTS = r"(?i)(/|%2f)(\.|%2e){1,2}(/|%2f|#|$)"
_NEEDLESS_ESCAPE = "%(2[d-f]|3[0-9]|[46][1-9a-f]|[57][0-9a]|5f|7e)"  # of a letter, a digit, a slash, or one of - . _ ~
_ANY_REST = "", "$", ".*", "(.*)", "(.*)$", "/?(.*)", "(/|$)", "(/|$)(.*)", "($|/)(.*)"


def odd_path_route(routes: Sequence[Route]) -> Route | None:
    """Returns the route that refuses them, if some of these paths are guarded otherwise than the rest."""
    deciding = [route for route in routes if route.targets or route.guard]
    is_open = any(route.targets and not route.shut for route in deciding)
    if not is_open or all(route.guard == deciding[0].guard for route in deciding):
        return None
    guarded = [route for route in deciding if route.guard]
    texts = [_text(route.path) for route in guarded if route.path]
    escape = "%" if any(_has_other_characters(route.path) for route in guarded if route.path) else _NEEDLESS_ESCAPE
    patterns = [_DOTS]
    if any(route.path and _text(route.path) is None for route in deciding):
        patterns.append(f"(?i)//|#|{escape}")
    elif texts:
        # Without dots, a spelling can lead into a path only by differing from it before its end.
        patterns.append(f"(?i)^.{{0,{max(len(text or '') for text in texts)}}}(//|#|{escape})")
    return Route(
        (Condition(PATH, regex_values=tuple(patterns)),), guarded[0].options, FORBIDDEN, name="other-spellings"
    )


def _text(path: Condition) -> str | None:
    """Returns the text that alone decides whether a path meets the condition, if there is one."""
    if path.values:
        return path.values[0].removesuffix("*")
    start, rest = literal_start(path.regex_values[0])
    return start if rest in _ANY_REST else None


def _has_other_characters(path: Condition) -> bool:
    """Whether it names a character that a client may have a reason to escape."""
    in_text, in_regex = r"[^-\w./~]", r"[ !%&',;=@]|[^?]:|\\[^-./dw]"
    return any(re.search(in_text, value.removesuffix("*")) for value in path.values) or any(
        re.search(in_regex, regex) for regex in path.regex_values
    )
