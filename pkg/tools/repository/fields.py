"""Reading the fields of objects that nothing has validated. A field of the wrong type is an error that names it."""

from typing import Any

from pkg.k8s.meta import Json
from pkg.tools.manifests.documents import Unreadable
from pkg.tools.manifests.reading import value_at


def _wrong_type(path: tuple[str, ...], wanted: str) -> Unreadable:
    return Unreadable(0, f"{'.'.join(path)} is not {wanted}", "Correct it")


def as_text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else "" if value is None else str(value)


def text_at(body: Any, *path: str) -> str:
    value = value_at(body, *path)
    if isinstance(value, dict | list):
        raise _wrong_type(path, "text")
    return as_text(value)


def mapping_at(body: Any, *path: str) -> Json:
    value = value_at(body, *path) or {}
    if not isinstance(value, dict):
        raise _wrong_type(path, "a mapping")
    return value


def _list_at(body: Any, path: tuple[str, ...], element_type: type, wanted: str) -> list[Any]:
    value = value_at(body, *path) or []
    if not isinstance(value, list) or not all(isinstance(element, element_type | None) for element in value):
        raise _wrong_type(path, wanted)
    return [element for element in value if element is not None]


def mappings_at(body: Any, *path: str) -> list[Json]:
    return _list_at(body, path, dict, "a list of mappings")


def texts_at(body: Any, *path: str) -> list[str]:
    return _list_at(body, path, str, "a list of names")


def without(mapping: Json, names: str) -> Json:
    """Returns the fields that are set, other than those named. The names have spaces between them."""
    left_out = names.split()
    return {key: value for key, value in mapping.items() if key not in left_out and value not in (None, {}, [], "")}
