"""The order in which nginx tries a server's locations, as conditions of which the first that is met wins."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import quote

from pkg.model.routing import PATH, Condition
from pkg.tools.nginx.annotations import Options
from pkg.tools.nginx.servers import Location, Server
from pkg.tools.nginx.snippets import Snippet, regex_condition

_AS_SENT = "/!$&'()*+,:;=@[]^|~\\{}"


class Match(NamedTuple):
    conditions: tuple[Condition, ...]
    location: Location
    adds_slash: str = ""  # it only redirects to this path


class _Block(NamedTuple):
    modifier: str
    text: str
    location: Location


def as_sent(path: str) -> str:
    """Encodes a decoded path as a client would send it."""
    return quote(path, _AS_SENT, errors="surrogateescape")


def uses_regexes(server: Server) -> bool:
    """One location that rewrites, or asks for it, makes every path of its host a regular expression."""
    return any(its.options.use_regex or its.options.rewrites(its.path) for its in server.locations)


def matches_of(server: Server) -> list[Match]:
    """Exact paths come first, then the regular expressions as they are listed, then the prefixes from the longest."""
    blocks: dict[tuple[str, str], _Block] = {}
    for block in (*_of_snippet(server.snippet, server.snippet_of), *_of_paths(server)):
        blocks.setdefault((block.modifier, block.text), block)
    for block in _of_snippet(server.installation.config.last, server.owner):
        blocks.setdefault((block.modifier, block.text), block)
    exact = {text: block.location for (modifier, text), block in blocks.items() if modifier == "="}
    regexes = [
        Match(regex_condition(block.text, any_case=block.modifier == "~*"), block.location)
        for block in blocks.values()
        if block.modifier.startswith("~")
    ]
    prefixes = sorted((its for its in blocks.values() if its.modifier in ("", "^~")), key=lambda its: -len(its.text))
    # nginx tries no regular expression if the longest prefix has ^~.
    urgent = tuple(block.text for block in prefixes if block.modifier)
    early: list[Match] = []
    late: list[Match] = []
    slashes = list(_added_slashes(blocks))
    for block in prefixes:
        stem = block.text.removesuffix("/")
        is_pair = not regexes and stem != block.text and exact.get(stem) is block.location
        if is_pair:
            del exact[stem]
        if not regexes and exact.get(block.text) is block.location:
            del exact[block.text]
        match = Match(_text_condition(block.text, is_prefix=True, with_stem=is_pair), block.location)
        (early if block.text.startswith(urgent) else late).append(match)
    exacts = [Match(_text_condition(text), location) for text, location in exact.items()]
    return [*exacts, *slashes, *early, *regexes, *late]


def _of_snippet(snippet: Snippet, owner: Options | None) -> Iterator[_Block]:
    for modifier, text, inner in snippet.locations:
        assert owner
        options = Options(owner.ingress, snippet=inner, notes=owner.notes)
        yield _Block(modifier, text, Location(text, modifier == "=", options, None))


def _of_paths(server: Server) -> Iterator[_Block]:
    is_regex = uses_regexes(server)
    exact = {location.path for location in server.locations if location.is_exact}
    for location in server.locations:
        path, options = location.path, location.options
        is_plain_prefix = not (location.is_exact or path == "/" or options.use_regex or options.rewrites(path))
        with_slash = path.removesuffix("/") + "/"
        if is_regex:
            yield _Block("~*", "^" + (with_slash if is_plain_prefix and path in exact else path), location)
        elif is_plain_prefix:
            yield _Block("", with_slash, location)
            if path not in exact:
                yield _Block("=", path, location)
        else:
            yield _Block("=" if location.is_exact else "", path, location)


def _added_slashes(blocks: dict[tuple[str, str], _Block]) -> Iterator[Match]:
    """A location that ends in a slash, and has a backend, answers the path without it with a redirect."""
    plain = {block.text: block.location for block in blocks.values() if not block.modifier.startswith("~")}
    for text, location in plain.items():
        if location.backend and text.endswith("/") and text != "/" and text[:-1] not in plain:
            yield Match(_text_condition(text[:-1]), location, as_sent(text))


def _text_condition(text: str, *, is_prefix: bool = False, with_stem: bool = False) -> tuple[Condition, ...]:
    if is_prefix and text == "/":
        return ()
    text = as_sent(text)
    stem = text.removesuffix("/")
    if "*" in text:  # to nginx it is a character like any other
        pattern = f"^{re.escape(stem)}(/|$)" if with_stem else f"^{re.escape(text)}{'' if is_prefix else '$'}"
        return (Condition(PATH, regex_values=(pattern,)),)
    return (Condition(PATH, (stem,) * with_stem + (text + "*" * is_prefix,)),)
