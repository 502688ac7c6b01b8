"""A user's edit of an object, and the field manager that made it.

The caches keep no `managedFields`, which would be most of their memory. They are read once for each edit that leads to
a write.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from pkg.annotations import own
from pkg.journal.record import Why
from pkg.k8s.api import ApiError
from pkg.k8s.core import Namespace
from pkg.k8s.ingress import IngressClass
from pkg.k8s.meta import Json, Kind, Meta, Object, Struct, seconds_of
from pkg.k8s.status_annotation import has_finalizer, is_read, was_edited
from pkg.runtime.view import Fetch

_OUR_MANAGER = "lbc"
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_NO_SETTINGS = {own.STATUS.key(), own.MEMBER_OF.key(), own.RESYNC.key()}
SECONDS_TO_HEAR = 5  # of an edit; a manager's time is in whole seconds, and by the API server's clock


class Author(NamedTuple):
    manager: str = ""
    is_certain: bool = False


@dataclass(eq=False)
class Edit:
    obj: Object
    why: Why
    heard_at: float = 0  # 0 if it was made before we looked
    annotations: frozenset[str] = frozenset()  # the keys that it has set
    changes_body: bool = False
    follows_another: bool = False  # the object was edited so shortly before that managers' times cannot tell them apart
    author: Author | None = None  # once it has been read


def edit_between(old: Object | None, new: Object | None, now: float) -> Edit | None:
    """Returns None if nothing has changed that a stack is built from."""
    if old and (new is None or (new.deleting and not old.deleting)):
        return Edit(old, Why.DELETION, now)
    assert new
    if old is None or old.metadata.uid != new.metadata.uid:
        return Edit(new, Why.CREATION, now, changes_body=True)
    before, after = old.metadata.annotations, new.metadata.annotations
    keys = {key for key, _ in before.items() ^ after.items() if is_read(key)} - _NO_SETTINGS
    changes_body = old.body() != new.body()
    is_selected_by_metadata = isinstance(new, Namespace | IngressClass)
    if keys or changes_body or is_selected_by_metadata:
        return Edit(new, Why.EDIT, now, frozenset(keys & after.keys()), changes_body)
    return None


def edit_before_first_pass(obj: Object) -> Edit | None:
    """Returns the edit that the object's status shows to be unfinished."""
    if obj.deleting:
        return Edit(obj, Why.DELETION)
    if not has_finalizer(obj):
        return Edit(obj, Why.CREATION, changes_body=True)
    return Edit(obj, Why.EDIT) if was_edited(obj) else None


class ManagedFields(Struct, frozen=True):
    manager: str = ""
    time: str | None = None
    subresource: str = ""
    fields_v1: Json = {}
    operation: str = ""

    def has_annotation(self, key: str) -> bool:
        return f"f:{key}" in self.fields_v1.get("f:metadata", {}).get("f:annotations", {})

    @property
    def has_body(self) -> bool:
        return "f:spec" in self.fields_v1 or "f:data" in self.fields_v1

    @property
    def dates_removals(self) -> bool:
        """Whether its time moves when it only removes a field. That of a patch, an edit or a replace does not."""
        return self.operation == "Apply" or self.has_annotation(_LAST_APPLIED)

    @property
    def is_a_users(self) -> bool:
        """Whether it has more than a status and finalizers, and is not our own."""
        has_settings = self.has_body or self.fields_v1.get("f:metadata", {}).keys() - {"f:finalizers"}
        return bool(has_settings) and not self.subresource and self.manager != _OUR_MANAGER


class _ManagedMeta(Meta, frozen=True):
    managed_fields: tuple[ManagedFields, ...] = ()


class _Managed(Object, frozen=True):
    """An object of any kind, of which only the metadata is decoded."""

    KIND = "PartialObjectMetadata"
    metadata: _ManagedMeta


def read_author(edit: Edit, kind: Kind[Any], fetch: Fetch) -> Author:
    """Reads the object from the API server. If it has gone or cannot be read, the author stays unknown."""
    try:
        managed = fetch(Kind(_Managed, kind.api_version, kind.plural, kind.namespaced), edit.obj.object_name)
    except ApiError:
        return Author()
    if managed is None or managed.metadata.uid != edit.obj.metadata.uid:
        return Author()
    return author_among(edit, managed.metadata.managed_fields)


def author_among(edit: Edit, managers: tuple[ManagedFields, ...]) -> Author:
    """Kubernetes records who has set a field, and when each manager last applied. It records no deletion."""
    users = [manager for manager in managers if manager.is_a_users]
    setters = [manager for manager in users if any(map(manager.has_annotation, edit.annotations))]
    if not setters and edit.changes_body:
        since = edit.heard_at - SECONDS_TO_HEAR if edit.why is Why.EDIT else 0
        setters = [manager for manager in users if manager.has_body and seconds_of(manager.time) >= since]
    if not setters and edit.why is Why.EDIT and edit.heard_at and not edit.follows_another:
        appliers = (manager for manager in users if manager.dates_removals)
        setters = [manager for manager in appliers if abs(seconds_of(manager.time) - edit.heard_at) <= SECONDS_TO_HEAR]
    candidates = setters or users
    latest = max((seconds_of(manager.time) for manager in candidates), default=0)
    names = sorted({manager.manager for manager in candidates if seconds_of(manager.time) == latest})
    return Author(" or ".join(names[:3]), is_certain=bool(setters))
