"""What the planner is told, and what it answers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from pkg.building.context import Build
from pkg.deploy.change import Change
from pkg.deploy.history import History
from pkg.deploy.observe.observed import Observed, Reads
from pkg.deploy.plan.comparison import Comparison
from pkg.deploy.plan.graph import Graph
from pkg.k8s.meta import Object
from pkg.model.judge.case import Breach
from pkg.model.owner import Owner
from pkg.model.problems import Problem
from pkg.model.settings import Settings
from pkg.model.stack import Stack
from pkg.model.state import EMPTY_STATE, State


class PlannedKind(Protocol):
    """The part of a `ResourceKind` that does no I/O."""

    is_prerequisite: bool

    def serves_traffic(self, live: Stack) -> bool: ...
    def counterparts(self, wanted: Stack, observed: Observed) -> Mapping[str, str]: ...
    def compare(self, comparison: Comparison) -> Iterable[Change]: ...
    def withdraw(self, comparison: Comparison) -> Iterable[Change]: ...
    def remember(self, comparison: Comparison, changes: Sequence[Change], state: State) -> State: ...


@dataclass(frozen=True)
class PlanOptions:
    settings: Settings
    kinds: Sequence[PlannedKind] = ()
    waits: bool = True  # false to show where a change ends, as if nothing had to wait
    holds_breaches: bool = True  # false to show what the objects ask for, and only tell what would be held
    judges_all_as_new: bool = False  # the judge is not shown what exists
    is_audit: bool = False


@dataclass(frozen=True)
class Finalizer:
    """An object that is to have our finalizer before anything is written for it."""

    object: Object
    with_first_status: bool  # the same call can leave the record that the stack is ours
    is_required: bool  # if the API server refuses it, the object is set aside


@dataclass(frozen=True)
class Decision:
    build: Build
    history: History
    # With either of these the rest is void, and the planner is asked again.
    reads: Reads = field(default_factory=Reads)
    needs_rebuild: bool = False

    # The writes, in this order.
    finalizers: Sequence[Finalizer] = ()
    recorded_on: Sequence[Object] = ()  # one of these must say that the stack is ours before AWS is written to
    state: State = EMPTY_STATE
    graph: Graph = field(default_factory=Graph)
    not_due: Mapping[Change, Exception] = field(default_factory=dict)  # not tried now, and counted as failed

    # What the writes leave for later.
    breaches: Sequence[Breach] = ()  # those that are not held
    warnings: Sequence[Problem] = ()  # of settings that stay although nothing asks for them
    is_held: bool = False  # by the takeover guard
    delayed: Mapping[Owner, str] = field(default_factory=dict)  # what each owner's delayed routes wait for
    not_arrived: Mapping[Owner, str] = field(default_factory=dict)  # the same, of those that cannot show the address
    moving: Mapping[Owner, float] = field(default_factory=dict)  # until when each one's old address serves on
    is_short_of_room: bool = False
    can_never_fit: bool = False
    requeue_after: float | None = None

    live: Stack | None = None  # what the plan started from, if the kinds were asked
