"""`rewrite-target` as an ALB's transform.

nginx matches the path alone, replaces all of it, and keeps the query. An ALB matches the path with its query, and
replaces only the match. So the pattern is kept out of the query, and widened to the end.
"""

import re

from pkg.model.regexes import search
from pkg.model.routing import Rewrite
from pkg.tools.nginx.conditions import has_alternatives, is_alb_regex

_LONGEST = 1024
_MOST_GROUPS = 9
_QUERY = r"(\?.*|)$"
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]|\(\?P?<\w+>|\(\?[a-z-]*:|.", re.DOTALL)
_WITHIN_THE_PATH = {".": "[^?]", r"\S": r"[^\s?]", r"\D": r"[^\d?]", r"\W": r"[^\w?]"}
_TARGET = re.compile(r"(?:/|\$[1-9])(?:[-\w./~:@%,=+]|\$[1-9])*", re.ASCII)
# What most people write: some text, and then the rest of the path.
_TEXT_AND_REST = re.compile(r"(?P<text>[-\w/]*)(?P<joint>\(/\|\$\)|\(\$\|/\)|/\?|)\(\.\*\)\$?")


def alb_rewrite(rewrite: Rewrite) -> Rewrite | None:
    """Returns the same rewrite for a request that has met the path's condition, or None if an ALB cannot make it."""
    pattern, target = rewrite.regex, rewrite.replace
    if not _TARGET.fullmatch(target) or not is_alb_regex(pattern):
        return None
    if "$" not in target:
        return Rewrite("^[^?]*", target)
    if usual := _TEXT_AND_REST.fullmatch(pattern):
        has_group = usual["joint"].startswith("(")
        if target.count("$") == 1 and target.endswith("$2" if has_group else "$1"):
            return Rewrite(f"(?i)^{usual['text']}{'(/?)' if has_group else usual['joint']}(.*)", target)
    translated = _in_general(pattern, target)
    return translated if translated and len(translated.regex) <= _LONGEST and is_alb_regex(translated.regex) else None


def _in_general(pattern: str, target: str) -> Rewrite | None:
    """Each `$` of the pattern, and its end, becomes a group that takes the query. Only one of them can."""
    pieces: list[str] = []
    numbers: list[int] = []  # the new number of each of the pattern's own groups
    open_groups: list[int] = []  # by their new numbers; 0 for one that captures nothing
    queries: dict[int, set[int]] = {}  # each of our groups, with those that it is inside
    for token in _TOKEN.findall(pattern):
        count = len(numbers) + len(queries)
        if token == "$":
            queries[count + 1] = set(open_groups)
            token = _QUERY
        elif token.startswith("("):
            open_groups.append(0 if token.endswith(":") else count + 1)
            numbers += filter(None, open_groups[-1:])
        elif token == ")":
            open_groups.pop()
        elif token.startswith("[^"):
            token = f"[^?{token[2:]}" if token[2] not in "-]" else f"{token[:-1]}?]"
        elif token == r"\?" or (token.startswith("[") and search(token, "?")):
            return None
        pieces.append(_WITHIN_THE_PATH.get(token, token))
    queries[last := len(numbers) + len(queries) + 1] = set()

    def renumbered(reference: re.Match[str]) -> str:
        return "".join(f"${number}" for number in numbers[int(reference[1]) - 1 :][:1])

    target = re.sub(r"\$([1-9])", renumbered, target)
    ending = ""
    for query, around in queries.items():
        carrier = next((its for its in re.finditer(r"\$([1-9])", target) if int(its[1]) in around), None)
        if carrier is None:
            ending += f"${query}"
        elif any(not word or int(word) < query for word in re.findall(r"\$([1-9])|.", target[carrier.end() :])):
            return None  # text would follow the query
    body = f"[^?]*?(?:{''.join(pieces)})" if has_alternatives(pattern) else "".join(pieces)
    return Rewrite(f"(?i)^{body}[^?]*{_QUERY}", target + ending) if last <= _MOST_GROUPS else None
