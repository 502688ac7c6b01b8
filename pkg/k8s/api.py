"""What the pipeline needs of an API server. `client` talks to a real one; the tools have one in memory."""

from typing import Protocol

from pkg.k8s.meta import Json, Kind, T
from pkg.k8s.names import ObjectName

PROTOBUF_MAGIC = b"k8s\0"  # starts an answer that is not JSON


class ApiError(Exception):
    """The API server refused a request, or (status 0) could not be reached."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def transient(self) -> bool:
        """Whether trying again may help.

        Anything else is a refusal: by validation, RBAC, a quota or a policy engine.
        """
        return self.status in (0, 401, 408, 409, 429) or self.status >= 500


class Api(Protocol):
    def get(self, kind: Kind[T], name: ObjectName) -> T | None: ...

    def create(self, kind: Kind[T], body: Json) -> T: ...

    def update(self, kind: Kind[T], name: ObjectName, body: Json) -> T: ...

    def patch(
        self, kind: Kind[T], name: ObjectName, body: Json, *, status: bool = False, strategic: bool = False
    ) -> T: ...

    def delete(self, kind: Kind[T], name: ObjectName, uid: str | None = None) -> T | None:
        """Returns the object if finalizers keep it. A missing object is no error."""


def merge_patch(old: Json, new: Json) -> Json:
    """The JSON merge patch that turns one into the other."""
    patch: Json = dict.fromkeys(old.keys() - new.keys())
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            if inner := merge_patch(old[key], value):
                patch[key] = inner
        elif old.get(key) != value:
            patch[key] = value
    return patch
