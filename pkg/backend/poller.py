"""The one poller that opens readiness gates. It asks only about targets that wait, and keeps to a budget of calls."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field

from pkg.aws.client import Aws
from pkg.aws.errors import AwsError
from pkg.aws.targets import TargetInventory, balancers_of
from pkg.backend.gates import Gates
from pkg.k8s.bindings import Binding
from pkg.k8s.pods import Pod
from pkg.model.stack import Target
from pkg.model.targets import Health
from pkg.runtime.cache import Cache
from pkg.runtime.clock import Clock
from pkg.runtime.priority import Priority, Urgency, working_at
from pkg.runtime.workers import Result, Workers

INTERVAL = 0.8
CALLS_PER_SECOND = 5.0  # half of what AWS allows an account
UNATTACHED_PATIENCE = 60.0
_LONG_WAIT, _LONG_WAIT_SHARE = 60.0, 0.25
_STUCK, _STUCK_INTERVAL = 600.0, 5.0
_ATTACHMENT_CHECK = 10.0


@dataclass
class _Watch:
    binding: Binding
    aws: Aws
    pods: dict[Target, Pod]
    since: float  # of the newest target
    polled: float | None = None
    unattached_since: float | None = None
    attachment_checked: float = 0
    opened: set[str] = field(default_factory=set)  # pods' UIDs, until the cache shows their gates open


class GatePoller:
    def __init__(self, pods: Cache[Pod], targets: TargetInventory, gates: Gates, clock: Clock) -> None:
        self._targets = targets
        self._pods, self._gates, self._clock = pods, gates, clock
        self._lock = threading.Lock()
        self._watches: dict[str, _Watch] = {}
        self.workers = Workers("readinessGate", self._poll, clock, count=2)

    def watch(self, binding: Binding, aws: Aws, waiting: Mapping[Target, Pod]) -> None:
        """Say which of a binding's registered targets have a shut gate."""
        if not waiting:
            self.forget(binding.key)
            return
        with self._lock:
            now, watch = self._clock.now(), self._watches.get(binding.key)
            if watch is None or watch.binding.metadata.uid != binding.metadata.uid:
                watch = self._watches[binding.key] = _Watch(binding, aws, dict(waiting), now)
                # With many groups at once, this spreads their first polls out.
                self.workers.queue.add_after(binding.key, Priority.EDIT, self._interval(watch, now) - INTERVAL)
            elif waiting.keys() - watch.pods.keys():
                watch.since = now
                self.workers.queue.add_after(binding.key, Priority.EDIT, self._interval(watch, now))
            watch.binding, watch.aws, watch.pods = binding, aws, dict(waiting)
            watch.opened &= {pod.metadata.uid for pod in waiting.values()}

    def forget(self, key: str) -> None:
        with self._lock:
            self._watches.pop(key, None)

    def _interval(self, watch: _Watch, now: float) -> float:
        def share(found: _Watch) -> float:
            return 1 if now - found.since < _LONG_WAIT else _LONG_WAIT_SHARE

        fair = sum(map(share, self._watches.values())) / share(watch) / CALLS_PER_SECOND
        return max(fair, _STUCK_INTERVAL if now - watch.since > _STUCK else INTERVAL)

    def _waiting(self, watch: _Watch) -> dict[Target, Pod]:
        current = ((target, pod.metadata.uid, self._pods.get(pod.key)) for target, pod in watch.pods.items())
        return {
            target: pod
            for target, uid, pod in current
            if pod and pod.metadata.uid == uid and uid not in watch.opened and pod.waits_for(watch.binding.gate)
        }

    def _poll(self, key: str) -> Result:
        with self._lock:
            watch = self._watches.get(key)
            if watch is None or not (waiting := self._waiting(watch)):
                self._watches.pop(key, None)
                return Result()
        started = self._clock.now()
        try:
            with working_at(Urgency(Priority.EDIT)):  # behind registrations
                health = self._targets.health(watch.aws, watch.binding.spec.target_group_arn, waiting)
                self._judge(watch, waiting, health)
        except AwsError as error:
            for pod in waiting.values():
                self._gates.keep_shut(pod, watch.binding.gate, "HealthUnknown", str(error))
        watch.polled = started
        with self._lock:
            now = self._clock.now()
            return Result(requeue_after=max(0.1, started + self._interval(watch, now) - now))

    def _judge(self, watch: _Watch, waiting: dict[Target, Pod], health: dict[Target, Health]) -> None:
        name = watch.binding.gate
        unattached = self._is_long_unattached(watch, health)
        by_pod: dict[str, tuple[Pod, list[Health]]] = {}
        for target, pod in waiting.items():
            by_pod.setdefault(pod.metadata.uid, (pod, []))[1].append(
                health.get(target, Health("unused", "Target.NotRegistered"))
            )
        for uid, (pod, states) in by_pod.items():
            unwell = next((found for found in states if not found.healthy), None)
            if unwell is None:
                self._gates.open(pod, name, healthy_after=watch.polled)
            elif unattached:
                self._gates.open(
                    pod, name, "NoLoadBalancer", "No load balancer uses the target group, so nothing can check it"
                )
            else:
                self._gates.keep_shut(pod, name, unwell.reason or unwell.state, unwell.description)
                continue
            watch.opened.add(uid)

    def _is_long_unattached(self, watch: _Watch, health: dict[Target, Health]) -> bool:
        """AWS gives the same reason for a group with no load balancer and for a zone that is not enabled."""
        now = self._clock.now()
        if watch.binding.stack or any(found.reason != "Target.NotInUse" for found in health.values()):
            watch.unattached_since = None
            return False
        due = watch.unattached_since is not None and now - watch.unattached_since >= UNATTACHED_PATIENCE
        if due or now - watch.attachment_checked >= _ATTACHMENT_CHECK:
            attached = balancers_of(watch.aws, watch.binding.spec.target_group_arn)
            watch.unattached_since, watch.attachment_checked = None if attached else watch.unattached_since or now, now
        return due and watch.unattached_since is not None
