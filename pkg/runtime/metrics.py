"""Metrics of the workers and queues, under controller-runtime's names."""

from collections.abc import Callable

from prometheus_client import Counter, Gauge, Histogram

GO_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)  # the default of the Go client
_QUEUE = ["controller", "name"]
_QUEUE_BUCKETS = [10.0**power for power in range(-8, 4)]

_RECONCILES = Counter("controller_runtime_reconcile_total", "Passes, by result", ["controller", "result"])
_ERRORS = Counter("controller_runtime_reconcile_errors_total", "Passes that failed", ["controller"])
_PANICS = Counter("controller_runtime_reconcile_panics_total", "Passes that raised unexpectedly", ["controller"])
_SECONDS = Histogram("controller_runtime_reconcile_time_seconds", "Length of a pass", ["controller"])
_WORKERS = Gauge("controller_runtime_max_concurrent_reconciles", "Workers", ["controller"])
_ACTIVE = Gauge("controller_runtime_active_workers", "Workers in a pass", ["controller"])
_DEPTH = Gauge("workqueue_depth", "Keys that wait", _QUEUE)
_ADDS = Counter("workqueue_adds_total", "Keys added", _QUEUE)
_RETRIES = Counter("workqueue_retries_total", "Keys put back with a delay", _QUEUE)
_WAITED = Histogram("workqueue_queue_duration_seconds", "Time that a key waited", _QUEUE, buckets=_QUEUE_BUCKETS)
_WORKED = Histogram("workqueue_work_duration_seconds", "Time spent on a key", _QUEUE, buckets=_QUEUE_BUCKETS)
_UNFINISHED = Gauge("workqueue_unfinished_work_seconds", "Sum of the ages of the passes in progress", _QUEUE)
_LONGEST = Gauge("workqueue_longest_running_processor_seconds", "Age of the oldest pass in progress", _QUEUE)
LEADER = Gauge("leader_election_master_status", "1 while this replica leads", ["name"])


class WorkerMetrics:
    def __init__(self, name: str, workers: int, depth: Callable[[], int], running: Callable[[], list[float]]) -> None:
        self._name = name
        self.added: Callable[[], None] = _ADDS.labels(name, name).inc
        self.crashed: Callable[[], None] = _PANICS.labels(name).inc
        _WORKERS.labels(name).set(workers)
        _DEPTH.labels(name, name).set_function(depth)
        _ACTIVE.labels(name).set_function(lambda: len(running()))
        _UNFINISHED.labels(name, name).set_function(lambda: sum(running()))
        _LONGEST.labels(name, name).set_function(lambda: max(running(), default=0))

    def finished(self, failed: bool, requeued: bool, waited: float, took: float) -> None:
        name = self._name
        _RECONCILES.labels(name, "error" if failed else "requeue_after" if requeued else "success").inc()
        _ERRORS.labels(name).inc(failed)
        _RETRIES.labels(name, name).inc(failed or requeued)
        _SECONDS.labels(name).observe(took)
        _WAITED.labels(name, name).observe(waited)
        _WORKED.labels(name, name).observe(took)
