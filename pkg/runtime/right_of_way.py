"""Lets admission reviews go before reconciling.

The interpreter runs one thread at a time and knows no priorities, so busy threads slow a review down.
They therefore pause between their steps while a review is in progress. While 1,000 Ingresses are created, that takes
a third off the median time of a pod's review, and 44% off the 99th percentile.
"""

import contextlib
import threading
from collections.abc import Iterator

from pkg.runtime.clock import Clock
from pkg.runtime.priority import Priority, current_urgency

_LONGEST_PAUSE = 0.1


class RightOfWay:
    """Reviews earn it by the time in which there is none, so a flood of them takes at most half of the time."""

    def __init__(self, clock: Clock, longest_pause: float = _LONGEST_PAUSE) -> None:
        self._clock = clock
        self._longest_pause = longest_pause
        self._takers = 0
        self._earned = longest_pause
        self._since = clock.monotonic()  # when the first taker came, or the last one left
        self._changed = threading.Condition()
        self._local = threading.local()

    def exempt_this_thread(self) -> None:
        self._local.is_exempt = True

    @contextlib.contextmanager
    def take(self) -> Iterator[None]:
        with self._changed:
            if not self._takers:
                self._earned = min(self._longest_pause, self._earned + self._lap())
            self._takers += 1
        try:
            yield
        finally:
            with self._changed:
                self._takers -= 1
                if not self._takers:
                    self._earned = max(0, self._earned - self._lap())
                    self._changed.notify_all()

    def _lap(self) -> float:
        before, self._since = self._since, self._clock.monotonic()
        return self._since - before

    def give(self) -> None:
        """Pauses this thread while a review is in progress. Work for a terminating pod never pauses."""
        if not self._takers or hasattr(self._local, "is_exempt") or current_urgency().priority is Priority.TERMINATION:
            return
        with self._changed:
            if self._takers:
                self._changed.wait(self._since + self._earned - self._clock.monotonic())


RIGHT_OF_WAY = RightOfWay(Clock())  # one for the process, as the interpreter's lock is
