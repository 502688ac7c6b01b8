"""Lets admission reviews go before reconciling.

The interpreter runs one thread at a time and knows no priorities, so busy workers slow a review down.
They therefore pause between their steps while a review is in progress.
"""

import contextlib
import threading
from collections.abc import Iterator

from pkg.runtime.priority import Priority, current_urgency

_LONGEST_PAUSE = 0.03  # less than a call to AWS takes, so a flood of reviews cannot stop the workers


class RightOfWay:
    def __init__(self, longest_pause: float = _LONGEST_PAUSE) -> None:
        self._longest_pause = longest_pause
        self._takers = 0
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def take(self) -> Iterator[None]:
        with self._changed:
            self._takers += 1
        try:
            yield
        finally:
            with self._changed:
                self._takers -= 1
                self._changed.notify_all()

    def give(self) -> None:
        """Work for a terminating pod never pauses."""
        if self._takers and current_urgency().priority is not Priority.TERMINATION:
            with self._changed:
                self._changed.wait_for(lambda: not self._takers, self._longest_pause)


RIGHT_OF_WAY = RightOfWay()  # one for the process, as the interpreter's lock is
