"""`lbc/paused`: an object's part of AWS stays as it is. A plan ignores the pause, and so shows what is waiting."""

from typing import TypeVar

from pkg.annotations import own
from pkg.annotations.declaration import Reader
from pkg.building.context import Build, Context, Standing
from pkg.k8s.meta import Object
from pkg.model.problems import Problem, Problems

B = TypeVar("B", bound=Build)


def asks_for_pause(obj: Object) -> bool:
    """A value that cannot be read pauses too: in an incident, a typo must not let a change through."""
    reader = Reader(obj, Problems())
    return reader.has(own.PAUSED) and reader.get(own.PAUSED) is not False


def is_paused(obj: Object, context: Context) -> bool:
    return context.waits and asks_for_pause(obj)


def note_pause(build: Build, obj: Object, context: Context) -> list[Problem]:
    """Returns what its user should be told."""
    build.paused[obj.ref] = context.state.paused.get(obj.ref, context.now)
    problems = Problems()
    reader = Reader(obj, problems).lenient()
    reader.get(own.PAUSED)
    if obj.deleting:
        reader.warn(own.PAUSED, "its deletion waits, and it serves on", "Remove the annotation to go on")
    return list(problems)


def paused_whole(build: B, obj: Object, context: Context) -> B:
    """For the only owner of a stack."""
    build.members = context.state.members
    build.problems = note_pause(build, obj, context)
    return build.set_standing(obj, Standing.PAUSED)
