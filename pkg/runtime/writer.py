"""Every write to the cluster but the Lease's: checked against the fence first, and shown to the caches after."""

from pkg.k8s.api import Api, ApiError
from pkg.k8s.meta import Json, Kind, T
from pkg.k8s.names import ObjectName
from pkg.runtime.cache import Caches
from pkg.runtime.fence import Fence
from pkg.runtime.priority import RequeueAfter
from pkg.runtime.right_of_way import RIGHT_OF_WAY


class Writer:
    def __init__(self, api: Api, caches: Caches, fence: Fence) -> None:
        self._api = api
        self._caches = caches
        self._fence = fence

    def _written(self, kind: Kind[T], obj: T) -> T:
        RIGHT_OF_WAY.give()
        if kind in self._caches:
            self._caches[kind].assume(obj)
        return obj

    def get(self, kind: Kind[T], name: ObjectName) -> T | None:
        """Read past the caches."""
        return self._api.get(kind, name)

    def _before_write(self) -> None:
        RIGHT_OF_WAY.give()
        self._fence.check()

    def create(self, kind: Kind[T], body: Json) -> T:
        self._before_write()
        return self._written(kind, self._api.create(kind, body))

    def put(self, kind: Kind[T], body: Json) -> T:
        """Replace or create a whole object of our own."""
        self._before_write()
        try:
            return self._api.update(kind, ObjectName(body["metadata"]["namespace"], body["metadata"]["name"]), body)
        except ApiError as error:
            if error.status != 404:
                raise
        return self.create(kind, body)

    def patch(self, kind: Kind[T], obj: T, body: Json, *, status: bool = False, strategic: bool = False) -> T | None:
        """Patches the object, and returns None if it has gone.

        The patch carries the UID, so it cannot land on a new object with the same name.
        """
        self._before_write()
        body = body | {"metadata": body.get("metadata", {}) | {"uid": obj.metadata.uid}}
        try:
            return self._written(kind, self._api.patch(kind, obj.object_name, body, status=status, strategic=strategic))
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def delete(self, kind: Kind[T], name: ObjectName, uid: str | None = None) -> None:
        self._before_write()
        if remaining := self._api.delete(kind, name, uid):
            self._written(kind, remaining)

    def add_finalizer(self, kind: Kind[T], obj: T, finalizer: str, annotations: dict[str, str] | None = None) -> None:
        """Adds the finalizer, or raises RequeueAfter.

        When this returns, the object cannot vanish before we have cleaned up.
        """
        obj = self.newest(kind, obj)
        more = {"annotations": annotations} if annotations else {}
        if finalizer not in obj.metadata.finalizers and (
            obj.deleting or not self.set_finalizers(kind, obj, [*obj.metadata.finalizers, finalizer], more)
        ):
            raise RequeueAfter(0.1, f"{obj.ref} is being deleted")

    def remove_finalizer(self, kind: Kind[T], obj: T, finalizer: str, annotation: str | None = None) -> None:
        """Remove a finalizer, and with it an annotation of ours."""
        obj = self.newest(kind, obj)
        if finalizer in obj.metadata.finalizers:
            more = {"annotations": {annotation: None}} if annotation in obj.metadata.annotations else {}
            self.set_finalizers(kind, obj, [other for other in obj.metadata.finalizers if other != finalizer], more)

    def newest(self, kind: Kind[T], obj: T) -> T:
        cached = self._caches[kind].get(obj.key)
        return cached if cached and cached.metadata.uid == obj.metadata.uid else obj

    def set_finalizers(self, kind: Kind[T], obj: T, finalizers: list[str], more: Json) -> T | None:
        # A merge patch replaces the whole list, so it must fail if somebody else has changed the object.
        metadata = {"finalizers": finalizers, "resourceVersion": obj.metadata.resource_version} | more
        try:
            return self.patch(kind, obj, {"metadata": metadata})
        except ApiError as error:
            if error.status == 409:
                raise RequeueAfter(0.05, f"{obj.ref} changed meanwhile") from error
            raise
