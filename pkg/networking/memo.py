"""Answers from AWS that change rarely, kept for a while."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from pkg.model.problems import ConfigError
from pkg.runtime.clock import Clock
from pkg.runtime.priority import Priority, at_least

V = TypeVar("V")
R = TypeVar("R")
_SECOND_LOOK = 2.0


class Memo:
    def __init__(self, clock: Clock, seconds: float) -> None:
        self._clock = clock
        self._seconds = seconds
        self._lock = threading.Lock()
        self._entries: dict[Hashable, tuple[float, Any]] = {}
        self._loading: dict[Hashable, threading.Lock] = {}

    def get(self, key: Hashable, load: Callable[[], V], max_age: float | None = None) -> V:
        with self._lock:
            now = self._clock.monotonic()
            if key not in self._entries:
                for old in [old for old, (at, _) in self._entries.items() if now - at > self._seconds]:
                    del self._entries[old]
                    self._loading.pop(old, None)
            loading = self._loading.setdefault(key, threading.Lock())
        with loading:
            entry = self._entries.get(key)
            if entry is None or now - entry[0] > (self._seconds if max_age is None else max_age):
                with at_least(Priority.EDIT):
                    entry = now, load()
                with self._lock:
                    self._entries[key] = entry
        value: V = entry[1]
        return value

    def resolve(self, key: Hashable, load: Callable[[], V], choose: Callable[[V], R]) -> R:
        """Choose from the kept answer. If that fails, look again: the user may have just created what is missing."""
        try:
            return choose(self.get(key, load))
        except ConfigError:
            return choose(self.get(key, load, _SECOND_LOOK))
