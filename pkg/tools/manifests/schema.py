"""Checking an object against its kind's schema, as the API server would. `rules` checks the CEL rules."""

import difflib
from collections.abc import Callable, Iterator
from functools import cache
from importlib import resources
from typing import Any, NamedTuple

import yaml

from pkg.k8s.meta import Json

Path = list[str | int]
_LONGEST_SHOWN = 200


class Refusal(NamedTuple):
    path: Path
    wrong: str
    remedy: str


@cache
def spec_schemas() -> dict[str, Json]:
    """Returns the schemas of `spec` for our CRDs and the Gateway API's, by kind."""
    folder = resources.files("pkg.tools.manifests") / "schemas"
    files = (yaml.load((folder / name).read_bytes(), yaml.CSafeLoader) for name in ("crds.yaml", "gateway-api.yaml"))
    return {kind: schema for schemas in files for kind, schema in schemas.items()}


def unknown_fields(value: Any, known: Json | None, path: Path) -> Iterator[Refusal]:
    """Checks no more than the names in a mapping, or in a list of them. None stands for any value.

    For Kubernetes' own kinds this is all that is needed, and a schema's validator would take ten times as long.
    """
    if known is not None and isinstance(value, list):
        for index, element in enumerate(value):
            yield from unknown_fields(element, known, [*path, index])
    elif known is not None and isinstance(value, dict):
        for name, inner in value.items():
            if name not in known:
                yield _no_such_field([*path, name], known)
            elif known[name] is not None:
                yield from unknown_fields(inner, known[name], [*path, name])


def _no_such_field(path: Path, known: Json) -> Refusal:
    nearest = difflib.get_close_matches(str(path[-1])[:_LONGEST_SHOWN], known, 1, 0)
    return Refusal(path, "there is no such field", f"The nearest is {nearest[0]}" if nearest else "Remove it")


def schema_refusals(value: Any, schema: Json) -> Iterator[Refusal]:
    for error in _validator()(schema).iter_errors(value):
        path = list(error.absolute_path)
        if error.validator == "properties":
            yield _no_such_field(path, error.validator_value)
        else:
            whole = repr(error.instance)
            is_short = len(whole) <= _LONGEST_SHOWN
            yield Refusal(path, error.message if is_short else error.message.replace(whole, "it"), "Correct it")


@cache
def _validator() -> Callable[[Json], Any]:
    import jsonschema  # only commands that read files need it
    import re2

    base = jsonschema.Draft4Validator

    def properties(validator: Any, known: Json, instance: Any, schema: Json) -> Iterator[Any]:
        """Kubernetes refuses a field that the schema does not name."""
        if isinstance(instance, dict) and not schema.get("x-kubernetes-preserve-unknown-fields"):
            for name in instance:
                if name not in known:
                    yield jsonschema.ValidationError("there is no such field", path=[name])
        yield from base.VALIDATORS["properties"](validator, known, instance, schema)

    def required(validator: Any, names: list[str], instance: Any, schema: Json) -> Iterator[Any]:
        """Kubernetes fills in defaults first."""
        needed = [name for name in names if "default" not in schema.get("properties", {}).get(name, {})]
        yield from base.VALIDATORS["required"](validator, needed, instance, schema)

    def pattern(validator: Any, regex: str, instance: Any, schema: Json) -> Iterator[Any]:
        """By RE2, as in Kubernetes, and so in linear time."""
        if isinstance(instance, str) and not re2.search(regex, instance):
            yield jsonschema.ValidationError(f"{instance!r} does not match {regex[:_LONGEST_SHOWN]}")

    checks = {"properties": properties, "required": required, "pattern": pattern}
    extended: Callable[[Json], Any] = jsonschema.validators.extend(base, checks)  # type: ignore[no-untyped-call]
    return extended
