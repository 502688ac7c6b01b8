"""Keeps a cache equal to the API server: a paged list, then a watch, and a new list when the watch has expired."""

import queue
import random
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

import msgspec

from pkg.k8s.api import PROTOBUF_MAGIC, ApiError
from pkg.k8s.client import Client, Stream
from pkg.k8s.decoding import decode_json, read_object
from pkg.k8s.meta import Meta, Page, Struct, T
from pkg.k8s.names import ObjectName
from pkg.runtime.cache import Cache
from pkg.runtime.clock import backoff
from pkg.runtime.failures import report_unexpected
from pkg.runtime.log import Log

log = Log("informer")
W = TypeVar("W")
_GONE = 410
_MOST_CRASHES = 5


class _ListMeta(Struct, frozen=True):
    resource_version: str = ""
    token: str = msgspec.field(default="", name="continue")


class _Page(msgspec.Struct, Generic[W]):
    metadata: _ListMeta
    items: list[W] | None = None


class _Event(msgspec.Struct, Generic[W], gc=False):
    type: str
    object: W


class _Bare(Struct, frozen=True):
    """A bookmark or an error."""

    metadata: Meta = Meta()
    code: int = 0
    message: str = ""


_events = msgspec.json.Decoder(_Event[msgspec.Raw])
_bare = msgspec.json.Decoder(_Bare)
_raw_pages = msgspec.json.Decoder(_Page[msgspec.Raw])


