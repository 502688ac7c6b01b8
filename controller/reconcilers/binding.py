"""The reconciler of TargetGroupBindings: what wakes one, and what becomes of gates whose binding does not exist."""

from controller.reconcilers import metrics
from controller.reconcilers.binding_pass import NAME, BindingMemory, BindingPass, BindingServices
from pkg.annotations import own
from pkg.aws.errors import AwsError
from pkg.backend import metrics as target_metrics
from pkg.backend.watcher import PodWatcher
from pkg.k8s.bindings import BINDING, BINDING_FINALIZER, Binding, gate_name
from pkg.k8s.core import NAMESPACE, Namespace
from pkg.k8s.endpoints import endpoints_kind
from pkg.k8s.meta import seconds_of, split_key
from pkg.k8s.pods import POD
from pkg.networking.node_needs import sources_of
from pkg.runtime.cache import version_number
from pkg.runtime.log import Log
from pkg.runtime.priority import Priority
from pkg.runtime.subscriptions import Subscriptions
from pkg.runtime.workers import Result, Workers, soonest

log = Log("targets")

GATE_PATIENCE = 300.0
_LIKELY_CHANGED = 3


class BindingReconciler:
    def __init__(self, services: BindingServices, subscriptions: Subscriptions) -> None:
        environment = services.environment
        tuning, clock = environment.tuning, environment.clock
        self._services = services
        self._caches = environment.caches
        self._endpoints = endpoints_kind(environment.settings.enable_endpoint_slices)
        self._memories: dict[str, BindingMemory] = {}
        workers = Workers(NAME, self._reconcile, clock, tuning.binding_workers, tuning.binding_max_backoff)
        self._queue = workers.queue
        self._node_rule_workers = Workers("nodeRules", self._sync_node_rules, clock, count=1)
        self.workers = [workers, services.poller.workers, self._node_rule_workers]
        self._dependencies = subscriptions.dependencies(
            lambda key, initial: self._queue.add(key, Priority.STARTUP if initial else Priority.ENDPOINTS)
        )
        services.targets.on_drift = self._targets_have_drifted
        self._queue_latest_first()
        subscriptions.subscribe(BINDING, self._binding_changed)
        subscriptions.subscribe(NAMESPACE, self._namespace_changed)
        watcher = PodWatcher(self._caches, self._endpoints, self._queue.add)
        self.stop_watching_pods = subscriptions.subscribe(POD, watcher.changed)

    def _queue_latest_first(self) -> None:
        """What changed while nobody led sends no event. It is among the endpoints that changed last."""
        caches = self._caches
        latest = sorted(
            caches[self._endpoints].all(), key=lambda found: -version_number(found.metadata.resource_version)
        )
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
            self._services.events.warning(new, "CheckSetting", "{}. {}.".format(*found))

    def _targets_have_drifted(self, arn: str) -> None:
        for binding in self._caches[BINDING].find("arn", arn):
            if memory := self._memories.get(binding.key):
                memory.audit_due = True
                self._queue.add(binding.key, Priority.ENDPOINTS)

    def audit(self) -> None:
        for key, memory in list(self._memories.items()):
            memory.audit_due = True
            self._queue.add(key, Priority.AUDIT)

    def repair_node_rules(self) -> None:
        services = self._services
        services.node_rules.forget()
        for change in services.node_rules.sync():
            metrics.REPAIRS.labels("node rule").inc()
            affected = (found for found in self._caches[BINDING].all() if any(s in change for s in sources_of(found)))
            if binding := next(affected, None):
                services.events.warning(binding, "DriftRepaired", f"Something else had changed AWS. Had to {change}.")

    def _sync_node_rules(self, key: str) -> Result:
        """For what no binding's pass sees through, such as the rules of one that has gone."""
        try:
            self._services.node_rules.sync()
        except AwsError as error:
            log.warning("cannot change the node rules", error=error)
            return Result(failed=True)
        due = self._services.node_rules.seconds_until_due()
        return Result(failed=True) if self._services.node_rules.is_behind else Result(requeue_after=due)

    def _reconcile(self, key: str) -> Result:
        try:
            return self._pass(key)
        finally:
            due = self._services.node_rules.seconds_until_due()
            if due is not None and not self._services.environment.dry_run:
                self._node_rule_workers.queue.add_after("all", Priority.EDIT, due)

    def _pass(self, key: str) -> Result:
        binding = self._caches[BINDING].get(key)
        if binding is None or binding.cleaned_up:
            return self._without_binding(key)
        memory = self._memories.get(key)
        if memory is None or memory.uid != binding.metadata.uid:
            memory = self._memories[key] = BindingMemory(binding.metadata.uid)
        with self._dependencies.view(key) as view:
            return BindingPass(self._services, binding, memory).run(view)

    def _without_binding(self, key: str) -> Result:
        """A gate may name a binding that is still to come."""
        services, (namespace, name) = self._services, split_key(key)
        existed = self._memories.pop(key, None)
        self._dependencies.forget(key)
        services.poller.forget(key)
        again, gate = None, gate_name(name)
        named = self._caches[BINDING].find("gate", f"{namespace}/{gate}")
        has_binding = any(not binding.cleaned_up for binding in named)  # one with a long name, whose key differs
        for pod in () if has_binding else self._caches[POD].find("gate", f"{namespace}/{gate}"):
            if not pod.waits_for(gate):
                continue
            left = seconds_of(pod.metadata.creation_timestamp) + GATE_PATIENCE - services.environment.clock.now()
            if existed or named or left <= 0:
                services.gates.open(pod, gate, "NoBinding", f"There is no TargetGroupBinding {name}")
            else:
                services.gates.keep_shut(pod, gate, "WaitingForBinding", f"There is no TargetGroupBinding {name} yet")
                again = soonest(again, left)
        if existed:
            target_metrics.forget(namespace, name)
            target_metrics.forget(namespace, gate)
            metrics.failing(Binding.KIND, key, False)
            metrics.pending_changes(f"{Binding.KIND}:{key}", 0)
            if not self._caches[BINDING].find("arn", existed.arn):
                services.targets.forget(existed.arn)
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
