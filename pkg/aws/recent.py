"""AWS's reads can lag its writes. So for a while, what we have written wins over what a read shows."""

import itertools
import threading
from collections.abc import Mapping
from typing import Generic, TypeVar

from pkg.runtime.clock import Clock

K = TypeVar("K")
V = TypeVar("V")

LONGEST_LAG = 10.0


class RecentWrites(Generic[K, V]):
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._writes: dict[K, tuple[float, V | None]] = {}  # oldest first

    def note(self, key: K, value: V | None) -> None:
        """Records a write. A value of None records a deletion."""
        with self._lock:
            self._expire()
            self._writes.pop(key, None)
            self._writes[key] = self._clock.monotonic(), value

    def current(self) -> dict[K, V | None]:
        with self._lock:
            self._expire()
            return {key: value for key, (_, value) in self._writes.items()}

    def _expire(self) -> None:
        horizon = self._clock.monotonic() - LONGEST_LAG
        for key in list(itertools.takewhile(lambda key: self._writes[key][0] <= horizon, self._writes)):
            del self._writes[key]


def overlaid(read: Mapping[K, V], writes: Mapping[K, V | None]) -> dict[K, V]:
    return {key: value for key, value in {**read, **writes}.items() if value is not None}
