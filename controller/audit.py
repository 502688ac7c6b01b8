"""The audit: now and then, behind all other work, everything is read afresh and what has drifted is repaired."""

from collections.abc import Sequence

from controller import metrics
from controller.parts import Parts
from controller.reconcilers.binding import BindingReconciler
from controller.reconcilers.stack import StackReconciler
from pkg.aws.errors import AwsError
from pkg.runtime.log import Log
from pkg.runtime.priority import Priority, RequeueAfter, Urgency, working_at
from pkg.runtime.workers import Result, Workers

log = Log("audit")
_KEY = "audit"


class Audit:
    def __init__(self, parts: Parts, stacks: Sequence[StackReconciler], bindings: BindingReconciler) -> None:
        self._parts, self._stacks, self._bindings = parts, stacks, bindings
        self.workers = Workers("audit", self._run, parts.clock, count=1)
        self._reported: set[str] = set()
        if period := parts.tuning.audit_period:
            self.workers.queue.add_after(_KEY, Priority.AUDIT, period)

    def _run(self, key: str) -> Result:
        period = self._parts.tuning.audit_period
        queues = [found.workers.queue for found in self._stacks] + [self._bindings.workers[0].queue]
        # The rate limiter gives an audit under a fifth of each budget, so a large one outlasts its period.
        if any(queue.has(Priority.AUDIT) or queue.has(Priority.STARTUP) for queue in queues):
            return Result(requeue_after=min(period, 5))
        try:
            with working_at(Urgency(Priority.AUDIT)):
                self._audit()
        except (AwsError, RequeueAfter) as error:
            log.warning("the audit is incomplete", error=error)
        return Result(requeue_after=period)

    def _audit(self) -> None:
        parts = self._parts
        parts.drop_unread_watches()
        parts.interfaces.forget()
        parts.backend_group.forget()
        try:
            parts.inventory.resurvey()
        finally:
            for reconciler in self._stacks:
                reconciler.audit()
            self._bindings.audit()
        self._report_leftovers()
        if not parts.dry_run:
            self._bindings.repair_node_rules()
            parts.backend_group.retag()
            parts.backend_group.release()
        else:
            parts.node_rules.forget()
            metrics.pending_changes("node rules", len(changes := parts.node_rules.preview()))
            for change in changes:
                log.info(f"would {change}")
        metrics.AUDITS.inc()

    def _report_leftovers(self) -> None:
        parts, by_prefix = self._parts, {found.source.prefix: found for found in self._stacks}
        orphans = {
            f"the resources of {live.id} have no owner, and are left alone"
            for live in parts.inventory.stacks()
            if live.has_resources and parts.scope.sees(live)
            if (reconciler := by_prefix.get(live.id.prefix))
            and reconciler.initial_sync_done
            and not reconciler.owns(live.id)
        }
        metrics.ORPHANS.set(len(orphans))
        found = orphans | {f"{rule} is kept, since another namespace may need it" for rule in parts.node_rules.unseen()}
        for message in sorted(found - self._reported):
            log.warning(message)
        self._reported = found
