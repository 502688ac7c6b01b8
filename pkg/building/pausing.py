"""`lbc/paused`: an object's part of AWS stays as it is. A plan ignores the pause, and so shows what is waiting."""

from pkg.annotations import own
from pkg.annotations.declaration import Reader
from pkg.building.context import Context
from pkg.k8s.meta import Object
from pkg.model.problems import Problem, Problems


def asks_for_pause(obj: Object) -> bool:
    """Reads the annotation. A value that cannot be read pauses too: a typo must not let a change through."""
    reader = Reader(obj, Problems())
    return reader.has(own.PAUSED) and reader.get(own.PAUSED) is not False


def is_paused(obj: Object, context: Context) -> bool:
    return context.waits and asks_for_pause(obj)


def pause_warnings(obj: Object) -> list[Problem]:
    """Returns what the user of a paused object should be told."""
    problems = Problems()
    reader = Reader(obj, problems).lenient()
    reader.get(own.PAUSED)  # warns of a value that cannot be read
    if obj.deleting:
        reader.warn(own.PAUSED, "its deletion waits, and it serves on", "Remove the annotation to go on")
    return list(problems)
