"""Every read that a decision needs: resources, health, bindings, stored state, the time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from pkg.aws.client import Aws
from pkg.aws.errors import AwsError
from pkg.aws.live import LiveStack
from pkg.aws.targets import TargetInventory
from pkg.building.context import Build, Context, Facts, Standing
from pkg.deploy.change import Verb
from pkg.deploy.history import History
from pkg.deploy.kind import StackType
from pkg.deploy.observe import lag
from pkg.deploy.observe.health import group_health
from pkg.deploy.observe.observed import Aftermath, Detail, Freshness, GroupHealth, Observed, Reads, Records
from pkg.deploy.state_store import StateStore
from pkg.k8s.bindings import BINDING, Binding
from pkg.k8s.core import Secret
from pkg.k8s.meta import Object, Ref
from pkg.model.selection import NO_SELECTION, Selection
from pkg.model.settings import Settings
from pkg.model.stack import Stack, StackId
from pkg.model.state import State
from pkg.model.targets import Health
from pkg.runtime.cache import Caches
from pkg.runtime.clock import Clock
from pkg.runtime.right_of_way import RIGHT_OF_WAY
from pkg.runtime.view import View


@dataclass(frozen=True)
class Observer:
    """The sources that all passes read."""

    settings: Settings
    aws: Aws
    facts: Facts
    targets: TargetInventory
    states: StateStore
    caches: Caches
    select: Callable[[Binding], Selection]
    clock: Clock
    node_rules_admit: Callable[[Binding], bool] | None = None

    def forget(self, stack_id: StackId, stack_type: StackType) -> None:
        stack_type.inventory.forget(stack_id)
        self.states.forget(stack_id)
        for kind in stack_type.kinds:
            kind.forget(stack_id)


class Observation:
    """What one pass has read of one stack."""

    def __init__(self, observer: Observer, stack_id: StackId, stack_type: StackType, view: View) -> None:
        self._observer = observer
        self._clock = observer.clock
        self._stack_id = stack_id
        self._stack_type = stack_type
        self._view = view
        self._handover = lag.Handover()
        self._reads_before = 0
        self._health: dict[str, GroupHealth] = {}
        self._details: dict[Detail, AwsError | None] = {}
        self._read_by_builder: dict[Ref, Object] = {}

    @cached_property
    def _live(self) -> LiveStack:
        return self._stack_type.inventory.peek(self._stack_id)

    @property
    def _state(self) -> State:
        return self._observer.states.get(self._stack_id)

    @property
    def _is_fresh(self) -> bool:
        return self._live.reads > self._reads_before

    @property
    def is_stale(self) -> bool:
        return self._live.stale

    def records(self, has_our_status: bool) -> Records:
        """Reads the stored state, and nothing in AWS."""
        has_record = has_our_status or self._observer.states.exists(self._stack_id)
        return Records(self._state, has_record, self._stack_type.is_guest, self._clock.monotonic())

    def start(self, trigger: lag.Trigger, history: History) -> Stack:
        """Returns what exists. It is read afresh if there is a reason to."""
        self._handover = trigger.handover
        self._reads_before = self._live.reads
        lag.at_start_of_pass(self._live, self._stack_type, trigger, history.failures, self._clock.monotonic())
        self._refresh_if_stale()
        return self._snapshot()

    def context_for_build(self, history: History, waits: bool) -> Context:
        """Returns what a builder is given."""
        self._refresh_if_stale()
        observer = self._observer
        self._read_by_builder = {}
        view = self._view if history.is_ours else self._view.collecting(self._read_by_builder)
        now = self._clock.now()
        return Context(observer.settings, view, observer.facts, self._state, now, waits, history.exclusions)

    def observed(self, build: Build, history: History) -> Observed:
        RIGHT_OF_WAY.give()
        live = self._live
        may_write = build.stack or build.intents  # a frozen stack may have a loan to end
        bindings = self._view.find(BINDING, "stack", str(live.id), partial=True) if may_write else []
        admit = self._observer.node_rules_admit
        observed = Observed(
            live=self._snapshot(),
            bindings=bindings,
            admitted_bindings={binding.key for binding in bindings if admit(binding)} if admit else None,
            state=self._state,
            now=self._clock.now(),
            monotonic=self._clock.monotonic(),
            fresh=self._is_fresh,
            is_guest=self._stack_type.is_guest,
            has_resources=live.has_resources,
            health=self._health,
            details=self._details,
            limits=history.limits,
            foreign_names=live.foreign_names,
            inputs={} if history.is_ours else self._inputs(),
        )
        if build.stack:
            for kind in self._stack_type.kinds:
                observed = kind.observe(build.stack, observed)
        return observed

    def read(self, reads: Reads) -> None:
        """Does the reads that the planner has asked for."""
        if reads.fresh:
            self._live.stale = True  # the other reads may not be needed after that
            return
        for arn in sorted(reads.health):
            self._health[arn] = self._read_health(arn)
        for detail in sorted(reads.details):
            self._details[detail] = self._read_detail(detail)

    def freshness(self) -> Freshness:
        return Freshness(self._is_fresh, self._live.stale, self._clock.monotonic())

    def doubt(self) -> None:
        lag.after_unexplained_failure(self._live, self._stack_type.kinds, is_fresh=self._is_fresh)

    def aftermath(self, build: Build, history: History) -> Aftermath:
        live, now = self._live, self._clock.monotonic()
        if any(change.verb is Verb.CREATE for change in history.progress.made):
            lag.after_creation(live, self._stack_type, self._handover, now)
        if build.stack and build.objects(Standing.LEAVING):
            lag.before_letting_go(live, self._stack_type, self._handover, now)
        snapshot = self._snapshot()
        blamed = {owner for failure in history.failures for owner in failure.owners_to_tell}
        return Aftermath(
            live=snapshot,
            monotonic=now,
            may_be_incomplete=live.incomplete,
            seconds_until_reread=None if live.reread_at is None else max(0, live.reread_at - now),
            gone={owner for owner in blamed if self._observer.caches.find(owner) is None},
            status={name: value for kind in self._stack_type.kinds for name, value in kind.status(snapshot).items()},
        )

    def _snapshot(self) -> Stack:
        self._live.replacing = self._state.replacing
        return self._live.snapshot()

    def _refresh_if_stale(self) -> None:
        if self._live.stale:
            self._details = {}
        self._stack_type.inventory.stack(self._stack_id)

    def _inputs(self) -> dict[Ref, Object | None]:
        """Returns the objects that the builder has read now, or had when the takeover guard last looked."""
        inherited = self._state.inherited
        earlier = map(Ref.parse, inherited.inputs if inherited else ())
        return {ref: self._view.latest(ref) for ref in earlier if ref.kind != Secret.KIND} | self._read_by_builder

    def _read_health(self, arn: str) -> GroupHealth:
        observer, is_ours = self._observer, arn in self._live
        try:
            health = observer.targets.health(observer.aws, arn)
        except AwsError as error:
            lag.after_failed_health_read(self._live, arn, error)
            if error.transient or (is_ours and not error.not_found):
                raise
            health = {}  # if a user's ARN is wrong, AWS says so when a rule names it
        for target in observer.targets.departed(arn):
            if target in health and health[target].healthy:  # that may be its health from before
                health[target] = Health("initial", "", "", health[target].placement, unseen=True)
        binding = next((binding for binding in observer.caches[BINDING].find("arn", arn) if not binding.deleting), None)
        selection, admit = observer.select(binding) if binding else NO_SELECTION, observer.node_rules_admit
        shut_out = bool(admit and binding and binding.spec.networking and not admit(binding))
        return replace(group_health(health, binding, selection, is_ours=is_ours), shut_out=shut_out)

    def _read_detail(self, detail: Detail) -> AwsError | None:
        try:
            self._stack_type.inventory.detail(self._live, detail.arn, detail.name, afresh=True)
        except AwsError as error:
            lag.after_failed_detail_read(self._live, error, is_fresh=self._is_fresh)
            return error
        return None
