"""The reconciler of TargetGroupBindings: what wakes one, and what becomes of gates whose binding does not exist."""

from collections.abc import Callable

from controller.reconcilers import metrics
from controller.reconcilers.binding_pass import BindingPasses
from controller.reconcilers.binding_report import NAME, BindingReporter
from pkg.annotations import rollout_labels
from pkg.aws.errors import AwsError
from pkg.backend import readiness
from pkg.backend.execute import Executor
from pkg.backend.services import TargetServices
from pkg.backend.watcher import PodWatcher
from pkg.k8s.bindings import BINDING, BINDING_FINALIZER, RELEASED_ANNOTATION, Binding, gate_name
from pkg.k8s.core import NAMESPACE, SERVICE, Namespace, Service
from pkg.k8s.endpoints import endpoints_kind
from pkg.k8s.meta import Object, split_key
from pkg.k8s.pods import POD
from pkg.k8s.status_annotation import asks_for_resync
from pkg.networking.node_needs import sources_of
from pkg.runtime.cache import version_number
from pkg.runtime.log import Log
from pkg.runtime.priority import Priority
from pkg.runtime.subscriptions import Subscriptions
from pkg.runtime.tuning import Tuning
from pkg.runtime.workers import Result, Workers, soonest

log = Log("targets")

_DELETED_POLL = 2.0  # seconds between looks at whether a deleted binding's stack still routes to its group
_REPAIR = "repair"  # the key that has the node rules read afresh
_URGENT_AT_START = 3  # so many bindings, those whose endpoints changed last, go before all other start-up work


