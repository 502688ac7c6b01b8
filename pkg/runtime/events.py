"""Events, written in the background. Repeating one costs nothing until it is about to expire.

One that is insisted on is never taken for a repeat, and is tried until the API server takes it.
"""

import itertools
import threading
from dataclasses import dataclass

import msgspec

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
_MOST_ATTEMPTS = 10
_MOST_INSISTENT_ATTEMPTS = 200  # about an hour
_MOST_INSISTENT_BYTES = 8_000_000  # of those that wait


@dataclass
class _Unsent:
    body: Json
    insistent_bytes: int = 0  # its size, if it is insisted on
    attempts: int = 0


class Events:
    def __init__(self, caches: Caches, writer: Writer, clock: Clock, own_namespace: str) -> None:
        self._own_namespace = own_namespace
        self._insistent_bytes = 0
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

    def insist(self, obj: Object, severity: str, reason: str, message: str, metadata: Json, at: float) -> bool:
        """Returns False if too many are waiting for the API server to take this one too."""
        body = self._body(obj, severity, reason, message[:_MESSAGE_LIMIT], at)
        body["metadata"] |= metadata
        size = len(msgspec.json.encode(body))
        with self._lock:
            if self._insistent_bytes + size > _MOST_INSISTENT_BYTES:
                return False
            self._insistent_bytes += size
        self._enqueue(_Unsent(body, size))
        return True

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
        self._enqueue(_Unsent(self._body(obj, severity, reason, message, now)))
        return True

    def _body(self, obj: Object, severity: str, reason: str, message: str, at: float) -> Json:
        name = f"{obj.name[:230].rstrip('.-')}.{next(self._serial):x}"
        involved = {"apiVersion": self._versions[obj.KIND], "kind": obj.KIND, "name": obj.name}
        return {
            "metadata": {"name": name, "namespace": obj.namespace or "default"},
            "involvedObject": involved | {"namespace": obj.namespace, "uid": obj.metadata.uid},
            "type": severity,
            "reason": reason,
            "message": message,
            "source": {"component": "lbc"},
            "firstTimestamp": timestamp(at),
            "lastTimestamp": timestamp(at),
            "count": 1,
        }

    def _enqueue(self, event: _Unsent) -> None:
        name = event.body["metadata"]["name"]
        self._unsent[name] = event
        self.workers.queue.add(name, Priority.EDIT)

    def _send(self, name: str) -> Result:
        event = self._unsent[name]
        event.attempts += 1
        try:
            self._writer.create(EVENT, event.body)
        except ApiError as error:
            if self._is_worth_another_try(event, error):
                return Result(failed=True)
            if error.status != 409:  # else an earlier attempt has succeeded, and its answer was lost
                (log.warning if event.insistent_bytes else log.debug)("dropped an event", error=error)
        with self._lock:
            self._insistent_bytes -= self._unsent.pop(name).insistent_bytes
        return Result()

    def _is_worth_another_try(self, event: _Unsent, error: ApiError) -> bool:
        if error.transient and error.status != 409:
            return event.attempts < (_MOST_INSISTENT_ATTEMPTS if event.insistent_bytes else _MOST_ATTEMPTS)
        metadata = event.body["metadata"]
        if not event.insistent_bytes or error.status == 409 or metadata["namespace"] == self._own_namespace:
            return False
        # Its namespace is being deleted, as a rule. Only with these fields may an event be in another than its object.
        metadata["namespace"] = self._own_namespace
        event.body |= {
            "eventTime": event.body["lastTimestamp"].replace("Z", ".000000Z"),
            "action": event.body["reason"],
            "reportingComponent": "lbc",
            "reportingInstance": "lbc",
        }
        return True
