"""What is declared about an annotation, and the reader that turns a bad value into a problem."""

import copy
import difflib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any, Generic, TypeVar

from pkg.annotations.syntax import Syntax
from pkg.k8s.meta import Object, Ref
from pkg.model.intent import GuardType
from pkg.model.problems import Problems

V = TypeVar("V")
_SHOWN = 120
_MOST_NAMED = 10  # of the unknown keys on one object, or in one value


class Merge(Enum):
    """How far an annotation's value reaches in a group of Ingresses."""

    OWN = "object"
    AGREE = "group"
    COMBINE = "group, by key"
    PORT = "port"
    BACKEND = "backend"


@dataclass(frozen=True, eq=False)
class Annotation(Generic[V]):
    prefix: str
    name: str  # may end in a parameter, such as `actions.<name>`
    syntax: Syntax[V]
    help: str
    default: str | None
    merge: Merge
    secret: bool  # a malformed value may hold one, and so is never shown
    guard: GuardType | None = None  # it asks for one, and so still counts where it is misspelt or has no effect

    @cached_property
    def stem(self) -> str:
        return self.prefix + self.name.partition("<")[0]

    def key(self, parameter: str = "") -> str:
        return self.stem + parameter

    def names(self, key: str) -> bool:
        return key.startswith(self.stem) if "<" in self.name else key == self.stem

    def default_value(self) -> V:
        value = self._parsed_default
        return value if isinstance(value, str | int) else copy.copy(value)

    @cached_property
    def _parsed_default(self) -> V:
        assert self.default is not None, f"{self.name} has no default"
        return self.syntax.parse(self.default)

    def read(self, text: str) -> "Reading[V]":
        ignored: list[str] = []
        try:
            return Reading(self.syntax.read(text, ignored), ignored=ignored[:_MOST_NAMED])
        except ValueError as error:
            shown = "the value" if self.secret else repr(text[:_SHOWN] + "…" * (len(text) > _SHOWN))
            detail = f" ({str(error)[: 2 * _SHOWN]})" if str(error) else ""
            return Reading(None, wrong=f"{shown} is not valid{detail}")


@dataclass(frozen=True)
class Reading(Generic[V]):
    """What one annotation's text came to."""

    value: V | None
    wrong: str = ""
    ignored: Sequence[str] = ()


