"""The reconciler of TargetGroupBindings: what wakes one, and what becomes of gates whose binding does not exist."""

from controller import metrics
from controller.parts import Parts
from controller.reconcilers.binding_pass import NAME, BindingPass, Memory
from pkg.annotations import own
from pkg.backend import metrics as target_metrics
from pkg.backend.gates import Gates
from pkg.backend.poller import GatePoller
from pkg.backend.watcher import PodWatcher
from pkg.k8s.bindings import BINDING, BINDING_FINALIZER, Binding, gate_name
from pkg.k8s.core import NAMESPACE, Namespace
from pkg.k8s.endpoints import endpoints_kind
from pkg.k8s.meta import seconds_of, split_key
from pkg.k8s.pods import POD
from pkg.networking.node_rules import sources_of
from pkg.runtime.cache import version_number
from pkg.runtime.priority import Priority
from pkg.runtime.workers import Result, Workers, soonest

GATE_PATIENCE = 300.0
_LIKELY_CHANGED = 3


class BindingReconciler:
    def __init__(self, parts: Parts) -> None:
        self._parts, tuning = parts, parts.tuning
        self._gates = Gates(parts.statuses, parts.clock)
        self._poller = GatePoller(parts.caches[POD], self._gates, parts.clock)
        self._memories: dict[str, Memory] = {}
        workers = Workers(NAME, self._reconcile, parts.clock, tuning.binding_workers, tuning.binding_max_backoff)
        self.workers, self._queue = [workers, self._poller.workers], workers.queue
        self._dependencies = parts.dependencies(
            lambda key, initial: self._queue.add(key, Priority.STARTUP if initial else Priority.ENDPOINTS)
        )
        self._queue_latest_first()
        parts.subscribe(BINDING, self._binding_changed)
        parts.subscribe(NAMESPACE, self._namespace_changed)
        watcher = PodWatcher(parts.caches, endpoints_kind(parts.settings.enable_endpoint_slices), self._queue.add)
        self.stop_watching_pods = parts.subscribe(POD, watcher.changed)

    def _queue_latest_first(self) -> None:
        """What changed while nobody led sends no event. It is among the endpoints that changed last."""
        caches = self._parts.caches
        endpoints = caches[endpoints_kind(self._parts.settings.enable_endpoint_slices)]
        latest = sorted(endpoints.all(), key=lambda found: -version_number(found.metadata.resource_version))
        bindings = (binding for found in latest for binding in caches[BINDING].find("service", found.service or ""))
        for rank, binding in enumerate(bindings):
            self._queue.add(binding.key, Priority.ENDPOINTS if rank < _LIKELY_CHANGED else Priority.STARTUP)

    def _binding_changed(self, old: Binding | None, new: Binding | None, initial: bool) -> None:
        if initial and new:
            seen = BINDING_FINALIZER in new.metadata.finalizers and not new.deleting
            self._queue.add(new.key, Priority.STARTUP if seen else Priority.ENDPOINTS)
        elif (binding := new or old) and _asked(old) != _asked(new):
            self._queue.add(binding.key, Priority.ENDPOINTS)

    def _namespace_changed(self, old: Namespace | None, new: Namespace | None, initial: bool) -> None:
        if new and (found := own.gateless_termination(new.name, new.metadata.labels)):
            self._parts.events.warning(new, "CheckSetting", "{}. {}.".format(*found))

    def audit(self) -> None:
        for key, memory in list(self._memories.items()):
            memory.audit_due = True
            self._queue.add(key, Priority.AUDIT)

    def repair_node_rules(self) -> None:
        parts = self._parts
        parts.node_rules.forget()
        for change in parts.node_rules.sync():
            metrics.REPAIRS.labels("node rule").inc()
            affected = (found for found in parts.caches[BINDING].all() if any(s in change for s in sources_of(found)))
            if binding := next(affected, None):
                parts.events.warning(binding, "DriftRepaired", f"Something else had changed AWS. Had to {change}.")

    def _reconcile(self, key: str) -> Result:
        binding = self._parts.caches[BINDING].get(key)
        if binding is None:
            return self._without_binding(key)
        memory = self._memories.get(key)
        if memory is None or memory.uid != binding.metadata.uid:
            memory = self._memories[key] = Memory(binding.metadata.uid)
        with self._dependencies.view(key) as view:
            return BindingPass(self._parts, self._gates, self._poller, binding, memory).run(view)

    def _without_binding(self, key: str) -> Result:
        """A gate may name a binding that is still to come."""
        parts, (namespace, name) = self._parts, split_key(key)
        existed = self._memories.pop(key, None)
        self._dependencies.forget(key)
        self._poller.forget(key)
        again, gate = None, gate_name(name)
        named = parts.caches[BINDING].find("gate", f"{namespace}/{gate}")  # one with a long name, whose key differs
        for pod in () if named else parts.caches[POD].find("gate", f"{namespace}/{gate}"):
            if not pod.waits_for(gate):
                continue
            left = seconds_of(pod.metadata.creation_timestamp) + GATE_PATIENCE - parts.clock.now()
            if existed or left <= 0:
                self._gates.open(pod, gate, "NoBinding", f"There is no TargetGroupBinding {name}")
            else:
                self._gates.keep_shut(pod, gate, "WaitingForBinding", f"There is no TargetGroupBinding {name} yet")
                again = soonest(again, left)
        if existed:
            target_metrics.forget(namespace, name)
            metrics.failing(Binding.KIND, key, False)
            metrics.pending_changes(f"{Binding.KIND}:{key}", 0)
            parts.targets.forget(existed.arn)
            if not parts.dry_run:
                parts.node_rules.sync()
        return Result(requeue_after=again)


def _asked(binding: Binding | None) -> object:
    return binding and (
        binding.metadata.uid,
        binding.spec,
        binding.deleting,
        binding.unreadable,
        BINDING_FINALIZER in binding.metadata.finalizers,
        binding.metadata.annotations,
    )
