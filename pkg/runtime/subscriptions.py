"""One leadership's handlers on the caches, so that all of them can be ended together."""

from collections.abc import Callable
from functools import partial

from pkg.k8s.client import Client
from pkg.k8s.meta import Kind, T
from pkg.k8s.pods import POD
from pkg.runtime.cache import Caches, Handler
from pkg.runtime.named_watches import NamedWatches
from pkg.runtime.view import Dependencies, Fetch, OnEdit


class Subscriptions:
    def __init__(self, caches: Caches, fetch: Fetch, watch_client: Client | None) -> None:
        """`fetch` reads what has no cache. With a `watch_client`, what is read so is watched too."""
        self.caches = caches
        self._named = NamedWatches(watch_client, self._named_changed) if watch_client else None
        self._fetch: Fetch = self._named.get if self._named else fetch
        self._dependencies: list[Dependencies] = []
        self._cancels: list[Callable[[], None]] = []

    def subscribe(self, kind: Kind[T], handler: Handler[T], *, replay: bool = True) -> Callable[[], None]:
        """When this returns, the handler has processed every cached object. It hears of changes until `close`."""
        self._cancels.append(self.caches[kind].subscribe(handler, replay=replay))
        return self._cancels[-1]

    def dependencies(self, wake: Callable[[str, bool], None], on_edit: OnEdit | None = None) -> Dependencies:
        """Views for one queue's keys. Pods are left out: they have their own watcher."""
        dependencies = Dependencies(self.caches, self._fetch, wake, on_edit)
        self._dependencies.append(dependencies)
        for cache in self.caches:
            if cache.kind is not POD:
                self.subscribe(cache.kind, partial(dependencies.changed, cache.kind), replay=False)
        return dependencies

    def _named_changed(self, kind: Kind[T], old: T | None, new: T | None, initial: bool) -> None:
        for dependencies in self._dependencies:
            dependencies.changed(kind, old, new, initial)

    def drop_unread_watches(self) -> None:
        if self._named:
            self._named.keep_only(
                lambda kind, key: any(dependencies.is_read(kind, key) for dependencies in self._dependencies)
            )

    def close(self) -> None:
        for cancel in self._cancels:
            cancel()
        if self._named:
            self._named.keep_only(lambda kind, key: False)
