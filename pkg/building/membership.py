"""What becomes of each object that has to do with a stack, decided in the same way for every kind.

A builder describes each object as a `Candidate`, and `Membership` gives it a `Fate`. The builder then builds the
working members, and marks those that turn out to be broken. `pkg.building.frozen` says what the others keep.
"""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import TypeVar

from pkg.annotations import own
from pkg.annotations.declaration import Reader
from pkg.building.context import Build, Context, Standing
from pkg.building.moves import origin_of
from pkg.building.pausing import is_paused, pause_warnings
from pkg.k8s.core import Service
from pkg.k8s.ingress import Ingress
from pkg.k8s.meta import Object, Ref
from pkg.model.owner import Owner
from pkg.model.problems import Obstacle, Problem, Problems, Undetermined
from pkg.model.stack import StackId
from pkg.runtime.failures import UNEXPECTED, report_unexpected
from pkg.runtime.priority import RequeueAfter

B = TypeVar("B", bound=Build)


class Fate(Enum):
    """What a stack does with one object."""

    PAUSED = auto()  # its user has asked that what it has stays
    PAUSED_ELSEWHERE = auto()  # it asks for this stack, but is paused before it has moved here
    RETAINED = auto()  # it is being deleted, and its user has asked that what it has stays
    REMOVED = auto()  # it is being deleted, or has left; its part goes
    MOVING_AWAY = auto()  # it leaves, and this stack serves it until its clients have followed or gone
    BARRED = auto()  # it has nothing here, and may not join
    REJECTED = auto()  # its spec cannot be deployed, and it gets no finalizer
    BROKEN = auto()  # its spec cannot be deployed, or may not be; it gets the finalizer all the same
    SET_ASIDE = auto()  # its changes fail in AWS, and would delay the others'
    WAITING = auto()  # it has no certificate to serve with until its own is issued
    WORKING = auto()  # it is built as it is written

    @property
    def is_frozen(self) -> bool:
        """Whether the object's part of AWS stays as it is."""
        return self not in (Fate.WORKING, Fate.REMOVED, Fate.BARRED, Fate.PAUSED_ELSEWHERE)


# Of an object that is paused elsewhere or moving away, its other stack reports.
_STANDINGS = {
    Fate.PAUSED: Standing.PAUSED,
    Fate.RETAINED: Standing.LEAVING,
    Fate.REMOVED: Standing.LEAVING,
    Fate.BARRED: Standing.REJECTED,
    Fate.REJECTED: Standing.REJECTED,
    Fate.BROKEN: Standing.BROKEN,
    Fate.SET_ASIDE: Standing.SET_ASIDE,
    Fate.WAITING: Standing.WAITING,
}


@dataclass(frozen=True)
class Candidate:
    """An object that asks for a stack or has a part in it, with what only the builder of its kind can tell."""

    obj: Object
    wanted: StackId | None  # the stack that it asks for; None if it is not ours
    joined: Collection[StackId] = ()  # the stacks whose finalizer it has
    fault: Problem | None = None  # why we cannot tell which stack it asks for
    barred_by: Sequence[Problem] = ()  # why it may not join the stack that it asks for
    is_still_needed: Callable[[], bool] = lambda: False  # whether the stack that it leaves must serve it yet
    outlives_deletion: Callable[[], bool] = lambda: False  # the same, for one that is being deleted
    is_sole_owner: bool = False  # no other object can be a member beside it

    @property
    def can_move(self) -> bool:
        """Whether a stack that it leaves serves it for a while."""
        return isinstance(self.obj, Ingress | Service)


def fate_of(candidate: Candidate, stack_id: StackId, context: Context) -> Fate:
    """Decides all that can be known before the object is built. The first case that applies wins."""
    obj, exclusions = candidate.obj, context.exclusions
    if is_paused(obj, context):
        is_here = not candidate.joined or stack_id in candidate.joined
        return Fate.PAUSED if is_here else Fate.PAUSED_ELSEWHERE
    if obj.deleting:
        if _asks_to_be_retained(obj):
            return Fate.RETAINED
        return Fate.MOVING_AWAY if candidate.outlives_deletion() else Fate.REMOVED
    if candidate.fault:
        return Fate.REJECTED
    if candidate.wanted != stack_id:
        return Fate.MOVING_AWAY if candidate.is_still_needed() else Fate.REMOVED
    if candidate.barred_by:
        return Fate.BARRED
    if obj.ref in exclusions.refused:
        return Fate.BROKEN
    if obj.ref in exclusions.set_aside and not candidate.is_sole_owner:
        return Fate.SET_ASIDE
    return Fate.WORKING


