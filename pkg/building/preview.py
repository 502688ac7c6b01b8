"""A context for building from the caches alone, with no call to AWS or to the API server."""

from typing import Any

from pkg.building.context import AssumedFacts, Context
from pkg.k8s.core import SECRET, Secret
from pkg.k8s.meta import Kind, Meta, Object, T
from pkg.k8s.names import ObjectName
from pkg.model.settings import Settings
from pkg.runtime.cache import Caches
from pkg.runtime.view import View


class _Preview(View):
    """The caches as they would be with one object stored. Every Secret is taken to be in order."""

    def __init__(self, caches: Caches, settings: Settings, pending: Object | None = None) -> None:
        super().__init__(caches, self._secret)
        self._pending, self._label = pending, settings.required_secrets_label

    def _secret(self, kind: Kind[Any], name: ObjectName) -> Secret | None:
        label, _, value = self._label.partition("=")
        data = {"clientID": b"assumed", "clientSecret": b"assumed"}
        return Secret(Meta(name.name, name.namespace, labels={label: value}), data) if kind is SECRET else None

    def _get(self, kind: Kind[T], key: str) -> T | None:
        pending = self._pending
        return pending if isinstance(pending, kind.type) and pending.key == key else super()._get(kind, key)

    def _find(self, kind: Kind[T], index: str, value: str) -> list[T]:
        cached = super()._find(kind, index, value)
        pending = self._pending
        if not isinstance(pending, kind.type):
            return cached
        matches = [obj for obj in cached if obj.key != pending.key]
        if value in kind.indexes[index](pending):
            matches.append(pending)
        return matches


def context_for(caches: Caches, settings: Settings, pending: Object | None = None) -> Context:
    """Returns a context that sees the caches as if `pending` were stored, and assumes the facts about AWS."""
    return Context(settings, _Preview(caches, settings, pending), AssumedFacts(), waits=False, reads_secrets=False)
