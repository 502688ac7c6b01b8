"""The reconciler of stacks, for any source: which keys to look at, and what to remember between their passes."""

import threading
from dataclasses import replace
from functools import partial

from controller.reconcilers.stack_pass import StackPass, StackServices, TrackedStack
from pkg.aws.inventory import Inventory
from pkg.deploy.failures import Failures
from pkg.deploy.observe.lag import Handover
from pkg.journal.stacks import StackJournal
from pkg.k8s.meta import Object, Ref
from pkg.k8s.status_annotation import asks_for_resync, awaits_resync, is_status_current
from pkg.model.owner import UNKNOWN_OWNER, Owner, owner_of_groups
from pkg.model.routing import Rule, groups_of
from pkg.model.stack import Listener, StackId
from pkg.runtime.cache import intent_changed
from pkg.runtime.clock import Clock
from pkg.runtime.priority import Priority, RequeueAfter, current_urgency
from pkg.runtime.subscriptions import Subscriptions
from pkg.runtime.view import View
from pkg.runtime.workers import Result, Workers

# These change by themselves or by our own writes, and too often for each change to cost a read of AWS.
_NOT_EDITS = "EndpointSlice", "Endpoints", "Node", "TargetGroupBinding"
_LONGEST_WAIT_FOR_BINDINGS = 300.0


