"""Objects that are watched one by one, by name: we may not list Secrets, and do not want them all in memory."""

import threading
from collections.abc import Callable
from typing import Any

from pkg.k8s.client import Client
from pkg.k8s.meta import Kind, T
from pkg.k8s.names import ObjectName
from pkg.runtime.cache import Cache
from pkg.runtime.informer import Informer


class NamedWatches:
    def __init__(self, client: Client, changed: Callable[[Kind[Any], Any, Any, bool], None]) -> None:
        self._client = client
        self._changed = changed
        self._lock = threading.Lock()
        self._watches: dict[tuple[Kind[Any], str], tuple[Informer[Any], Cache[Any]]] = {}

    def get(self, kind: Kind[T], name: ObjectName) -> T | None:
        key = str(name)
        watch = self._watches.get((kind, key))
        if watch and watch[1].synced.is_set():
            cached: T | None = watch[1].get(key)
            return cached
        obj = self._client.get(kind, name)  # unlike the informer, this tells the caller when it is forbidden
        with self._lock:
            if (kind, key) not in self._watches:
                cache = Cache(kind)
                if obj:
                    cache.observe(obj)  # so that the first list reports only a real difference
                cache.subscribe(lambda old, new, _: self._changed(kind, old, new, False), replay=False)
                informer = Informer(self._client, cache, name.namespace, only=name)
                self._watches[kind, key] = informer, cache
                informer.start()
        return obj

    def keep_only(self, wanted: Callable[[Kind[Any], str], bool]) -> None:
        with self._lock:
            for entry in [entry for entry in self._watches if not wanted(*entry)]:
                self._watches.pop(entry)[0].stop()
