"""Checking an object against the CEL rules of its CRD, as the API server would."""

import json
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from importlib.util import find_spec
from typing import Any

from pkg.k8s.meta import Json
from pkg.tools.manifests.schema import Path, Refusal


def rule_refusals(value: Any, schema: Json, path: Path) -> Iterator[Refusal]:
    """Yields a refusal for each rule that is broken. The value must fit the rest of the schema."""
    for rule in schema.get("x-kubernetes-validations", ()):
        if _can_evaluate() and not _holds(rule["rule"], json.dumps(_with_defaults(value, schema))):
            yield Refusal(path, f"its CRD refuses it: {rule['message']}", "Correct it")
    for step, inner, inner_schema in _parts(value, schema):
        yield from rule_refusals(inner, inner_schema, [*path, step])


def _parts(value: Any, schema: Json) -> Iterator[tuple[str | int, Any, Json]]:
    """Yields the fields or elements of a value, each with its name or index and its schema."""
    if isinstance(value, list):
        yield from ((index, element, schema.get("items", {})) for index, element in enumerate(value))
    elif isinstance(value, dict):
        known, others = schema.get("properties", {}), schema.get("additionalProperties", {})
        yield from ((name, field, known.get(name, others)) for name, field in value.items())


def _with_defaults(value: Any, schema: Json) -> Any:
    if isinstance(value, dict):
        defaults = {
            name: field["default"] for name, field in schema.get("properties", {}).items() if "default" in field
        }
        return {name: _with_defaults(field, its) for name, field, its in _parts(defaults | value, schema)}
    if isinstance(value, list):
        return [_with_defaults(element, its) for _, element, its in _parts(value, schema)]
    return value


@cache
def _can_evaluate() -> bool:
    """The library is in the extra `plan`, without which `migrate` and `plan --live` must still work."""
    return find_spec("celpy") is not None


@lru_cache(maxsize=4096)
def _holds(rule: str, value: str) -> bool:
    return _compiled(rule)(json.loads(value))


@cache
def _compiled(rule: str) -> Callable[[Any], bool]:
    from celpy.adapter import json_to_cel

    environment = _environment()
    program = environment.program(environment.compile(rule))
    return lambda value: bool(program.evaluate({"self": json_to_cel(value)}))


@cache
def _environment() -> Any:
    import celpy  # it takes a quarter of a second, and most manifests have nothing that a rule is about

    return celpy.Environment()
