"""The audit: now and then, behind all other work, everything is read afresh and what has drifted is repaired."""

from collections.abc import Callable, Iterator, Sequence

from controller.reconcilers import metrics
from controller.reconcilers.binding import BindingReconciler
from controller.reconcilers.stack import StackReconciler
from pkg.aws.errors import AwsError
from pkg.deploy.environment import Environment
from pkg.networking.backend_group import BackendGroup
from pkg.networking.node_rules import NodeRules
from pkg.networking.scope import Scope
from pkg.runtime.log import Log
from pkg.runtime.priority import Priority, RequeueAfter, Urgency, working_at
from pkg.runtime.workers import Result, Workers

log = Log("audit")
_KEY = "audit"


class Audit:
    def __init__(
        self,
        environment: Environment,
        stacks: Sequence[StackReconciler],
        bindings: BindingReconciler,
        backend_group: BackendGroup,
        node_rules: NodeRules,
        scope: Scope,
        before_audit: Sequence[Callable[[], None]],
    ) -> None:
        """Each of `before_audit` is called first, to drop a cache that the audit does not know of."""
        self._period = environment.tuning.audit_period
        self._dry_run = environment.dry_run
        self._stacks = stacks
        self._bindings = bindings
        self._backend_group = backend_group
        self._node_rules = node_rules
        self._scope = scope
        self._before_audit = before_audit
        self._reported: set[str] = set()
        self.workers = Workers("audit", self._run, environment.clock, count=1)
        if self._period:
            self.workers.queue.add_after(_KEY, Priority.AUDIT, self._period)

    def _run(self, key: str) -> Result:
        queues = [reconciler.workers.queue for reconciler in self._stacks] + [self._bindings.workers[0].queue]
        # The rate limiter gives an audit under a fifth of each budget, so a large one outlasts its period.
        if any(queue.has(Priority.AUDIT) or queue.has(Priority.STARTUP) for queue in queues):
            return Result(requeue_after=min(self._period, 5))
        with working_at(Urgency(Priority.AUDIT)):
            # A step that fails, such as the read of one optional feature, does not keep the others from their work.
            outcomes = [_attempt(step) for step in self._steps()]
        if all(outcomes):
            metrics.AUDITS.inc()
        return Result(requeue_after=self._period)

    def _steps(self) -> Iterator[Callable[[], object]]:
        yield from (*self._before_audit, self._backend_group.forget)
        inventories = dict.fromkeys(reconciler.inventory for reconciler in self._stacks)
        yield from (inventory.resurvey for inventory in inventories)
        yield from (reconciler.audit for reconciler in self._stacks)
        yield from (self._bindings.audit, self._report_leftovers)
        if self._dry_run:
            yield self._preview_node_rules
        else:
            yield from (self._bindings.repair_node_rules, self._backend_group.retag, self._backend_group.release)

    def _preview_node_rules(self) -> None:
        self._node_rules.forget()
        changes = self._node_rules.preview()
        metrics.pending_changes("node rules", len(changes))
        for change in changes:
            log.info(f"would {change}")

    def _report_leftovers(self) -> None:
        """Logs, once each, the stacks that have no object and the node rules that we may not remove."""
        orphans = set()
        for reconciler in self._stacks:
            for live in reconciler.inventory.stacks() if reconciler.inventory.is_loaded else ():
                is_in_scope = (
                    live.id.prefix == reconciler.source.prefix and live.has_resources and self._scope.sees(live)
                )
                if is_in_scope and reconciler.initial_sync_done and not reconciler.owns(live.id):
                    orphans.add(f"the resources of {live.id} have no owner, and are left alone")
        metrics.ORPHANS.set(len(orphans))
        kept = {f"{rule} is kept, since another namespace may need it" for rule in self._node_rules.unseen()}
        for message in sorted((orphans | kept) - self._reported):
            log.warning(message)
        self._reported = orphans | kept


def _attempt(step: Callable[[], object]) -> bool:
    try:
        step()
    except (AwsError, RequeueAfter) as error:
        log.warning("the audit is incomplete", error=error)
        return False
    return True
