"""Events, written in the background. Repeating one costs nothing until it is about to expire."""

import itertools
import threading
from dataclasses import dataclass

from pkg.k8s.api import ApiError
from pkg.k8s.core import EVENT
from pkg.k8s.meta import Json, Object, timestamp
from pkg.runtime.cache import Caches
from pkg.runtime.clock import Clock
from pkg.runtime.log import Log
from pkg.runtime.priority import Priority
from pkg.runtime.workers import Result, Workers
from pkg.runtime.writer import Writer

log = Log("event")
_REPEAT_AFTER = 30 * 60  # the API server drops an event after an hour
_REMEMBERED = 4096
_BACKLOG = 2000
_MESSAGE_LIMIT = 1024


@dataclass
class _Unsent:
    body: Json
    attempts: int = 0


class Events:
    def __init__(self, caches: Caches, writer: Writer, clock: Clock) -> None:
        self._writer = writer
        self._clock = clock
        self._versions = {cache.kind.name: cache.kind.api_version for cache in caches}
        self._lock = threading.Lock()
        self._recorded: dict[tuple[str, str, str], float] = {}
        self._unsent: dict[str, _Unsent] = {}
        self._serial = itertools.count(int(clock.now() * 1e9))
        self.workers = Workers("events", self._send, clock, count=1)

    def normal(self, obj: Object, reason: str, message: str) -> None:
        self._record(obj, "Normal", reason, message)

    def warning(self, obj: Object, reason: str, message: str) -> None:
        if self._record(obj, "Warning", reason, message):
            log.warning(message[:_MESSAGE_LIMIT], object=obj.ref, reason=reason)

    def forget(self, obj: Object, *reasons: str) -> None:
        """Forgets the object's events with these reasons, so that the next are not taken for repeats."""
        with self._lock:
            for uid, reason, message in list(self._recorded):
                if uid == obj.metadata.uid and reason in reasons:
                    del self._recorded[uid, reason, message]

    def _record(self, obj: Object, severity: str, reason: str, message: str) -> bool:
        message = message[:_MESSAGE_LIMIT]
        now, identity = self._clock.now(), (obj.metadata.uid, reason, message)
        with self._lock:
            if now - self._recorded.get(identity, 0) < _REPEAT_AFTER or len(self._unsent) >= _BACKLOG:
                return False
            self._recorded.pop(identity, None)
            self._recorded[identity] = now
            if len(self._recorded) > _REMEMBERED:
                del self._recorded[next(iter(self._recorded))]
            name = f"{obj.name[:230].rstrip('.-')}.{next(self._serial):x}"
            involved = {"apiVersion": self._versions[obj.KIND], "kind": obj.KIND, "name": obj.name}
            self._unsent[name] = _Unsent(
                {
                    "metadata": {"name": name, "namespace": obj.namespace or "default"},
                    "involvedObject": involved | {"namespace": obj.namespace, "uid": obj.metadata.uid},
                    "type": severity,
                    "reason": reason,
                    "message": message,
                    "source": {"component": "lbc"},
                    "firstTimestamp": timestamp(now),
                    "lastTimestamp": timestamp(now),
                    "count": 1,
                }
            )
        self.workers.queue.add(name, Priority.EDIT)
        return True

    def _send(self, name: str) -> Result:
        event = self._unsent[name]
        event.attempts += 1
        try:
            self._writer.create(EVENT, event.body)
        except ApiError as error:
            if not 400 <= error.status < 429 and event.attempts < 10:
                return Result(failed=True)
            log.debug("dropped an event", error=error)  # its namespace is being deleted, as a rule
        del self._unsent[name]
        return Result()
