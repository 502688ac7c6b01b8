"""The informer of pods. In a large cluster it leaves out the namespaces whose pods no binding can use.

A namespace is in use if it has a Service, a pod that endpoints name, or a pod with one of our readiness gates. One that
comes into use is listed at the very version that the watch has reached, so no event is lost or taken twice. Until then
its pods are missing from the cache, which the resolver allows for.
"""

import contextlib
import queue
import re
import threading
from collections.abc import Collection, Iterable, Iterator

import msgspec

from pkg.k8s.api import ApiError
from pkg.k8s.client import Client
from pkg.k8s.core import SERVICE, Service
from pkg.k8s.endpoints import EndpointSet, pod_keys
from pkg.k8s.meta import Kind, Struct, split_key
from pkg.k8s.names import is_dns_label
from pkg.k8s.pods import GATE_PREFIX, POD, Pod
from pkg.runtime.cache import Caches
from pkg.runtime.clock import backoff
from pkg.runtime.failures import report_unexpected
from pkg.runtime.informer import Informer, Query
from pkg.runtime.log import Log

log = Log("informer")
MOST_NAMESPACES = 100  # each costs a request, so with more in use one list of everything is quicker
_ONE: Query = {"limit": 1}
_GATE = GATE_PREFIX.encode()
_FIRST_NAMESPACE = re.compile(rb'"namespace":"([a-z0-9-]+)"')


class _Place(Struct, frozen=True):
    namespace: str
    resource_version: str


class _PlacedPod(Struct, frozen=True):
    metadata: _Place


class _PlacedEvent(Struct, frozen=True):
    type: str
    object: _PlacedPod


_placed_events = msgspec.json.Decoder(_PlacedEvent)


