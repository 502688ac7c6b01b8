"""The one poller that opens readiness gates. It asks only about targets that wait, and keeps to a budget of calls."""

import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from pkg.aws.client import Aws
from pkg.aws.errors import AwsError
from pkg.aws.targets import TargetInventory, balancers_of
from pkg.backend import readiness
from pkg.backend.gates import Gates
from pkg.k8s.bindings import Binding
from pkg.k8s.pods import Pod
from pkg.model.stack import Target
from pkg.model.targets import Health
from pkg.runtime.cache import Cache
from pkg.runtime.clock import Clock
from pkg.runtime.priority import Priority, Urgency, working_at
from pkg.runtime.workers import Result, Workers

INTERVAL = 0.8  # seconds between polls of one group, while the budget allows
CALLS_PER_SECOND = 5.0  # the budget: half of what AWS allows an account
_SLOW_AFTER = 60.0  # a group that has waited so long gets a smaller share of the budget
_SLOW_SHARE = 0.25
_STUCK_AFTER = 600.0  # one that has waited so long is seldom polled, whatever the budget
_STUCK_INTERVAL = 5.0

UNATTACHED_PATIENCE = 60.0  # seconds for which gates wait for their group to get a load balancer
_ATTACHMENT_CHECK_INTERVAL = 10.0

_NOT_REGISTERED = Health("unused", "Target.NotRegistered")


@dataclass
class _Watch:
    """One binding's targets that wait to be healthy."""

    binding: Binding
    aws: Aws
    pods: dict[Target, Pod]
    began_at: float
    newest_target_at: float
    last_polled_at: float | None = None
    unattached_since: float | None = None
    attachment_checked_at: float = 0
    opened: set[str] = field(default_factory=set)  # pods' UIDs, until the cache shows their gates open

    def share_of_budget(self, now: float) -> float:
        return 1 if now - self.newest_target_at < _SLOW_AFTER else _SLOW_SHARE


