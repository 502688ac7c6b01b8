"""A user's mistake, in the one form that `plan`, webhooks, events and logs all show."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator
from enum import StrEnum

import msgspec

from pkg.k8s.meta import Ref

MOST_PROBLEMS = 25


class Guarantee(StrEnum):
    """Those of docs/concepts/safety.md that the judge holds a change for."""

    TRAFFIC = "traffic"
    INDEPENDENCE = "independence"
    GUARDS = "guards"


class Problem(msgspec.Struct, frozen=True):
    object: Ref
    field: str
    wrong: str
    remedy: str
    blocking: bool = True  # otherwise a warning: the object is deployed all the same
    reason: str = ""  # of its event, where upstream has a special one
    loses_requests: bool = False  # though only a warning, some of the object's requests reach no backend
    undetermined: bool = False  # something could not be read, so the object may be in order
    held_for: Guarantee | None = None  # the controller holds the object's change, since it would break this

    @property
    def detail(self) -> str:
        return f"{self.field}: {self.wrong}. {self.remedy}."

    def __str__(self) -> str:
        return f"{self.object}: {self.detail}"


class Problems:
    """Collects problems. Builders go on after one, so that the user sees them all at once."""

    def __init__(self) -> None:
        self._problems: dict[Problem, None] = {}
        self._counts: Counter[tuple[Ref, bool]] = Counter()

    def __iter__(self) -> Iterator[Problem]:
        return iter(self._problems)

    @property
    def blocking(self) -> bool:
        return any(blocking for _, blocking in self._counts)

    def is_full(self, obj: Ref) -> bool:
        """The object has all the errors that it will be told of, so there is no point in looking for more."""
        return self._counts.get((obj, True), 0) >= MOST_PROBLEMS

    def add(self, *problems: Problem) -> None:
        """Each problem becomes an event, so one object gets only so many errors, and so many warnings."""
        for problem in problems:
            key = problem.object, problem.blocking
            if problem not in self._problems and self._counts[key] < MOST_PROBLEMS:
                self._problems[problem] = None
                self._counts[key] += 1

    def error(self, obj: Ref, field: str, wrong: str, remedy: str) -> None:
        self.add(Problem(obj, field, wrong, remedy))

    def warn(self, obj: Ref, field: str, wrong: str, remedy: str, *, loses_requests: bool = False) -> None:
        self.add(Problem(obj, field, wrong, remedy, blocking=False, loses_requests=loses_requests))

    def errors(self, obj: Ref, field: str, faults: Iterable["Obstacle"]) -> None:
        for fault in faults:
            self.add(Problem(obj, field, fault.wrong, fault.remedy, undetermined=isinstance(fault, Undetermined)))

    @contextlib.contextmanager
    def at(self, obj: Ref, field: str) -> Iterator[None]:
        """Turns an Obstacle that the block raises into a problem of this field."""
        try:
            yield
        except Obstacle as fault:
            self.errors(obj, field, [fault])


class Obstacle(Exception):
    """Raised by code that knows what is wrong, but not which object and field asked for it.

    Catch this to report it, or to leave things as they are. To go on without something, catch only ConfigError.
    """

    def __init__(self, wrong: str, remedy: str) -> None:
        super().__init__(f"{wrong}. {remedy}.")
        self.wrong, self.remedy = wrong, remedy


class ConfigError(Obstacle):
    """What is asked for is known to be wrong, or known not to exist."""


class Undetermined(Obstacle):
    """We cannot tell what is asked for: an object is unreadable, or a look-up failed.

    It is no ConfigError, so code that handles absence cannot catch it by accident.
    """