class Informer(Generic[T]):
    def __init__(
        self,
        client: Client,
        cache: Cache[T],
        namespace: str = "",
        *,
        only: ObjectName | None = None,
        page_size: int = 1000,
        silence: float = 75,
        discovery_period: float = 10,
    ) -> None:
        """`silence` is longer than the server's minute between bookmarks. An optional kind may lack its CRD."""
        self._client = client
        self._cache = cache
        self.kind = cache.kind
        self._path = self.kind.path(namespace)
        self._selector = {"fieldSelector": f"metadata.name={only.name}"} if only else {}
        self._page_size = page_size
        self._silence = silence
        self._discovery_period = discovery_period
        self._pages = msgspec.json.Decoder(_Page[self.kind.wire_type])  # type: ignore[name-defined]
        self._changes = msgspec.json.Decoder(_Event[self.kind.wire_type])  # type: ignore[name-defined]
        self._stopped = threading.Event()
        self._stream: Stream | None = None
        self._version = ""
        self._failures = 0
        self._crashes = 0  # unexpected errors since the last event
        self._relists: queue.SimpleQueue[threading.Event] = queue.SimpleQueue()  # asked for, and not yet begun
        self._woken = threading.Event()
        self.served = not self.kind.optional
        self.thread = threading.Thread(target=self._run, name=f"informer-{self.kind.plural}", daemon=True)

    def start(self) -> None:
        self.thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._interrupt()

    def relist(self) -> threading.Event:
        """List afresh. The event is set once the cache is at least as new as the API server is now."""
        done = threading.Event()
        self._relists.put(done)
        self._interrupt()
        return done

    @property
    def broken(self) -> bool:
        """It keeps failing for a reason that waiting will not mend."""
        return self._crashes >= _MOST_CRASHES

    def _interrupt(self) -> None:
        self._woken.set()
        if stream := self._stream:
            stream.interrupt()

    def list_once(self) -> bool:
        """Fill the cache on this thread, with no watch. False if the kind has no CRD."""
        try:
            self._cache.replace(self._list())
        except ApiError as error:
            if error.status != 404 and not (error.status == 403 and self.kind.optional):
                raise
            self._cache.replace([])
            self._cache.readable = False
        return self._cache.readable

    def _run(self) -> None:
        waiting: list[threading.Event] = []
        while not self._stopped.is_set():
            self._woken.clear()
            while not self._relists.empty():
                waiting.append(self._relists.get())
                self._version = ""
            try:
                if self.served or self._discover():
                    self._version = self._version or self._cache.replace(self._list())
                _set_all(waiting)
                if self.served:
                    self._watch()
                else:
                    self._pause(self._discovery_period)
            except (ApiError, msgspec.DecodeError) as error:
                self._recover(error, waiting)
            except Exception:
                report_unexpected("informer", self.kind.name)
                self._crashes += 1
                self._version = ""
                self._pause(backoff(self._crashes, 0.1, 10))

    def _pause(self, seconds: float) -> None:
        if not self._stopped.is_set():
            self._woken.wait(seconds)

    def _discover(self) -> bool:
        if self._client.serves(self.kind):
            self._cache.synced.clear()  # from here on, the empty cache would be a partial view
            self.served = self._cache.readable = True
        else:
            self._cache.readable = False
            self._cache.replace([])
        return self.served

    def _recover(self, error: Exception, waiting: list[threading.Event]) -> None:
        status = error.status if isinstance(error, ApiError) else 0
        if self._stopped.is_set() or self._woken.is_set():
            return
        # A version that is "too large" comes from a store that was restored, or from a server that lags.
        if status in (_GONE, 404) or "Too large resource version" in str(error):
            self._version = ""
        self._failures += 1
        if status in (403, 404) and self.kind.optional:
            self.served = self._cache.readable = False
            self._version = ""
            self._cache.synced.set()
            _set_all(waiting)
            if status == 403:
                log.warning("may not list a kind, so what depends on it is left as it is", kind=self.kind.name)
                self._pause(self._discovery_period * 6)
        elif status == 404:
            log.error("a CRD is missing: apply config/crds", kind=self.kind.name)
        elif status != _GONE:
            log.warning("cannot watch; will retry", kind=self.kind.name, error=error)
        self._pause(backoff(self._failures, 0.1, 10) * random.uniform(0.5, 1))

    def _list(self) -> Iterator[tuple[list[T], str]]:
        """Yields each page's objects, with the list's version.

        The next page is fetched while the caller stores this one.
        """
        token = ""
        with ThreadPoolExecutor(1) as ahead:
            following: Future[bytes] | None = ahead.submit(self._fetch, token)
            while following:
                page = self._read_page(following.result(), token)
                following = ahead.submit(self._fetch, page.token) if page.token else None
                yield self._items_of(page, token), page.version
                token = page.token
                del page  # it takes megabytes

    def _read_page(self, data: bytes, token: str) -> Page:
        if self.kind.protobuf and data.startswith(PROTOBUF_MAGIC):
            try:
                return self.kind.protobuf(data)
            except ValueError:
                return self._read_again_as_json(token)
        return self._read_json(data)

    def _items_of(self, page: Page, token: str) -> list[T]:
        try:
            return list(page.items)
        except ValueError:
            return list(self._read_again_as_json(token).items)

    def _read_again_as_json(self, token: str) -> Page:
        """For a page whose protobuf cannot be read, which may show at once or only among its items."""
        return self._read_json(self._fetch(token, json=True))

    def _read_json(self, data: bytes) -> Page:
        try:
            page = decode_json(self._pages, data)
            objects = [self.kind.slim(wire_object) for wire_object in page.items or ()]
        except ValueError:
            page = decode_json(_raw_pages, data)
            objects = [read_object(self.kind, raw) for raw in page.items or ()]
        return Page(objects, page.metadata.resource_version, page.metadata.token)

    def _fetch(self, token: str, json: bool = False) -> bytes:
        """Fetches the page that the token asks for, or with none the first."""
        query: dict[str, str | int] = {"limit": self._page_size, **self._selector}
        if token:
            query["continue"] = token
        seconds, protobuf = max(self._silence, 5), self.kind.protobuf is not None and not json
        return self._client.request("GET", self._path, query=query, seconds=seconds, protobuf=protobuf)

    def _watch(self) -> None:
        query: dict[str, str | int] = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            # The server ends the watch before our read times out, so even a kind with no bookmarks is never silent.
            "timeoutSeconds": max(1, int(self._silence * random.uniform(0.6, 0.9))),
            **self._selector,
        }
        self._stream = self._client.watch(self._path, query, self._silence)
        if self._stopped.is_set() or self._woken.is_set():
            self._stream.interrupt()
        for line in self._stream:
            happened, obj = self._read_event(line)
            if obj:
                self._version = obj.metadata.resource_version
                self._cache.observe(obj, deleted=happened == "DELETED")
            self._failures = 0
            self._crashes = 0
        self._pause(0.05)  # a proxy that ends every watch at once must not make us spin

    def _read_event(self, line: bytes) -> tuple[str, T | None]:
        try:
            change = decode_json(self._changes, line)
            if change.type not in ("ERROR", "BOOKMARK"):
                return change.type, self.kind.slim(change.object)
        except ValueError:
            pass
        event = decode_json(_events, line)
        if event.type == "ERROR":
            failure = _bare.decode(event.object)
            raise ApiError(failure.code, failure.message)
        if event.type == "BOOKMARK":
            self._version = _bare.decode(event.object).metadata.resource_version
            return event.type, None
        return event.type, read_object(self.kind, event.object)


def _set_all(events: list[threading.Event]) -> None:
    while events:
        events.pop().set()