class BindingReconciler:
    def __init__(
        self,
        services: TargetServices,
        executor_type: type[Executor],
        reporter: BindingReporter,
        subscriptions: Subscriptions,
        tuning: Tuning,
        stack_routes_to: Callable[[str, str], bool],
    ) -> None:
        self._stack_routes_to = stack_routes_to
        self._services = services
        self._executor_type = executor_type
        self._reporter = reporter
        self._tuning = tuning
        self._caches = services.caches
        self._endpoints = endpoints_kind(services.settings.enable_endpoint_slices)
        self._passes: dict[str, BindingPasses] = {}  # by the binding's key

        workers = Workers(NAME, self._reconcile, services.clock, tuning.binding_workers, tuning.binding_max_backoff)
        self._queue = workers.queue
        self._node_rule_workers = Workers("nodeRules", self._sync_node_rules, services.clock, count=1)
        self.workers = [workers, reporter.poller.workers, self._node_rule_workers]

        # A binding is woken by a change of what its last pass read (Service, endpoints, nodes, rival bindings),
        # of its targets in AWS, of itself, or of one of its pods.
        self._dependencies = subscriptions.dependencies(self._dependency_changed, self._dependency_edited)
        services.inventory.on_drift = self._targets_have_drifted
        self._queue_latest_first()
        subscriptions.subscribe(BINDING, self._binding_changed)
        subscriptions.subscribe(NAMESPACE, self._namespace_changed)
        watcher = PodWatcher(self._caches, self._endpoints, self._queue.add)
        self.stop_watching_pods = subscriptions.subscribe(POD, watcher.changed)

    # What wakes a binding

    def _queue_latest_first(self) -> None:
        """Queue the bindings whose endpoints changed last. What changed while nobody led sends no event."""
        endpoint_sets = self._caches[self._endpoints].all()
        latest_first = sorted(endpoint_sets, key=lambda endpoints: -version_number(endpoints.metadata.resource_version))
        bindings: list[Binding] = []
        for endpoint_set in latest_first:
            bindings += self._caches[BINDING].find("service", endpoint_set.service or "")
        for rank, binding in enumerate(bindings):
            self._queue.add(binding.key, Priority.ENDPOINTS if rank < _URGENT_AT_START else Priority.STARTUP)

    def _dependency_changed(self, key: str, initial: bool) -> None:
        self._queue.add(key, Priority.STARTUP if initial else Priority.ENDPOINTS)

    def _dependency_edited(self, key: str, old: Object | None, new: Object | None) -> None:
        if isinstance(new or old, Service):
            self._reporter.journal.heard(key, old, new)

    def _binding_changed(self, old: Binding | None, new: Binding | None, initial: bool) -> None:
        if initial and new:
            is_at_rest = BINDING_FINALIZER in new.metadata.finalizers and not new.deleting
            self._queue.add(new.key, Priority.STARTUP if is_at_rest else Priority.ENDPOINTS)
        elif (binding := new or old) and _intent(old) != _intent(new):
            self._reporter.journal.heard(binding.key, old, new)
            if asks_for_resync(old, new):
                self.resync(binding)
            self._queue.add(binding.key, Priority.ENDPOINTS)

    def _namespace_changed(self, old: Namespace | None, new: Namespace | None, initial: bool) -> None:
        if new:
            for mistake in rollout_labels.mistakes(new):
                self._reporter.events.warning(new, "CheckSetting", str(mistake))

    def _targets_have_drifted(self, arn: str) -> None:
        for binding in self._caches[BINDING].find("arn", arn):
            self._read_targets_afresh(binding, Priority.ENDPOINTS)

    def _read_targets_afresh(self, binding: Binding, priority: Priority) -> None:
        if passes := self._passes.get(binding.key):
            passes.observer.audit_due = True
            self._queue.add(binding.key, priority)

    def resync(self, binding: Binding) -> None:
        """Have its targets and the node rules compared with a fresh read."""
        self._read_targets_afresh(binding, Priority.EDIT)
        if binding.spec.networking and self._executor_type.cleans_up:
            self._node_rule_workers.queue.add(_REPAIR, Priority.EDIT)

    def audit(self) -> None:
        """Have every binding compared with a fresh read of its targets."""
        for key, passes in list(self._passes.items()):
            passes.observer.audit_due = True
            self._queue.add(key, Priority.AUDIT)

    # One key

    def _reconcile(self, key: str) -> Result:
        try:
            binding = self._caches[BINDING].get(key)
            if binding is None or binding.cleaned_up:
                return self._reconcile_absent(key)
            return self._reconcile_binding(binding)
        finally:
            due_in = self._services.node_rules.seconds_until_due()
            if due_in is not None and self._executor_type.cleans_up:
                self._node_rule_workers.queue.add_after("all", Priority.EDIT, due_in)

    def _reconcile_binding(self, binding: Binding) -> Result:
        passes = self._passes.get(binding.key)
        if passes is None or passes.uid != binding.metadata.uid:
            passes = BindingPasses(binding.metadata.uid, self._services, self._reporter, self._tuning.missing_pod_delay)
            self._passes[binding.key] = passes
        executor = self._executor_type(self._services, binding)
        with self._dependencies.view(binding.key) as view:
            if not binding.deleting:
                return passes.fill_group(binding, view, executor)
            if not executor.cleans_up:
                return Result()
            if not self._must_serve_on(binding):
                return passes.clean_up(binding, view, executor)
            result = passes.fill_group(binding, view, executor)
            return Result(soonest(result.requeue_after, _DELETED_POLL), result.failed, result.debounce)

    def _must_serve_on(self, binding: Binding) -> bool:
        """Whether a deleted binding goes on filling its group, until its stack replaces it or stops routing there.

        A stack deletes a binding only after the last rule for its group, or else marks it as released.
        """
        arn = binding.spec.target_group_arn
        service = self._caches[SERVICE].get(binding.service_key)
        if binding.stack is None or binding.unreadable or service is None or service.deleting:
            return False
        if RELEASED_ANNOTATION in binding.metadata.annotations:
            return False
        if any(not other.deleting for other in self._caches[BINDING].find("arn", arn)):
            return False
        try:
            is_routed_to = self._stack_routes_to(binding.stack, arn)
        except AwsError:
            return True  # only a stack that is to stay is read
        if is_routed_to:
            message = "It is deleted, but its target group gets requests. It serves on until its stack replaces it."
            self._reporter.events.normal(binding, "StillNeeded", message)
        return is_routed_to

    def _reconcile_absent(self, key: str) -> Result:
        """The binding has gone, or a pod's gate names one that may be still to come."""
        passes = self._passes.pop(key, None)
        self._dependencies.forget(key)
        self._reporter.journal.forget(key)
        self._reporter.poller.stop_watching(key)
        if passes:
            self._reporter.poller.forget(passes.uid)
            self._reporter.drop_metrics(key)
            # A stack may bind its group again, and must then know of the deregistrations that reads do not show yet.
            arn = passes.observer.arn
            if not (self._caches[BINDING].find("arn", arn) or self._services.discovery.own_group(arn, waits=False)):
                self._services.inventory.forget(arn)

        namespace, name = split_key(key)
        gate = gate_name(name)
        gate_key = f"{namespace}/{gate}"
        bindings = self._caches[BINDING].find("gate", gate_key)
        if any(not binding.cleaned_up for binding in bindings):
            return Result()  # the key is the shortened name of a binding that does exist
        pods = self._caches[POD].find("gate", gate_key)
        is_hopeless = passes is not None or bool(bindings) or readiness.has_given_up(pods, gate)
        requeue_after = None
        for pod in pods:
            if pod.waits_for(gate):
                state, seconds_left = readiness.without_binding(pod, name, is_hopeless, self._services.clock.now())
                self._reporter.gates.put(pod, gate, state)
                requeue_after = soonest(requeue_after, seconds_left)
        return Result(requeue_after)

    # Node rules, outside any binding's pass

    def repair_node_rules(self) -> None:
        """Compare the node rules with a fresh read, and tell of each repair on a binding that it concerns."""
        node_rules = self._services.node_rules
        node_rules.forget()
        for change in node_rules.sync():
            metrics.REPAIRS.labels("node rule").inc()
            for binding in self._caches[BINDING].all():
                if any(source in change for source in sources_of(binding)):
                    self._reporter.journal.repaired_node_rule(binding, change)
                    break

    def _sync_node_rules(self, key: str) -> Result:
        """Make the changes that no binding's pass sees through, such as revoking the rules of one that has gone."""
        node_rules = self._services.node_rules
        try:
            if key == _REPAIR:
                self.repair_node_rules()
                self._node_rule_workers.queue.add("all", Priority.EDIT)
                return Result()
            node_rules.sync()
        except AwsError as error:
            log.warning("cannot change the node rules", error=error)
            return Result(failed=True)
        if node_rules.is_behind:
            return Result(failed=True)
        return Result(requeue_after=node_rules.seconds_until_due())


def _intent(binding: Binding | None) -> object:
    """All of a binding that a pass depends on. A change of anything else, such as its status, starts none."""
    if binding is None:
        return None
    return (
        binding.metadata.uid,
        binding.spec,
        binding.deleting,
        binding.unreadable,
        BINDING_FINALIZER in binding.metadata.finalizers,
        binding.metadata.annotations,
    )
