"""A queue of keys: de-duplicating, by priority, with delays, and never handing one key to two workers."""

import heapq
import itertools
import threading
from collections.abc import Callable

from pkg.runtime.clock import Clock
from pkg.runtime.priority import Priority, Urgency

_LONGEST_NAP = 0.5  # so that a clock that jumps is noticed


class Queue:
    def __init__(self, clock: Clock, background_limit: int = 1, on_add: Callable[[], None] = lambda: None) -> None:
        """At most `background_limit` keys of background priority are out at once, so a real change finds a worker."""
        self._clock = clock
        self._background_limit = background_limit
        self._on_add = on_add
        self._changed = threading.Condition()
        self._order = itertools.count()
        self._waiting: dict[str, tuple[Priority, float]] = {}  # key -> priority, since
        self._ready: list[tuple[Priority, int, str]] = []  # may hold outdated entries; `_waiting` decides
        self._delayed: dict[str, tuple[float, Priority]] = {}
        self._debounced: dict[str, float] = {}
        self._timers: list[tuple[float, str]] = []
        self._active: dict[str, Urgency] = {}
        self._closed = False

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, key: str, priority: Priority) -> None:
        with self._changed:
            if urgency := self._active.get(key):
                urgency.priority = min(urgency.priority, priority)
            known = self._waiting.get(key)
            if known is None or priority < known[0]:
                self._waiting[key] = priority, known[1] if known else self._clock.monotonic()
                self._offer(key)
            if known is None:
                self._on_add()

    def add_after(self, key: str, priority: Priority, seconds: float) -> None:
        with self._changed:
            due = self._clock.monotonic() + seconds
            known = self._delayed.get(key)
            self._delayed[key] = (min(due, known[0]), min(priority, known[1])) if known else (due, priority)
            if not known or due < known[0]:
                heapq.heappush(self._timers, (due, key))
                self._changed.notify()

    def take(self, *, block: bool = True) -> tuple[str, Urgency, float] | None:
        """The next key, its urgency and the seconds that it waited. None once closed. Call `done` afterwards."""
        with self._changed:
            while not self._closed:
                now = self._clock.monotonic()
                self._fire_timers(now)
                if key := self._pop():
                    priority, since = self._waiting.pop(key)
                    self._delayed.pop(key, None)  # this pass decides anew when the next is due
                    self._active[key] = Urgency(priority)
                    if self._ready or self._timers:
                        self._changed.notify()
                    return key, self._active[key], now - since
                if not block:
                    break
                self._changed.wait(min(self._timers[0][0] - now, _LONGEST_NAP) if self._timers else None)
        return None

    def done(self, key: str, debounce: float = 0) -> None:
        """The key is not handed out again for `debounce` seconds, so that a burst of events becomes one pass."""
        with self._changed:
            del self._active[key]
            if debounce:
                self._debounced[key] = self._clock.monotonic() + debounce
                heapq.heappush(self._timers, (self._debounced[key], key))
            self._offer(key)
            self._changed.notify()

    def has(self, priority: Priority) -> bool:
        """Whether work of this priority waits or runs."""
        with self._changed:
            waiting = (waiting_at for waiting_at, _ in self._waiting.values())
            return priority in itertools.chain(waiting, (urgency.priority for urgency in self._active.values()))

    @property
    def idle(self) -> bool:
        """Nothing waits or runs. Delayed keys count only once they are due."""
        with self._changed:
            self._fire_timers(self._clock.monotonic())
            return not self._waiting and not self._active

    def next_due(self) -> float | None:
        """Seconds until a delayed or debounced key is due."""
        with self._changed:
            times = [due for due, _ in self._delayed.values()]
            times += [due for key, due in self._debounced.items() if key in self._waiting]
            return min(times) - self._clock.monotonic() if times else None

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _offer(self, key: str) -> None:
        if key in self._waiting and key not in self._active and key not in self._debounced:
            heapq.heappush(self._ready, (self._waiting[key][0], next(self._order), key))
            self._changed.notify()

    def _fire_timers(self, now: float) -> None:
        while self._timers and self._timers[0][0] <= now:
            _, key = heapq.heappop(self._timers)
            if self._debounced.get(key, now + 1) <= now:
                del self._debounced[key]
                self._offer(key)
            if key in self._delayed and self._delayed[key][0] <= now:
                self.add(key, self._delayed.pop(key)[1])

    def _pop(self) -> str | None:
        while self._ready:
            priority, _, key = self._ready[0]
            waiting = self._waiting.get(key)
            current = waiting and waiting[0] == priority and key not in self._active and key not in self._debounced
            busy = sum(urgency.priority.background for urgency in self._active.values())
            if current and priority.background and busy >= self._background_limit:
                return None
            heapq.heappop(self._ready)
            if current:
                return key
        return None
