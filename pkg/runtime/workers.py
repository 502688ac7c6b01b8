"""Workers that feed a queue's keys to a reconciler.

A reconciler takes a key and returns a Result. It is level-based: it never sees the event, only what exists now.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from pkg.runtime import metrics
from pkg.runtime.clock import Clock, backoff
from pkg.runtime.failures import report_unexpected
from pkg.runtime.fence import NotLeader
from pkg.runtime.priority import Priority, RequeueAfter, Urgency, working_at
from pkg.runtime.queue import Queue
from pkg.runtime.right_of_way import RIGHT_OF_WAY

MAX_BACKOFF = 20.0


@dataclass(frozen=True)
class Result:
    requeue_after: float | None = None
    failed: bool = False  # come back with a growing delay; the reconciler has reported why
    debounce: float = 0


def soonest(*delays: float | None) -> float | None:
    return min((delay for delay in delays if delay is not None), default=None)


class Workers:
    def __init__(
        self, name: str, reconcile: Callable[[str], Result], clock: Clock, count: int, max_backoff: float = MAX_BACKOFF
    ) -> None:
        """`count` workers serve anything; one more is kept free of background work."""
        self.name = name
        self._reconcile = reconcile
        self._max_backoff = max_backoff
        self._metrics = metrics.WorkerMetrics(name, count, lambda: len(self.queue), self.running_for)
        self.queue = Queue(clock, count, self._metrics.added)
        self._failures: dict[str, int] = {}
        self._started: dict[str, float] = {}
        self.threads = [threading.Thread(target=self._run, name=name, daemon=True) for _ in range(count + 1)]

    def start(self) -> None:
        for thread in self.threads:
            thread.start()

    def running_for(self) -> list[float]:
        """Seconds that each pass in progress has taken."""
        return [time.monotonic() - since for since in list(self._started.values())]

    def step(self) -> bool:
        """Do one key's pass on this thread, if one is ready."""
        if taken := self.queue.take(block=False):
            self._process(*taken)
        return taken is not None

    def _run(self) -> None:
        while taken := self.queue.take():
            self._process(*taken)

    def _process(self, key: str, urgency: Urgency, waited: float) -> None:
        self._started[key] = time.monotonic()
        result = self._attempt(key, urgency)
        took = time.monotonic() - self._started.pop(key)
        self._metrics.finished(key, result.failed, result.requeue_after is not None, waited, took)
        delay = result.requeue_after
        if result.failed:
            self._failures[key] = self._failures.get(key, 0) + 1
            delay = soonest(delay, backoff(self._failures[key], 0.1, self._max_backoff))
        else:
            self._failures.pop(key, None)
        if delay is not None:
            # What is left over is a change in progress, whatever began it; only repeated failure lowers it.
            failing = self._failures.get(key, 0) > 5
            priority = Priority.EDIT if failing else min(max(urgency.priority, Priority.ENDPOINTS), Priority.EDIT)
            self.queue.add_after(key, priority, delay)
        self.queue.done(key, result.debounce)

    def _attempt(self, key: str, urgency: Urgency) -> Result:
        try:
            with working_at(urgency):
                RIGHT_OF_WAY.give()
                return self._reconcile(key)
        except RequeueAfter as later:
            return Result(requeue_after=later.seconds)
        except NotLeader:
            return Result(requeue_after=1)  # the lease may yet be renewed; if not, this queue is closed
        except Exception:
            self._metrics.crashed()
            report_unexpected(self.name, key)
            return Result(failed=True)