class GatePoller:
    def __init__(self, pods: Cache[Pod], inventory: TargetInventory, gates: Gates, clock: Clock) -> None:
        self._pods = pods
        self._inventory = inventory
        self._gates = gates
        self._clock = clock
        self._lock = threading.Lock()  # protects `_watches` and `_served`
        self._watches: dict[str, _Watch] = {}  # by the binding's key
        self._served: set[str] = set()  # the UIDs of bindings whose groups have had a healthy target
        self.workers = Workers("readinessGate", self._poll, clock, count=2)

    def watch(self, binding: Binding, aws: Aws, waiting: Mapping[Target, Pod]) -> None:
        """Say which of a binding's registered targets have a shut gate."""
        if not waiting:
            self.stop_watching(binding.key)
            return
        with self._lock:
            now = self._clock.now()
            watch = self._watches.get(binding.key)
            if watch is None or watch.binding.metadata.uid != binding.metadata.uid:
                watch = self._watches[binding.key] = _Watch(
                    binding, aws, dict(waiting), began_at=now, newest_target_at=now
                )
                # With many groups at once, this spreads their first polls out.
                self.workers.queue.add_after(binding.key, Priority.EDIT, self._interval(watch, now) - INTERVAL)
            elif waiting.keys() - watch.pods.keys():
                watch.newest_target_at = now
                self.workers.queue.add_after(binding.key, Priority.EDIT, self._interval(watch, now))
            watch.binding = binding
            watch.aws = aws
            watch.pods = dict(waiting)
            watch.opened &= {pod.metadata.uid for pod in waiting.values()}

    def stop_watching(self, key: str) -> None:
        with self._lock:
            self._watches.pop(key, None)

    def forget(self, uid: str) -> None:
        """Forget a binding that has gone."""
        with self._lock:
            self._served.discard(uid)

    def has_served(self, binding: Binding, health: Iterable[Health] = ()) -> bool:
        """Whether a binding's group has had a healthy target, going by `health`, its pods' gates and past polls."""
        uid = binding.metadata.uid
        if uid in self._served:
            return True
        is_healthy_now = any(target_health.healthy for target_health in health)
        if not is_healthy_now and not readiness.shows_health(self._pods.find("gate", binding.gate_key), binding.gate):
            return False
        with self._lock:
            self._served.add(uid)
        return True

    def _interval(self, watch: _Watch, now: float) -> float:
        """The seconds between two polls of one group."""
        all_shares = sum(other.share_of_budget(now) for other in self._watches.values())
        within_budget = all_shares / watch.share_of_budget(now) / CALLS_PER_SECOND
        is_stuck = now - watch.newest_target_at > _STUCK_AFTER
        return max(within_budget, _STUCK_INTERVAL if is_stuck else INTERVAL)

    def _poll(self, key: str) -> Result:
        with self._lock:
            watch = self._watches.get(key)
            if watch is None or not (waiting := self._still_waiting(watch)):
                self._watches.pop(key, None)
                return Result()
        started_at = self._clock.now()
        try:
            with working_at(Urgency(Priority.EDIT)):  # behind registrations
                self._put_gates(watch, waiting, self._read_health(watch, waiting))
        except AwsError as error:
            for pod in waiting.values():
                self._gates.put(pod, watch.binding.gate, readiness.shut("HealthUnknown", str(error)))
        watch.last_polled_at = started_at
        with self._lock:
            now = self._clock.now()
            return Result(requeue_after=max(0.1, started_at + self._interval(watch, now) - now))

    def _still_waiting(self, watch: _Watch) -> dict[Target, Pod]:
        """The watched targets whose pods still exist and have a shut gate."""
        waiting = {}
        for target, watched_pod in watch.pods.items():
            uid = watched_pod.metadata.uid
            pod = self._pods.get(watched_pod.key)
            if pod and pod.metadata.uid == uid and uid not in watch.opened and pod.waits_for(watch.binding.gate):
                waiting[target] = pod
        return waiting

    def _read_health(self, watch: _Watch, waiting: dict[Target, Pod]) -> dict[Target, Health]:
        """Ask about the waiting targets. Until the group is known to have served, the same call asks about the rest."""
        arn = watch.binding.spec.target_group_arn
        registered = self._inventory.known(arn)
        has_no_others = registered is not None and registered.keys() <= waiting.keys()
        only = waiting if has_no_others or self.has_served(watch.binding) else None
        return self._inventory.health(watch.aws, arn, only)

    def _group_state(self, watch: _Watch, health: dict[Target, Health]) -> readiness.GroupState:
        binding = watch.binding
        has_no_load_balancer = self._has_long_had_no_load_balancer(watch, health)
        if self.has_served(binding, health.values()):
            return readiness.GroupState(has_no_load_balancer=has_no_load_balancer)
        return readiness.GroupState(
            has_served=False,
            waited=self._clock.now() - watch.began_at,
            has_given_up=readiness.has_given_up(self._pods.find("gate", binding.gate_key), binding.gate),
            fails_open=any(target_health.state == "unhealthy" for target_health in health.values()),
            has_no_load_balancer=has_no_load_balancer,
        )

    def _put_gates(self, watch: _Watch, waiting: dict[Target, Pod], health: dict[Target, Health]) -> None:
        group = self._group_state(watch, health)
        pods = {pod.metadata.uid: pod for pod in waiting.values()}
        health_by_pod: dict[str, list[Health]] = {uid: [] for uid in pods}
        for target, pod in waiting.items():
            health_by_pod[pod.metadata.uid].append(health.get(target, _NOT_REGISTERED))
        for uid, pod in pods.items():
            state = readiness.by_health(health_by_pod[uid], group)
            self._gates.put(pod, watch.binding.gate, state, last_unhealthy_at=watch.last_polled_at)
            if state.is_open:
                watch.opened.add(uid)

    def _has_long_had_no_load_balancer(self, watch: _Watch, health: dict[Target, Health]) -> bool:
        """Whether the group of a user's own binding has been unattached for UNATTACHED_PATIENCE.

        AWS says Target.NotInUse also for a zone that is not enabled, so it takes another call to tell.
        """
        if watch.binding.stack or any(target_health.reason != "Target.NotInUse" for target_health in health.values()):
            watch.unattached_since = None
            return False
        now = self._clock.now()
        has_waited = watch.unattached_since is not None and now - watch.unattached_since >= UNATTACHED_PATIENCE
        if has_waited or now - watch.attachment_checked_at >= _ATTACHMENT_CHECK_INTERVAL:
            if balancers_of(watch.aws, watch.binding.spec.target_group_arn):
                watch.unattached_since = None
            elif watch.unattached_since is None:
                watch.unattached_since = now
            watch.attachment_checked_at = now
        return has_waited and watch.unattached_since is not None
