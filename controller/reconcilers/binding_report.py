"""Making a binding's verdict known: readiness gates, events, the Ready condition and metrics. It decides nothing."""

from collections.abc import Callable
from dataclasses import dataclass

from controller.reconcilers import metrics
from pkg.annotations import own
from pkg.backend import metrics as target_metrics
from pkg.backend.conclude import Verdict
from pkg.backend.gates import Gates
from pkg.backend.outcome import Outcome
from pkg.backend.poller import GatePoller
from pkg.backend.services import TargetServices
from pkg.deploy.environment import ObserveBinding
from pkg.journal.targets import TargetJournal
from pkg.k8s.bindings import BINDING, Binding, gate_name
from pkg.k8s.meta import Json, split_key, timestamp
from pkg.model.problems import Problem, Problems
from pkg.runtime.events import Events
from pkg.runtime.status import Statuses

NAME = "targetGroupBinding"  # of the controller, in metrics


@dataclass(frozen=True)
class BindingReporter:
    services: TargetServices
    statuses: Statuses
    events: Events
    journal: TargetJournal
    gates: Gates
    poller: GatePoller
    stack_has_drifted: Callable[[str], None]
    observe_binding: ObserveBinding

    def report(self, binding: Binding, verdict: Verdict, outcome: Outcome) -> None:
        if verdict.awaiting_health is not None:
            self.poller.watch(binding, self.services.aws_for(binding), verdict.awaiting_health)
        for pod, state in verdict.gates:
            self.gates.put(pod, binding.gate, state)
        if verdict.stack_has_drifted and binding.stack:
            self.stack_has_drifted(binding.stack)

        for write in outcome.writes:
            self.journal.wrote(binding, write.verb, write.targets, is_repair=bool(verdict.repaired_targets))
        for reason, message in verdict.notes:
            self.events.normal(binding, reason, message)
        for reason, message in verdict.warnings:
            self.events.warning(binding, reason, message)
        problems = []
        for message, reason in verdict.faults.items():
            self.events.warning(binding, reason, message)
            problems.append(Problem(binding.ref, "spec", message.rstrip("."), "See `lbc explain`", verdict.failed))
        self.observe_binding(binding, outcome.to_register, outcome.to_deregister, problems)
        _measure(binding, verdict, outcome)
        self._put_ready(binding, *verdict.ready)

    def check_annotations(self, binding: Binding) -> None:
        """Warn of mistakes in a binding's `lbc/` annotations."""
        problems = Problems()
        own.check(binding, problems)
        for problem in problems:
            self.events.warning(binding, "CheckSetting", problem.detail)

    def drop_metrics(self, key: str) -> None:
        """Remove the series of a binding that has gone."""
        namespace, name = split_key(key)
        target_metrics.forget(namespace, name)
        target_metrics.forget(namespace, gate_name(name))
        metrics.failing(Binding.KIND, key, False)
        metrics.pending_changes(f"{Binding.KIND}:{key}", 0)

    def _put_ready(self, binding: Binding, is_ready: bool, reason: str, message: str) -> None:
        status = str(is_ready)
        generation = binding.metadata.generation

        def patch_for(current: Binding) -> Json | None:
            old = next((condition for condition in current.status.conditions if condition.type == "Ready"), None)
            if old and old.status == status:
                if (old.reason, old.message, old.observed_generation) == (reason, message, generation):
                    return None
                since = old.last_transition_time
            else:
                since = timestamp(self.services.clock.now())
            condition = {
                "type": "Ready",
                "status": status,
                "reason": reason,
                "message": message,
                "observedGeneration": generation,
                "lastTransitionTime": since,
            }
            return {"status": {"observedGeneration": generation, "conditions": [condition]}}

        self.statuses.put(BINDING, binding, "ready", patch_for)


def _measure(binding: Binding, verdict: Verdict, outcome: Outcome) -> None:
    if verdict.failed:
        metrics.reconcile_failed(NAME, "reconcile_targetgroupbinding_error")
    metrics.failing(binding.KIND, binding.key, bool(verdict.faults))
    if not outcome.attempted:
        metrics.pending_changes(f"{binding.KIND}:{binding.key}", len(outcome.to_register) + len(outcome.to_deregister))
    if verdict.repaired_targets:
        metrics.REPAIRS.labels("target").inc(verdict.repaired_targets)
    if verdict.ungated_pods is not None:
        target_metrics.ungated(binding.namespace, binding.name, verdict.ungated_pods)
    target_metrics.server_id_missing(binding.namespace, binding.name, verdict.pods_without_server_id)
    for seconds in verdict.seconds_to_register:
        target_metrics.READY_TO_REGISTERED.observe(seconds)
