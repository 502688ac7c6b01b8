"""An API server in memory, for `lbc plan`: versions, generations, finalizers and merge patches, and no more."""

import itertools
from collections.abc import Callable
from typing import Any

import msgspec

from pkg.k8s.api import ApiError
from pkg.k8s.meta import Json, Kind, T
from pkg.k8s.names import ObjectName

EPOCH = "2000-01-01T00:00:00Z"


def merged(old: Any, patch: Any) -> Any:
    """Applies a JSON merge patch (RFC 7386), in which null deletes a field."""
    if not isinstance(patch, dict):
        return patch
    result = dict(old) if isinstance(old, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value)
    return result


def key_of(body: Json) -> str:
    metadata = body["metadata"]
    return f"{metadata.get('namespace', '')}/{metadata['name']}".lstrip("/")


class MemoryApi:
    def __init__(self, changed: Callable[[Kind[Any], Any, bool], None]) -> None:
        """`changed` gets the kind, the object, and whether it was deleted."""
        self._changed = changed
        self._versions = itertools.count(1)
        self._bodies: dict[tuple[Kind[Any], str], Json] = {}

    def _store(self, kind: Kind[T], key: str, body: Json) -> T:
        old = self._bodies.get((kind, key), {})
        generation = old.get("metadata", {}).get("generation", 0)
        if old.get("spec") != body.get("spec"):
            generation += 1
        metadata = {"uid": f"{kind.name}/{key}", "creationTimestamp": EPOCH} | body["metadata"]
        metadata |= {"resourceVersion": str(next(self._versions)), "generation": generation}
        self._bodies[kind, key] = body = body | {"metadata": metadata}
        if gone := "deletionTimestamp" in metadata and not metadata.get("finalizers"):
            del self._bodies[kind, key]
        obj = kind.decode(msgspec.json.encode(body))
        self._changed(kind, obj, gone)
        return obj

    def body(self, kind: Kind[Any], key: str) -> Json | None:
        return self._bodies.get((kind, key))

    def get(self, kind: Kind[T], name: ObjectName) -> T | None:
        body = self.body(kind, str(name))
        return kind.decode(msgspec.json.encode(body)) if body else None

    def put(self, kind: Kind[T], body: Json) -> T:
        """Create or replace."""
        return self._store(kind, key_of(body), body)

    def create(self, kind: Kind[T], body: Json) -> T:
        if self.body(kind, key_of(body)):
            raise ApiError(409, f"{kind.name} {key_of(body)} exists")
        return self.put(kind, body)

    def _existing(self, kind: Kind[Any], key: str) -> Json:
        if (body := self.body(kind, key)) is None:
            raise ApiError(404, f"there is no {kind.name} {key}")
        return body

    def update(self, kind: Kind[T], name: ObjectName, body: Json) -> T:
        self._existing(kind, str(name))
        return self._store(kind, str(name), body)

    def patch(self, kind: Kind[T], name: ObjectName, body: Json, *, status: bool = False, strategic: bool = False) -> T:
        return self._store(kind, str(name), merged(self._existing(kind, str(name)), body))

    def delete(self, kind: Kind[T], name: ObjectName, uid: str | None = None) -> T | None:
        if self.body(kind, str(name)):
            self.patch(kind, name, {"metadata": {"deletionTimestamp": EPOCH}})
        return self.get(kind, name)