class PodInformer(Informer[Pod]):
    def __init__(
        self,
        client: Client,
        caches: Caches,
        endpoints: Kind[EndpointSet],
        *,
        page_size: int = 500,
        most_namespaces: int = MOST_NAMESPACES,
    ) -> None:
        super().__init__(client, caches[POD], page_size=page_size)
        self._services = caches[SERVICE]
        self._endpoints = caches[endpoints]
        self._most_namespaces = most_namespaces
        self._cached_namespaces: set[str] | None = None  # the namespaces whose pods the cache has; None for all
        self._wanted: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._unlisted: set[str] = set()  # taken from `_wanted`; a new list must not forget them
        self._services.subscribe(self._service_changed, replay=False)
        self._endpoints.subscribe(self._endpoints_changed, replay=False)

    def _service_changed(self, old: Service | None, new: Service | None, initial: bool) -> None:
        if new:
            self._want([new.namespace])

    def _endpoints_changed(self, old: EndpointSet | None, new: EndpointSet | None, initial: bool) -> None:
        if new and self._cached_namespaces is not None:
            self._want(_namespaces_named(new))

    def _want(self, namespaces: Iterable[str]) -> None:
        cached = self._cached_namespaces
        missing = [] if cached is None else [namespace for namespace in namespaces if namespace not in cached]
        for namespace in missing:
            self._wanted.put(namespace)
        if missing:  # only now, so that the informer sees how many there are
            self._interrupt()

    def _in_use(self) -> set[str]:
        namespaces = {service.namespace for service in self._services.all()}
        namespaces.update(
            namespace for endpoints in self._endpoints.all() for namespace in _namespaces_named(endpoints)
        )
        return namespaces | {pod.namespace for pod in self._cache.all() if pod.gates}

    def _list(self) -> Iterator[tuple[list[Pod], str]]:
        first = self._read_page(self._fetch(self._path, {}), self._path, {})
        in_use = self._choose() if first.token else None
        self._cached_namespaces = in_use
        if in_use is None:
            yield self._items_of(first, self._path, {}), first.version
            if first.token:
                yield from self._list_at(self._path, self._after(first, {}))
            return
        del first  # it takes megabytes, and has aged while we waited
        version = self._read_page(self._fetch(self._path, _ONE), self._path, _ONE).version
        yield [], version
        for namespace in sorted(in_use):
            yield from self._list_at(POD.path(namespace), _exactly_at(version))
        threading.Thread(target=self._find_gates, args=(in_use,), name="informer-gates", daemon=True).start()

    def _choose(self) -> set[str] | None:
        """The namespaces to list, or None for all."""
        while not (self._services.synced.wait(0.1) and self._endpoints.synced.wait(0.1)):
            if self._stopped.is_set():
                return None
        self._cached_namespaces = set()  # from here on, `_want` notes whatever `_in_use` comes too early to see
        in_use = self._in_use() | self._unlisted
        return in_use if len(in_use) <= self._most_namespaces else None

    def _watch(self) -> None:
        """Lists the namespaces that have come into use, and then watches.

        If it returns or fails with `_version` empty, everything is listed afresh.
        """
        self._unlisted |= {self._wanted.get() for _ in range(self._wanted.qsize())}
        if self._cached_namespaces is not None:
            version, self._version = self._version, ""
            if len(self._cached_namespaces | self._unlisted) > 2 * self._most_namespaces:
                return
            for namespace in sorted(self._unlisted - self._cached_namespaces):
                for pods, _ in self._list_at(POD.path(namespace), _exactly_at(version)):
                    self._cache.add(pods)
                self._cached_namespaces.add(namespace)
            self._version = version
        self._unlisted.clear()
        super()._watch()

    def _read_event(self, line: bytes) -> tuple[str, Pod | None]:
        """Of a pod that looks as if it is of no use, only enough is decoded to make sure."""
        cached = self._cached_namespaces
        if cached is not None and (likely := _FIRST_NAMESPACE.search(line)) and likely[1].decode() not in cached:
            with contextlib.suppress(ValueError):
                event = _placed_events.decode(line)
                if event.object.metadata.namespace not in cached and _GATE not in line:
                    self._version = event.object.metadata.resource_version
                    return event.type, None
        return super()._read_event(line)

    def _observe(self, obj: Pod, *, deleted: bool) -> None:
        if self._cached_namespaces is None or obj.namespace in self._cached_namespaces:
            super()._observe(obj, deleted=deleted)
        elif obj.gates and not deleted:
            self._want([obj.namespace])

    def _find_gates(self, cached: set[str]) -> None:
        """Searches the other namespaces for our readiness gates.

        A gate that names no binding must be opened in the end, so its pod must be in the cache.
        """
        failures = 0
        while self._cached_namespaces is cached and not self._stopped.is_set():  # a new list starts a search of its own
            try:
                self._want(self._namespaces_with_gates(cached.copy()))
                return
            except (ApiError, msgspec.DecodeError) as error:
                log.warning("cannot search the pods for readiness gates; will retry", error=error)
            except Exception:
                report_unexpected("informer", POD.name)
            failures += 1
            self._stopped.wait(backoff(failures, 0.5, 60))

    def _namespaces_with_gates(self, skipped: Collection[str]) -> Iterator[str]:
        """Only a page that spells a gate's prefix somewhere is decoded."""
        query: Query = {"fieldSelector": ",".join(f"metadata.namespace!={name}" for name in sorted(skipped))}
        while not self._stopped.is_set():
            data = self._fetch(self._path, query)
            page = self._read_page(data, self._path, query)
            if _GATE in data:
                yield from {pod.namespace for pod in self._items_of(page, self._path, query) if pod.gates}
            if not page.token:
                return
            query = self._after(page, query)
            del data, page


def _namespaces_named(endpoints: EndpointSet) -> set[str]:
    """Returns the namespaces of the endpoints' pods.

    Invalid names are dropped: a targetRef is a user's text, and its namespace goes into a URL.
    """
    return set(filter(is_dns_label, {split_key(key)[0] for key in pod_keys(endpoints)}))


def _exactly_at(version: str) -> Query:
    return {"resourceVersion": version, "resourceVersionMatch": "Exact"}