class Family:
    """The annotations under one prefix."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self._declared: dict[str, Annotation[Any]] = {}
        self._parameterised: list[Annotation[Any]] = []

    def __iter__(self) -> Iterator[Annotation[Any]]:
        return iter(self._declared.values())

    def declare(
        self,
        name: str,
        syntax: Syntax[V],
        help: str,
        default: str | None = None,
        merge: Merge = Merge.OWN,
        *,
        secret: bool = False,
        prefix: str | None = None,
        guard: GuardType | None = None,
    ) -> Annotation[V]:
        annotation = Annotation(prefix or self.prefix, name, syntax, help, default, merge, secret, guard)
        self._declared[annotation.stem] = annotation
        if "<" in name:
            self._parameterised.append(annotation)
        return annotation

    def find(self, key: str) -> Annotation[Any] | None:
        if key in self._declared:
            return self._declared[key]
        return next((annotation for annotation in self._parameterised if annotation.names(key)), None)

    def check_keys(self, obj: Object, problems: Problems, owner: Ref | None = None) -> None:
        """Warn the object, or the owner that uses it, of keys under the prefix that would have no effect."""
        suffix, warned = (f" of {obj.ref}", owner) if owner else ("", obj.ref)
        unknown = 0
        for key in obj.metadata.annotations:
            if not key.startswith(self.prefix):
                continue
            field = f"annotation {key}{suffix}"
            if self.find(key) is None:
                unknown += 1
                if unknown > _MOST_NAMED:  # finding the nearest name is slow
                    continue
                names = [known.name for known in self]
                nearest = difflib.get_close_matches(key.removeprefix(self.prefix), names, 1, 0)[0]
                problems.warn(warned, field, "there is no such annotation", f"The nearest is {self.prefix}{nearest}")


class Reader:
    """Reads from the first of `sources` that has the key. Problems are the owner's, wherever the key is.

    Each text is parsed once, however many paths and ports use it, so callers must not change what they are given.
    """

    def __init__(self, owner: Object, problems: Problems, sources: Sequence[Object] = ()) -> None:
        self.owner = owner
        self.problems = problems
        self._sources = sources or (owner,)
        self._is_lenient = False
        self._readings: dict[tuple[Annotation[Any], str], Reading[Any]] = {}

    def _copy(self) -> "Reader":
        reader = Reader(self.owner, self.problems, self._sources)
        reader._is_lenient = self._is_lenient
        reader._readings = self._readings
        return reader

    def under(self, *sources: Object) -> "Reader":
        """Returns a reader of these objects, the first of which wins. With none, it reads the owner."""
        reader = self._copy()
        reader._sources = sources or (self.owner,)
        return reader

    def reporting_to(self, problems: Problems) -> "Reader":
        reader = self._copy()
        reader.problems = problems
        return reader

    def lenient(self, is_lenient: bool = True) -> "Reader":
        """Returns a reader for which a malformed value is only a warning, for a setting that has no effect here."""
        reader = self._copy()
        reader._is_lenient = is_lenient
        return reader

    def warn_if_set(self, why_idle: str, *annotations: Annotation[Any]) -> None:
        for annotation in annotations:
            source = self._source(annotation.key())
            if source and source.metadata.annotations[annotation.key()]:
                self.warn(annotation, f"it has no effect, since {why_idle}", "Change that, or remove it")

    def _source(self, key: str) -> Object | None:
        for source in self._sources:
            if key in source.metadata.annotations:
                return source
        return None

    def has(self, annotation: Annotation[Any], parameter: str = "") -> bool:
        return self._source(annotation.key(parameter)) is not None

    def field(self, annotation: Annotation[Any], parameter: str = "") -> str:
        source = self._source(key := annotation.key(parameter))
        return f"annotation {key}" + (f" of {source.ref}" if source and source is not self.owner else "")

    def parameters(self, annotation: Annotation[Any]) -> set[str]:
        """Returns the parameters with which an annotation such as `actions.<name>` is used."""
        keys = (key for source in self._sources for key in source.metadata.annotations)
        return {key.removeprefix(annotation.stem) for key in keys if annotation.names(key)}

    def at(self, annotation: Annotation[Any], parameter: str = "") -> AbstractContextManager[None]:
        """Turns a ConfigError of the block into a problem of this annotation."""
        return self.problems.at(self.owner.ref, self.field(annotation, parameter))

    def error(self, annotation: Annotation[Any], wrong: str, remedy: str, parameter: str = "") -> None:
        self.problems.error(self.owner.ref, self.field(annotation, parameter), wrong, remedy)

    def warn(self, annotation: Annotation[Any], wrong: str, remedy: str, parameter: str = "") -> None:
        self.problems.warn(self.owner.ref, self.field(annotation, parameter), wrong, remedy)

    def get(self, annotation: Annotation[V], parameter: str = "") -> V | None:
        """Returns the value, or None if it is absent or malformed. A malformed one is reported."""
        source = self._source(key := annotation.key(parameter))
        if source is None:
            return None
        reading = self._reading(annotation, source.metadata.annotations[key])
        if reading.wrong:
            report = self.warn if self._is_lenient else self.error
            report(annotation, reading.wrong, f"Give {annotation.syntax.accepts}".replace("`", ""), parameter)
        elif reading.ignored:
            names = ", ".join(name[:_SHOWN] for name in reading.ignored)
            self.warn(annotation, f"the key {names} is unknown, or has no effect", "Correct or remove it", parameter)
        return reading.value

    def ignored_keys(self, annotation: Annotation[Any], parameter: str = "") -> Sequence[str]:
        """Returns the keys inside the annotation's JSON that are unknown."""
        source = self._source(key := annotation.key(parameter))
        return self._reading(annotation, source.metadata.annotations[key]).ignored if source else ()

    def _reading(self, annotation: Annotation[V], text: str) -> Reading[V]:
        if (annotation, text) not in self._readings:
            self._readings[annotation, text] = annotation.read(text)
        return self._readings[annotation, text]

    def get_or(self, annotation: Annotation[V], default: V, parameter: str = "") -> V:
        given = self.get(annotation, parameter)
        return default if given is None else given

    def value(self, annotation: Annotation[V], parameter: str = "") -> V:
        """Returns the value, or else the declared default."""
        given = self.get(annotation, parameter)
        return annotation.default_value() if given is None else given
