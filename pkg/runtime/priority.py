"""How urgent a piece of work is. The queues and the AWS rate limiter honour the same order."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from enum import IntEnum


class Priority(IntEnum):
    TERMINATION = 0
    ENDPOINTS = 1
    EDIT = 2
    STARTUP = 3
    AUDIT = 4

    @property
    def background(self) -> bool:
        return self >= Priority.STARTUP


@dataclass
class Urgency:
    """The priority of work in progress. It rises when something more urgent has to wait for that work."""

    priority: Priority


_current: ContextVar[Urgency | None] = ContextVar("urgency", default=None)


def current_urgency() -> Urgency:
    return _current.get() or Urgency(Priority.EDIT)


@contextlib.contextmanager
def working_at(urgency: Urgency) -> Iterator[None]:
    token = _current.set(urgency)
    try:
        yield
    finally:
        _current.reset(token)


def at_least(priority: Priority) -> contextlib.AbstractContextManager[None]:
    """Raises the current priority for a block: for work under a lock that more urgent work may be waiting on."""
    return working_at(Urgency(min(priority, current_urgency().priority)))


class RequeueAfter(Exception):
    """The work cannot go on yet. Nothing sleeps in a worker: the key comes back after `seconds`."""

    def __init__(self, seconds: float, reason: str) -> None:
        super().__init__(reason)
        self.seconds = seconds
