"""Decoding whatever the API server has stored.

An object that does not fit our types must neither stop its informer nor look deleted. It is kept with the fields that
can be read, and marked as unreadable, so that whatever depends on it can be left as it is.
"""

import re
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from pkg.k8s.meta import Kind, T

V = TypeVar("V")
_DEEPEST = 100  # far below the interpreter's limit, and far above any field that we read
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)
_fields = msgspec.json.Decoder(dict[str, msgspec.Raw])
_UNFIT = (msgspec.DecodeError, ValueError, RecursionError)


def decode_json(decoder: msgspec.json.Decoder[V], data: bytes | msgspec.Raw) -> V:
    """Decodes JSON, with values that are nested too deeply read as null.

    The API server stores JSON that is nested 10,000 deep, and msgspec recurses even into fields that it skips.
    """
    try:
        return decoder.decode(data)
    except RecursionError:
        return decoder.decode(_without_deep_values(bytes(data)))


def _without_deep_values(data: bytes) -> bytes:
    pieces = []
    depth = 0
    copied_to = 0
    for token in _STRING_OR_BRACKET.finditer(data):
        if token[0] in b"[{":
            depth += 1
            if depth == _DEEPEST + 1:
                pieces += [data[copied_to : token.start()], b"null"]
        elif token[0] in b"]}":
            if depth == _DEEPEST + 1:
                copied_to = token.end()
            depth -= 1
    if depth <= _DEEPEST:
        pieces.append(data[copied_to:])
    return b"".join(pieces)


def read_object(kind: Kind[T], data: bytes | msgspec.Raw) -> T:
    """Decodes an object, and marks it as unreadable if it does not fit its type.

    It never fails for an object whose metadata the API server has validated.
    """
    try:
        return kind.slim(decode_json(kind.decoder, data))
    except _UNFIT:
        return _salvage(kind, decode_json(_fields, data))


def _salvage(kind: Kind[T], fields: dict[str, msgspec.Raw]) -> T:
    metadata = {"metadata": fields.pop("metadata")}
    body: dict[str, Any] = dict(metadata)
    reason = ""
    for name, piece in _pieces(fields):
        try:
            kind.decode(msgspec.json.encode(metadata | {name: piece}))
        except _UNFIT as error:
            # We write the status ourselves, and build nothing from it.
            if name != "status" or kind.wire:
                reason = reason or str(error).replace("`", "").replace("$.", "")
            continue
        if isinstance(piece, dict):
            body.setdefault(name, {}).update(piece)
        else:
            body[name] = piece
    obj = kind.decode(msgspec.json.encode(body))
    return replace(obj, metadata=replace(obj.metadata, unreadable=reason))


def _pieces(fields: dict[str, msgspec.Raw]) -> Iterator[tuple[str, Any]]:
    """Each top-level field, with the spec taken apart. Its readable fields still say what the object belongs to."""
    for name, value in fields.items():
        if name == "spec" and bytes(value).startswith(b"{"):
            for inner_name, inner_value in _fields.decode(value).items():
                yield name, {inner_name: inner_value}
        else:
            yield name, value
