"""Metrics of the workers and queues, under controller-runtime's names."""

import collections
import threading
import time
from collections.abc import Callable

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

from pkg.k8s.meta import split_key

disable_created_metrics()  # type: ignore[no-untyped-call]

GO_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)  # the default of the Go client
_QUEUE = ["controller", "name"]
_QUEUE_BUCKETS = [10.0**power for power in range(-8, 4)]
_PASS_MILLISECONDS: tuple[int, ...] = (5, 10, 25, *range(50, 500, 50), *range(500, 1000, 100), *range(1000, 2000, 250))
_PASS_MILLISECONDS += (*range(2000, 5000, 500), *range(5000, 10000, 1000), *range(10000, 30000, 5000))
_PASS_BUCKETS = [*(milliseconds / 1000 for milliseconds in _PASS_MILLISECONDS), 30, 40, 50, 60]
_TALKER_SECONDS = 180

_RECONCILES = Counter("controller_runtime_reconcile_total", "Passes, by result", ["controller", "result"])
_ERRORS = Counter("controller_runtime_reconcile_errors_total", "Passes that failed", ["controller"])
_PANICS = Counter("controller_runtime_reconcile_panics_total", "Passes that raised unexpectedly", ["controller"])
_SECONDS = Histogram(
    "controller_runtime_reconcile_time_seconds", "Length of a pass", ["controller"], buckets=_PASS_BUCKETS
)
_WORKERS = Gauge("controller_runtime_max_concurrent_reconciles", "Workers", ["controller"])
_ACTIVE = Gauge("controller_runtime_active_workers", "Workers in a pass", ["controller"])
_DEPTH = Gauge("workqueue_depth", "Keys that wait", [*_QUEUE, "priority"])
_ADDS = Counter("workqueue_adds_total", "Keys added", _QUEUE)
_RETRIES = Counter("workqueue_retries_total", "Keys put back with a delay", _QUEUE)
_WAITED = Histogram("workqueue_queue_duration_seconds", "Time that a key waited", _QUEUE, buckets=_QUEUE_BUCKETS)
_WORKED = Histogram("workqueue_work_duration_seconds", "Time spent on a key", _QUEUE, buckets=_QUEUE_BUCKETS)
_UNFINISHED = Gauge("workqueue_unfinished_work_seconds", "Sum of the ages of the passes in progress", _QUEUE)
_LONGEST = Gauge("workqueue_longest_running_processor_seconds", "Age of the oldest pass in progress", _QUEUE)
_TALKERS = Gauge(
    "awslbc_controller_top_talkers",
    "Passes of the three busiest keys in three minutes",
    ["controller", "namespace", "name"],
)
LEADER = Gauge("leader_election_master_status", "1 while this replica leads", ["name"])


class WorkerMetrics:
    def __init__(self, name: str, workers: int, depth: Callable[[], int], running: Callable[[], list[float]]) -> None:
        self._name = name
        self._lock = threading.Lock()
        self._since = time.monotonic()
        self._passes = collections.Counter[str]()
        self.added: Callable[[], None] = _ADDS.labels(name, name).inc
        self.crashed: Callable[[], None] = _PANICS.labels(name).inc
        # To look a series up by its labels takes longer than most passes do.
        self._results = {result: _RECONCILES.labels(name, result) for result in ("error", "requeue_after", "success")}
        self._errors = _ERRORS.labels(name)
        self._retries = _RETRIES.labels(name, name)
        self._seconds = _SECONDS.labels(name)
        self._worked = _WORKED.labels(name, name)
        self._waited = _WAITED.labels(name, name)
        _WORKERS.labels(name).set(workers)
        _DEPTH.labels(name, name, "0").set_function(depth)
        _ACTIVE.labels(name).set_function(lambda: len(running()))
        _UNFINISHED.labels(name, name).set_function(lambda: sum(running()))
        _LONGEST.labels(name, name).set_function(lambda: max(running(), default=0))

    def finished(self, key: str, failed: bool, requeued: bool, waited: float, took: float) -> None:
        name = self._name
        if failed:
            self._results["error"].inc()
            self._errors.inc()
        else:
            self._results["requeue_after" if requeued else "success"].inc()
        if failed or requeued:
            self._retries.inc()
        self._seconds.observe(took)
        self._worked.observe(took)
        self._waited.observe(waited)
        with self._lock:
            self._passes[key] += 1
            if time.monotonic() - self._since >= _TALKER_SECONDS:
                _TALKERS.remove_by_labels({"controller": name})
                for busy, count in self._passes.most_common(3):
                    _TALKERS.labels(name, *split_key(busy)).set(count)
                self._passes = collections.Counter()
                self._since = time.monotonic()
