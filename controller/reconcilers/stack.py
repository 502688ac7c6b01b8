"""The reconciler of stacks, for any source: which keys to look at, and what to remember between their passes."""

import threading

from controller.reconcilers.source import Source
from controller.reconcilers.stack_pass import StackMemory, StackPass
from pkg.deploy.loop import StackHistory
from pkg.k8s.meta import Object, Ref
from pkg.k8s.status_annotation import judged_already, was_interrupted
from pkg.model.owner import UNKNOWN_OWNER, Owner, owner_of_groups
from pkg.model.stack import StackId
from pkg.runtime.cache import intent_changed
from pkg.runtime.clock import Clock
from pkg.runtime.priority import Priority, current_urgency
from pkg.runtime.subscriptions import Subscriptions
from pkg.runtime.view import View
from pkg.runtime.workers import Result, Workers


class StackReconciler:
    def __init__(
        self,
        source: Source,
        stack_pass: StackPass,
        subscriptions: Subscriptions,
        clock: Clock,
        workers: int,
        max_backoff: float,
    ) -> None:
        self.source = source
        self._pass = stack_pass
        self._objects = subscriptions.caches[source.kind]
        self.workers = Workers(source.name, self.reconcile, clock, workers, max_backoff)
        self.inventory = stack_pass.deployer.observer.inventory
        self._lock = threading.Lock()  # guards the step from a look at `_stacks` to an entry in `_unjudged`
        self._stacks: dict[str, StackMemory] = {}  # those that have an object
        self._unjudged: set[str] = set()
        self._interrupted: set[Ref] = set()  # objects whose change the last leader may have left half made
        self._dependencies = subscriptions.dependencies(
            lambda key, initial: self._add(key, Priority.STARTUP if initial else Priority.EDIT)
        )
        subscriptions.subscribe(source.kind, self._object_changed)

    @property
    def initial_sync_done(self) -> bool:
        """Whether each stack that we know of has had a pass."""
        return not self._unjudged

    def owns(self, stack_id: StackId) -> bool:
        return stack_id.name in self._stacks

    def owner_of_group(self, key: str, arn: str) -> Owner:
        """Returns the object that asks for a stack's target group. It is unknown if none does any more."""
        memory = self._stacks.get(key)
        entry = memory and self.inventory.peek(StackId(self.source.prefix, key)).entries.get(arn)
        if not memory or not entry:
            return UNKNOWN_OWNER
        # An object that is broken or paused since this leader began has built nothing.
        return memory.group_owners.get(entry.resource.id) or owner_of_groups([entry.resource], memory.objects)

    def audit(self) -> None:
        for key, memory in list(self._stacks.items()):
            memory.audit_due = True
            self.workers.queue.add(key, Priority.AUDIT)

    def read_afresh(self, key: str) -> None:
        if memory := self._stacks.get(key):
            memory.drifted = True
            self.workers.queue.add(key, Priority.EDIT)

    def _add(self, key: str, priority: Priority) -> None:
        with self._lock:
            if key not in self._stacks:
                self._unjudged.add(key)
        self.workers.queue.add(key, priority)

    def _object_changed(self, old: Object | None, new: Object | None, initial: bool) -> None:
        """An object that changed while nobody led is as urgent as one that changes now."""
        if (obj := new or old) and intent_changed(old, new):
            if initial and was_interrupted(obj):
                self._interrupted.add(obj.ref)
            self._add(obj.key, Priority.STARTUP if initial and judged_already(obj) else Priority.EDIT)

    def reconcile(self, key: str) -> Result:
        stack_id = StackId(self.source.prefix, key)
        try:
            with self._dependencies.view(key) as view:
                if memory := self._memory_of(stack_id, view):
                    return self._pass.run(stack_id, memory, view)
            if "/" not in key or self._objects.get(key) is None:
                self._dependencies.forget(key)
            return Result()
        finally:
            self._unjudged.discard(key)

    def _memory_of(self, stack_id: StackId, view: View) -> StackMemory | None:
        """None if no object belongs to the stack. The stacks that its object has gone to are woken."""
        key, stacks = stack_id.name, self.source.stacks(stack_id, view)
        if stack_id not in stacks and (memory := self._stacks.pop(key, None)):
            # From here on a new member wakes this stack. One that came just before did not, so look again.
            stacks = self.source.stacks(stack_id, view)
            self._pass.forget(stack_id, memory)
        for other in stacks - {stack_id}:
            if other.name not in self._stacks:
                self._add(other.name, current_urgency().priority)
        if stack_id in stacks and key not in self._stacks:
            held = [obj.ref for obj in self.source.objects(stack_id, view) if self.source.holds(obj, stack_id)]
            history = StackHistory(has_earlier_leader=bool(held), interrupted=not self._interrupted.isdisjoint(held))
            self._stacks[key] = StackMemory(history)
        return self._stacks.get(key)