def _asks_to_be_retained(obj: Object) -> bool:
    """Reads `lbc/retain`. A value that cannot be read retains too: deleting is what cannot be undone."""
    reader = Reader(obj, Problems())
    return reader.has(own.RETAIN) and reader.get(own.RETAIN) is not False


def age(obj: Object) -> tuple[str, str]:
    """The key that sorts objects oldest first. In a conflict, the older member wins."""
    return obj.metadata.creation_timestamp or "", obj.key


class Membership:
    """The fate of each object of one stack, during one build."""

    def __init__(self, stack_id: StackId, context: Context) -> None:
        self._stack_id = stack_id
        self._context = context
        self._candidates: dict[Owner, Candidate] = {}
        self.fates: dict[Owner, Fate] = {}  # in the order in which they were decided
        self.problems = Problems()  # the builder adds its own

    def enrol(self, candidate: Candidate) -> Fate:
        """Gives the object its fate, and notes what its user is to be told about that."""
        obj = candidate.obj
        fate = fate_of(candidate, self._stack_id, self._context)
        self._candidates[obj.ref] = candidate
        self.fates[obj.ref] = fate
        if fate is Fate.PAUSED:
            self.problems.add(*pause_warnings(obj))
        elif fate is Fate.REJECTED and candidate.fault:
            self.problems.add(candidate.fault)
        elif fate is Fate.BARRED:
            self.problems.add(*candidate.barred_by)
        elif fate is Fate.BROKEN:
            self.problems.add(*self._context.exclusions.refused[obj.ref])
        return fate

    def freeze(self, owner: Owner, fate: Fate = Fate.BROKEN) -> None:
        """Changes the fate of a member that its builder cannot build."""
        del self.fates[owner]
        self.fates[owner] = fate

    def having(self, fate: Fate) -> list[Owner]:
        """Returns the members that have this fate."""
        return [owner for owner, its_fate in self.fates.items() if its_fate is fate]

    def object_of(self, owner: Owner) -> Object:
        return self._candidates[owner].obj

    @property
    def calls_for_changes(self) -> bool:
        """Whether there is anything to deploy, delete or take back. If not, AWS is left alone."""
        takes_back = any(self._context.exclusions.set_aside.values())
        return takes_back or any(fate in (Fate.WORKING, Fate.REMOVED) for fate in self.fates.values())

    def paused_since(self) -> dict[Owner, float]:
        """Returns since when each paused member has been paused."""
        return {owner: self._context.state.paused.get(owner, self._context.now) for owner in self.having(Fate.PAUSED)}

    def fill(self, build: B, *, arriving: Collection[Owner] = ()) -> B:
        """Writes the standings, pauses and problems into the build. Another stack still serves those `arriving`."""
        for owner, fate in self.fates.items():
            if fate in _STANDINGS:
                build.set_standing(self.object_of(owner), _STANDINGS[fate])
            if fate is Fate.PAUSED and self._candidates[owner].is_sole_owner:
                build.members = self._context.state.members  # nothing is built, so every record stays
        for owner in self.having(Fate.WORKING):
            build.set_standing(self.object_of(owner), Standing.ARRIVING if owner in arriving else Standing.SERVING)
            candidate = self._candidates[owner]
            if candidate.can_move and (others := set(candidate.joined) - {self._stack_id}):
                build.incoming[owner] = origin_of(candidate.obj, others, self._context)
        build.paused |= self.paused_since()
        build.is_retained |= set(self.fates.values()) == {Fate.RETAINED}
        build.problems = list(self.problems)
        build.problems += filter(None, (departure.still_needed for departure in build.departing.values()))
        return build


@contextlib.contextmanager
def building_member(member: Ref) -> Iterator[None]:
    """Turns a bug of ours that one member brings out into that member's fault, so that it alone is frozen."""
    try:
        yield
    except (Obstacle, RequeueAfter):
        raise
    except Exception:
        report_unexpected("build", member)
        raise Undetermined(UNEXPECTED.wrong, UNEXPECTED.remedy) from None
