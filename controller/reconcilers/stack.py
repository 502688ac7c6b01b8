"""The reconciler of stacks, for any source: which keys to look at, and what to remember between their passes."""

import threading

from controller.parts import Parts
from controller.reconcilers.reporting import Reporter, judged_already
from controller.reconcilers.source import Source
from controller.reconcilers.stack_pass import Memory, StackPass
from pkg.k8s.meta import Object
from pkg.model.stack import StackId
from pkg.runtime.cache import intent_changed
from pkg.runtime.priority import Priority, current_urgency
from pkg.runtime.view import View
from pkg.runtime.workers import Result, Workers


class StackReconciler:
    def __init__(self, parts: Parts, source: Source, workers: int) -> None:
        self._parts, self.source = parts, source
        self.workers = Workers(source.name, self.reconcile, parts.clock, workers)
        self._reporter = Reporter(parts, source)
        self._lock = threading.Lock()
        self._stacks: dict[str, Memory] = {}  # those that have an object
        self._unjudged: set[str] = set()
        self._dependencies = parts.dependencies(
            lambda key, initial: self._add(key, Priority.STARTUP if initial else Priority.EDIT)
        )
        parts.subscribe(source.kind, self._object_changed)

    @property
    def initial_sync_done(self) -> bool:
        """Whether each stack that we know of has had a pass."""
        return not self._unjudged

    def owns(self, stack_id: StackId) -> bool:
        return stack_id.name in self._stacks

    def audit(self) -> None:
        for key, memory in list(self._stacks.items()):
            memory.audit_due = True
            self.workers.queue.add(key, Priority.AUDIT)

    def _add(self, key: str, priority: Priority) -> None:
        with self._lock:
            if key not in self._stacks:
                self._unjudged.add(key)
        self.workers.queue.add(key, priority)

    def _object_changed(self, old: Object | None, new: Object | None, initial: bool) -> None:
        """An object that changed while nobody led is as urgent as one that changes now."""
        if (obj := new or old) and intent_changed(old, new):
            self._add(obj.key, Priority.STARTUP if initial and judged_already(obj) else Priority.EDIT)

    def reconcile(self, key: str) -> Result:
        stack_id = StackId(self.source.prefix, key)
        try:
            with self._dependencies.view(key) as view:
                if memory := self._memory_of(stack_id, view):
                    return StackPass(self._parts, self.source, self._reporter, stack_id, memory).run(view)
            if "/" not in key or self._parts.caches[self.source.kind].get(key) is None:
                self._dependencies.forget(key)
            return Result()
        finally:
            self._unjudged.discard(key)

    def _memory_of(self, stack_id: StackId, view: View) -> Memory | None:
        """None if no object belongs to the stack. The stacks that its object has gone to are woken."""
        key, stacks = stack_id.name, self.source.stacks(stack_id, view)
        if stack_id not in stacks and (memory := self._stacks.pop(key, None)):
            # From here on a new member wakes this stack. One that came just before did not, so look again.
            stacks = self.source.stacks(stack_id, view)
            self._reporter.forget(stack_id, memory.objects)
            self._parts.forget(stack_id)
        for other in stacks - {stack_id}:
            if other.name not in self._stacks:
                self._add(other.name, current_urgency().priority)
        return self._stacks.setdefault(key, Memory()) if stack_id in stacks else None
