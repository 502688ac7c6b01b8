"""Users' regular expressions and wildcards. RE2 matches in linear time, so no pattern can stall the interpreter."""

import re
from functools import lru_cache
from typing import Any

_MOST_MEMORY = 1 << 20  # for one compiled pattern

_GROUP_FLAGS = re.compile(r"\(\?[a-z]*+[:)]")
_LATER_ALTERNATIVES = re.compile(r"\|[^()]*+")
_TOKEN = re.compile(r"\[[^\]]*+\]|\\.|\{(?P<count>[0-9]{1,4})[0-9,]*+\}|[^{]", re.DOTALL)

Regex = Any  # re2 has no type annotations


@lru_cache(maxsize=1024)
def compile_regex(pattern: str, ignore_case: bool = False) -> Regex | None:
    """Compiles the pattern, or returns None if RE2 cannot read it."""
    import re2  # most processes never meet a regular expression

    options = re2.Options()
    options.case_sensitive = not ignore_case
    options.log_errors = False
    options.max_mem = _MOST_MEMORY
    try:
        return re2.compile(pattern, options)
    except (re2.error, UnicodeEncodeError):
        return None


def search(pattern: str, text: str, ignore_case: bool = False) -> Any:
    """The first match, or None. A pattern that cannot be read matches nothing."""
    regex = compile_regex(pattern, ignore_case)
    return regex and regex.search(text)


def sample_of(pattern: str) -> str:
    """A text that the expression is likely to match: its first alternatives, each repeated part once."""
    text = _GROUP_FLAGS.sub("(", pattern)
    text = _LATER_ALTERNATIVES.sub("", text)
    pieces: list[str] = []
    for token in _TOKEN.finditer(text):
        piece = token[0]
        if piece.startswith("{"):
            pieces += pieces[-1:] * (min(int(token["count"]), 128) - 1)
        elif piece.startswith("[") or piece in (".", r"\d", r"\w", r"\S", r"\s"):
            pieces.append(next((character for character in "x1X-_./ " if search(piece, character)), piece[1:2]))
        elif piece not in "^$()*+?":
            pieces.append(piece[-1])
    return "".join(pieces)


def wildcard_match(pattern: str, text: str) -> bool:
    """`*` stands for any text, and `?` for one character."""
    first, *others = pattern.split("*")
    if not others:
        return len(text) == len(first) and _fits(first, text, 0)
    last = others.pop()
    position = len(first)
    end = len(text) - len(last)
    if position > end or not _fits(first, text, 0) or not _fits(last, text, end):
        return False
    # Taking the earliest place for each piece is never wrong, so there is no need to backtrack.
    for piece in others:
        starts = range(position, end - len(piece) + 1)
        start = next((start for start in starts if _fits(piece, text, start)), None)
        if start is None:
            return False
        position = start + len(piece)
    return True


def _fits(piece: str, text: str, start: int) -> bool:
    if "?" not in piece:
        return text.startswith(piece, start)
    return all(wanted in ("?", given) for wanted, given in zip(piece, text[start:], strict=False))