class StackReconciler:
    """Its keys are the names of stacks. Every object of the source's kind is first looked at under its own key."""

    def __init__(
        self,
        services: StackServices,
        inventory: Inventory,
        subscriptions: Subscriptions,
        clock: Clock,
        workers: int,
        max_backoff: float,
    ) -> None:
        self.source = services.source
        self.inventory = inventory
        self.workers = Workers(self.source.name, self.reconcile, clock, workers, max_backoff)
        self._services = services
        self._clock = clock
        self._began = clock.monotonic()
        self._objects = subscriptions.caches[self.source.kind]
        self._lock = threading.Lock()  # makes one step of a look at `_stacks` and an entry in `_awaiting_first_pass`
        self._stacks: dict[str, TrackedStack] = {}  # those that have an object
        self._awaiting_first_pass: set[str] = set()
        self._interrupted: set[Ref] = set()  # objects whose change the last leader may have left half made
        self._dependencies = subscriptions.dependencies(
            lambda key, initial: self._enqueue(key, Priority.STARTUP if initial else Priority.EDIT), self._note_edit
        )
        subscriptions.subscribe(self.source.kind, self._object_changed)

    @property
    def initial_sync_done(self) -> bool:
        """Whether each stack that we know of has had a pass."""
        return not self._awaiting_first_pass

    @property
    def has_made_its_bindings(self) -> bool:
        """Whether each stack has been able to make the bindings that it lacks. One that keeps failing is given up."""
        is_overdue = self._clock.monotonic() >= self._began + _LONGEST_WAIT_FOR_BINDINGS
        return self.initial_sync_done and (is_overdue or all(stack.concluded for stack in list(self._stacks.values())))

    def owns(self, stack_id: StackId) -> bool:
        return stack_id.name in self._stacks

    def owner_of_group(self, key: str, arn: str) -> Owner:
        """Returns the object that asks for a stack's target group. It is unknown if none does any more."""
        stack = self._stacks.get(key) if self.inventory.is_loaded else None  # a binding must not wait for the survey
        entry = stack and self.inventory.peek(stack.id).entries.get(arn)
        if not stack or not entry:
            return UNKNOWN_OWNER
        # An object that has been broken or paused since this leader began has built nothing.
        return stack.group_owners.get(entry.resource.id) or owner_of_groups([entry.resource], stack.objects)

    def routes_to(self, key: str, arn: str, view: View) -> bool:
        """Whether a stack that is to stay forwards to the target group. Raises RequeueAfter until that is known."""
        stack_id = StackId(self.source.prefix, key)
        if all(obj.deleting for obj in self.source.objects(stack_id, view)):
            return False
        live = self.inventory.peek(stack_id)
        if arn not in live:
            return False
        if not live.children_read:
            raise RequeueAfter(0.2, "its stack's rules have not been read yet")
        rules = (*live.of(Rule), *(listener.default_rule for listener in live.of(Listener)))
        if any(arn in groups_of(rule.actions) for rule in rules):
            return True
        is_wanted = key in self._stacks and live.get(arn).id in self._stacks[key].group_owners
        if is_wanted and live.incomplete:
            raise RequeueAfter(1, "a rule that leads to its group may not show yet")
        return False

    def audit(self) -> None:
        for key, stack in list(self._stacks.items()):
            stack.audit_due = True
            self.workers.queue.add(key, Priority.AUDIT)

    def read_afresh(self, key: str) -> None:
        if stack := self._stacks.get(key):
            stack.drifted = True
            self.workers.queue.add(key, Priority.EDIT)

    def reconcile(self, key: str) -> Result:
        try:
            with self._dependencies.view(key) as view:
                if stack := self._track(StackId(self.source.prefix, key), view):
                    if stack.resync_due:
                        self._resync(stack)
                    return StackPass(self._services, stack, view).run()
            is_an_objects_key = "/" in key and self._objects.get(key) is not None
            if not is_an_objects_key:  # an object that is not ours must still be woken when its class changes
                self._dependencies.forget(key)
            return Result()
        finally:
            self._awaiting_first_pass.discard(key)

    def _enqueue(self, key: str, priority: Priority) -> None:
        with self._lock:
            if key not in self._stacks:
                self._awaiting_first_pass.add(key)
        self.workers.queue.add(key, priority)

    def _note_edit(self, key: str, old: Object | None, new: Object | None) -> None:
        obj, stack = new or old, self._stacks.get(key)
        if obj is None or stack is None:
            return
        if asks_for_resync(old, new):
            stack.resync_due = True
        if obj.KIND not in _NOT_EDITS:
            stack.edited = True
            stack.journal.heard(old, new)

    def _resync(self, stack: TrackedStack) -> None:
        """Makes the next pass an audit, which also tries again what has failed."""
        stack.resync_due = False
        stack.audit_due = stack.drifted = True
        stack.history = replace(stack.history, failures=Failures())
        self._services.on_resync(stack.id)

    def _object_changed(self, old: Object | None, new: Object | None, initial: bool) -> None:
        """An object that changed while nobody led is as urgent as one that changes now."""
        obj = new or old
        if obj and intent_changed(old, new):
            if initial and self.source.was_interrupted(obj):
                self._interrupted.add(obj.ref)
            self._enqueue(obj.key, Priority.STARTUP if initial and is_status_current(obj) else Priority.EDIT)

    def _track(self, stack_id: StackId, view: View) -> TrackedStack | None:
        """Returns None if no object belongs to the stack. The stacks that its object has gone to are woken."""
        key = stack_id.name
        stack_ids = self.source.stacks(stack_id, view)
        if stack_id not in stack_ids and (emptied := self._stacks.pop(key, None)):
            # From here on a new member wakes this stack. One that came just before did not, so look again.
            stack_ids = self.source.stacks(stack_id, view)
            self._services.reporter.forget(stack_id, emptied.objects)
            self._services.deployer.forget(stack_id)
        for other in stack_ids - {stack_id}:
            if other.name not in self._stacks:
                self._enqueue(other.name, current_urgency().priority)
        if stack_id in stack_ids and key not in self._stacks:
            self._stacks[key] = self._first_seen(stack_id, self.source.objects(stack_id, view))
        return self._stacks.get(key)

    def _first_seen(self, stack_id: StackId, objects: list[Object]) -> TrackedStack:
        finalized = {obj.ref for obj in objects if self.source.has_finalizer(obj, stack_id)}
        is_start_up = current_urgency().priority.background
        return TrackedStack(
            stack_id,
            Handover(had_earlier_leader=bool(finalized), was_interrupted=bool(finalized & self._interrupted)),
            StackJournal(self._services.journal, stack_id, objects, partial(self.inventory.peek, stack_id)),
            # A new leader reads everything afresh, but the value may have come since it did.
            resync_due=bool(finalized) and not is_start_up and any(map(awaits_resync, objects)),
        )
