"""The syntax of nginx's configuration, as far as a snippet can have it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_DEEPEST = 8
_TOKEN = re.compile(
    r"""\s++|\#[^\n]*+|(?P<mark>[;{}])|"(?P<double>(?:\\.|[^"\\])*+)"|'(?P<single>(?:\\.|[^'\\])*+)'"""
    r"""|(?P<word>(?!["'])(?:\$\{\w+\}|\\.|[^\s;{\\])++)|(?P<stray>.)""",
    re.DOTALL,
)


class NotUnderstood(Exception):
    """Its text names the part of a snippet that stopped us."""


class Directive(NamedTuple):
    name: str
    arguments: tuple[str, ...]
    block: tuple["Directive", ...] = ()

    def __str__(self) -> str:
        return "`" + " ".join((self.name, *self.arguments))[:70] + "`"


def parse(text: str) -> tuple[Directive, ...]:
    """Raises NotUnderstood."""
    return tuple(_block(_TOKEN.finditer(text), 0))


def _block(tokens: Iterator[re.Match[str]], depth: int) -> Iterator[Directive]:
    words: list[str] = []
    for token in tokens:
        kind = token.lastgroup
        if kind in ("word", "double", "single"):
            words.append(re.sub(r"""\\(["'\\])""", r"\1", token[kind]))
        elif token[0] == "}" and depth and not words:
            return
        elif token[0] in (";", "{") and words and depth < _DEEPEST:
            block = tuple(_block(tokens, depth + 1)) if token[0] == "{" else ()
            yield Directive(words[0], tuple(words[1:]), block)
            words = []
        elif kind:
            raise NotUnderstood(f"its syntax at `{token[0]}`")
    if words or depth:
        raise NotUnderstood("its end, where a ; or } is missing,")
