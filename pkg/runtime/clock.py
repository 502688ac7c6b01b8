"""Time, as something that can be handed in."""

import time


class Clock:
    def now(self) -> float:
        """Seconds since the epoch, for what is stored or compared with the cluster's timestamps."""
        return time.time()

    def monotonic(self) -> float:
        return time.monotonic()


class SkippingClock(Clock):
    """Runs like the real one, and can also jump ahead."""

    def __init__(self) -> None:
        self._skipped = 0.0

    def skip(self, seconds: float) -> None:
        self._skipped += seconds

    def now(self) -> float:
        return time.time() + self._skipped

    def monotonic(self) -> float:
        return time.monotonic() + self._skipped


def backoff(failures: int, first: float, cap: float) -> float:
    """The delay after so many failures in a row."""
    return min(cap, first * 2.0 ** min(failures - 1, 30))
