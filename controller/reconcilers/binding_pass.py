"""One pass over one binding: observe, plan, execute, conclude, report. The steps are in `pkg/backend`."""

from controller.reconcilers import metrics
from controller.reconcilers.binding_report import NAME, BindingReporter
from pkg.aws.errors import AwsError
from pkg.backend import borrowing, new_binding, readiness, takeover
from pkg.backend.borrowing import Borrowing
from pkg.backend.conclude import PassContext, Verdict, conclude, conclude_failure, note_borrowing
from pkg.backend.execute import Executor
from pkg.backend.memory import BindingMemory
from pkg.backend.observe import BindingObserver
from pkg.backend.outcome import Outcome
from pkg.backend.plan import plan_deletion, plan_targets, rivalry
from pkg.backend.services import TargetServices
from pkg.k8s.api import ApiError
from pkg.k8s.bindings import Binding
from pkg.k8s.pods import POD, Pod
from pkg.model.problems import Obstacle
from pkg.runtime.view import View, require_readable
from pkg.runtime.workers import Result


class BindingPasses:
    """Runs the passes over one binding, and has what each hands to the next."""

    def __init__(self, uid: str, services: TargetServices, reporter: BindingReporter, missing_pod_delay: float) -> None:
        self.uid = uid
        self.observer = BindingObserver(services)
        self._services = services
        self._reporter = reporter
        self._missing_pod_delay = missing_pod_delay
        self._memory = BindingMemory()

    def fill_group(self, binding: Binding, view: View, executor: Executor) -> Result:
        """Give the target group the targets that the binding asks for."""
        observer = self.observer
        identified = binding
        wanted = None
        outcome = None
        try:
            require_readable(binding)
            binding = executor.add_finalizer(new_binding.first_annotations(binding, observer.known_targets(binding)))
            with metrics.stage(NAME, "reconcile_targetgroupbinding"):
                identified = observer.identify(binding)
                if refusal := rivalry(identified, observer.same_group(view)):
                    if not observer.is_first_sight(binding):  # otherwise upstream's rules for it may be serving
                        executor.need_no_node_rules()
                    raise refusal
                self._reporter.check_annotations(binding)

                wanted = observer.wanted(identified, view)
                observed = observer.observe(wanted, self._memory)
                group = observer.foreign_group(identified, view)
                standing = group and borrowing.borrowing_of(group, observed)
                if group and standing is Borrowing.REFUSED:
                    executor.need_no_node_rules()
                    raise group.fault
                if standing is Borrowing.REVOKED:
                    observed = borrowing.leaving(observed)
                    wanted = observed.wanted
                plan = plan_targets(observed, self._memory, self._services.settings)
                outcome = executor.execute(wanted, plan, observer.ledger)
                executor.delete_ledger(observer.obsolete_ledger)
                verdict = conclude(self._context(binding), wanted, plan, outcome)
                if group and standing:
                    note_borrowing(verdict, group, standing)
        except (AwsError, ApiError, Obstacle) as error:
            verdict = conclude_failure(self._context(binding), wanted, error)
        if not verdict.failure_may_pass:
            executor.need_only_inherited_rules(takeover.stored(binding).node_rules)
        return self._finish(identified, verdict, outcome)

    def clean_up(self, binding: Binding, view: View, executor: Executor) -> Result:
        """Undo what a deleted binding has done, and remove its finalizer."""
        self._reporter.poller.stop_watching(binding.key)
        try:
            observed = self.observer.observe_deletion(binding)
            targets = plan_deletion(observed)
            if targets and self.observer.is_shut_out(binding, view):
                ours = borrowing.own_targets(self.observer.wanted(self.observer.identify(binding), view), targets)
                targets = {target: targets[target] for target in ours}
            is_done = executor.clean_up(observed.arn, targets, self.observer.ledger or self.observer.obsolete_ledger)
            if targets:
                self._reporter.journal.wrote(binding, "deregister", targets)
            for pod in self._gated_pods(binding):
                self._reporter.gates.put(pod, binding.gate, readiness.of_deleted_binding(binding.name))
            if not is_done:  # should we die now, only the finalizer would tell the next leader of its node rules
                return Result(requeue_after=0.5)
            executor.remove_finalizer()
        except (AwsError, ApiError, Obstacle) as error:
            return self._finish(binding, conclude_failure(self._context(binding), None, error))
        return Result()

    def _gated_pods(self, binding: Binding) -> list[Pod]:
        return self._services.caches[POD].find("gate", binding.gate_key)

    def _context(self, binding: Binding) -> PassContext:
        return PassContext(
            binding,
            self._memory,
            self._gated_pods(binding),
            self._services.settings,
            self._missing_pod_delay,
            now=self._services.clock.monotonic(),
            wall_time=self._services.clock.now(),
            has_served=self._reporter.poller.has_served(binding),
        )

    def _finish(self, binding: Binding, verdict: Verdict, outcome: Outcome | None = None) -> Result:
        self._memory = verdict.memory
        self._reporter.report(binding, verdict, outcome or Outcome())
        return Result(verdict.requeue_after, verdict.failed, verdict.debounce)
