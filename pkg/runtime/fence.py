"""The permission to write, which runs out by itself unless the lease is renewed."""

import math

from pkg.runtime.clock import Clock


class NotLeader(Exception):
    pass


class Fence:
    """Checked before every write. A process that was suspended past its lease finds it shut on waking."""

    def __init__(self, clock: Clock, until: float = math.inf) -> None:
        self._clock = clock
        self._until = until
        self._closed = False

    @property
    def open(self) -> bool:
        return not self._closed and self._clock.monotonic() < self._until

    def extend(self, until: float) -> None:
        self._until = until

    def close(self) -> None:
        self._closed = True

    def check(self) -> None:
        if not self.open:
            raise NotLeader
