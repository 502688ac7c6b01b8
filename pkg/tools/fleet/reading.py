"""Making many reads side by side, within a time limit. One that fails gives None, and leaves a note."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import msgspec
import tenacity

from pkg.aws.errors import AwsError
from pkg.aws.operations import iam_action
from pkg.runtime.priority import RequeueAfter

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")
_THREADS = 4  # enough for AWS's 10 calls a second
_MOST_ATTEMPTS = 6
_GONE = "LoadBalancerNotFound", "TargetGroupNotFound"
# The last two are for what AWS has added since this release, such as a type of action.
_FAILURES = AwsError, RequeueAfter, KeyError, msgspec.ValidationError


class Gap(NamedTuple):
    """Something that the list cannot tell."""

    text: str
    is_failure: bool  # false if it was only not asked for, or there was no time


def _is_throttling(error: BaseException) -> bool:
    return isinstance(error, RequeueAfter) or (isinstance(error, AwsError) and error.throttled)


class Reading:
    def __init__(self, progress: Callable[[str], None], began: float) -> None:
        self.progress = progress
        self.time_limit = math.inf  # in seconds since it began
        self.gone: set[Hashable] = set()  # the keys of what was deleted while we read
        self._began = began
        self._gaps: dict[Hashable, Gap] = {}
        self._lock = threading.Lock()

    @property
    def gaps(self) -> list[Gap]:
        return sorted(self._gaps.values())

    def note(self, text: str, *, is_failure: bool, once_for: Hashable = None) -> None:
        with self._lock:
            self._gaps.setdefault(once_for or text, Gap(text, is_failure))

    @contextlib.contextmanager
    def ending_on_error(self) -> Iterator[None]:
        """After Ctrl-C, the other threads begin no further read."""
        try:
            yield
        except BaseException:
            self.time_limit = 0
            raise

    def _is_late(self, *_: object) -> bool:
        return time.monotonic() >= self._began + self.time_limit

    def patiently(self, read: Callable[[], V]) -> V:
        """Controllers share the account's rate limits, so a throttled read is repeated."""
        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_throttling),
            wait=tenacity.wait_random_exponential(0.5, max=3),
            stop=lambda attempt: attempt.attempt_number >= _MOST_ATTEMPTS or self._is_late(),
            reraise=True,
        )(read)

    def shortcut(self, read: Callable[[], V]) -> V | None:
        """For a read that others can replace. Its failure leaves no note."""
        try:
            return None if self._is_late() else self.patiently(read)
        except _FAILURES:
            return None

    def attempt(self, what: str, read: Callable[[], V], key: Hashable = None) -> V | None:
        try:
            if not self._is_late():
                return self.patiently(read)
        except _FAILURES as error:
            if key and isinstance(error, AwsError) and error.code in _GONE:
                self.gone.add(key)
                return None
            if not (_is_throttling(error) and self._is_late()):
                self.note(f"Could not read {what}: {_reason(error)}", is_failure=True, once_for=what)
                return None
        self.note(f"There was no time to read all {what}. Give a longer --timeout, or 0 for none", is_failure=False)
        return None

    def each(self, what: str, keys: Iterable[K], read: Callable[[K], V], threads: int = _THREADS) -> dict[K, V]:
        """Returns the answers, without those that could not be had."""
        keys = list(keys)
        answers = {}
        with ThreadPoolExecutor(threads) as pool:
            results = pool.map(lambda key: self.attempt(what, lambda: read(key), key), keys)
            for count, (key, answer) in enumerate(zip(keys, results, strict=True), 1):
                self.progress(f"Reading {what}: {count} of {len(keys)}")
                if answer is not None:
                    answers[key] = answer
        return answers


def _reason(error: Exception) -> str:
    if isinstance(error, AwsError) and error.denied:
        return f"AWS denied {iam_action(error.service, error.operation)}. Use the policy config/iam/read-only.json"
    return str(error) if isinstance(error, AwsError | RequeueAfter) else f"this release does not know {error}"
