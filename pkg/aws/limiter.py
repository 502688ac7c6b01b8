"""Keeps our calls inside AWS's published request buckets, the most urgent first.

Background work leaves a reserve in each bucket, so a real change finds a token waiting. Being throttled means that
others share the account: the bucket then slows down, and recovers over a minute or two.
"""

import itertools
import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pkg.model import regexes
from pkg.runtime.clock import Clock
from pkg.runtime.priority import Priority, RequeueAfter, Urgency, current_urgency

_LONGEST_WAIT = 2.0  # for a longer one, the work goes back to its queue
_LONGEST_NAP = 0.25  # a waiter's urgency may rise meanwhile
_RESERVE = 0.25
_BATCH_SECONDS = 1.5  # calls in a batch take less CPU than calls spread evenly, and end no later
_SLOWEST = 0.1
_SLOWDOWN = 0.7
_RECOVERY_PER_SECOND = 0.01


@dataclass(frozen=True)
class Limit:
    service: str
    operations: str  # a regular expression
    rate: float
    burst: float
    from_user: bool = False  # so its expression is evaluated by RE2, as upstream evaluates it


_TARGETS = "(Register|Deregister)Targets"
_HEAVY = "CreateLoadBalancer|SetSubnets"
# Each burst is a little under AWS's, because calls do not arrive as evenly as they are sent.
PUBLISHED_LIMITS = (
    Limit("elbv2", "", 10, 38),
    Limit("elbv2", _HEAVY, 0.2, 9.8),
    Limit("elbv2", _TARGETS, 4, 19),
    Limit("elbv2", f"^(?!Describe|{_TARGETS}|{_HEAVY})", 3, 19),
    Limit("ec2", "^Describe", 20, 95),
    Limit("ec2", "^(?!Describe)", 5, 48),
    Limit("acm", "^ListCertificates", 1, 10),
    Limit("acm", "^Describe", 10, 10),
    Limit("acm", "^(ListTags|Get|Delete)", 10, 10),
    Limit("acm", "^(Request|AddTags)", 5, 5),
    Limit("acm", "^Import", 1, 1),
    Limit("route53", "", 5, 5),
    Limit("wafv2", "ssociateWebACL", 0.5, 2),
    Limit("wafv2", "^(Get|List)", 1, 5),
    Limit("waf-regional", "ssociateWebACL", 0.5, 2),
    Limit("waf-regional", "^Get", 1, 5),
)
AUDIT_SHARE = 0.19


def _selects(limit: Limit, operation: str) -> bool:
    matches = regexes.search if limit.from_user else re.search
    return bool(matches(limit.operations, operation))


class _Bucket:
    def __init__(self, rate: float, burst: float, now: float) -> None:
        self.rate = rate
        self.burst = burst
        self.tokens = burst
        self.pace = 1.0  # the share of `rate` that is used; it drops when AWS throttles us
        self._refilled_at = now
        self._filling = False  # background work has reached the reserve, and waits for a batch of tokens

    def refill(self, now: float) -> None:
        elapsed, self._refilled_at = now - self._refilled_at, now
        self.tokens = min(self.burst, self.tokens + elapsed * self.rate * self.pace)
        self.pace = min(1.0, self.pace + elapsed * _RECOVERY_PER_SECOND)

    def wait(self, priority: Priority) -> float:
        """Returns the seconds until work of this priority may take a token."""
        needed = 1.0
        if priority.background:
            reserve = 1 + (self.burst - 1) * _RESERVE
            batch = min(self.burst, reserve + self.rate * _BATCH_SECONDS)
            self._filling = self.tokens < (batch if self._filling else reserve)
            needed = batch if self._filling else reserve
        return max(0.0, (needed - self.tokens) / (self.rate * self.pace))


@dataclass
class _Waiter:
    urgency: Urgency
    order: int
    buckets: list[_Bucket]
    audit_buckets: list[_Bucket]
    woken: threading.Condition
    was_in_front: bool = True

    def needs(self) -> list[_Bucket]:
        return self.buckets + self.audit_buckets if self.urgency.priority == Priority.AUDIT else self.buckets


class Limiter:
    def __init__(self, limits: Sequence[Limit], clock: Clock) -> None:
        self._limits = limits
        self._clock = clock
        now = clock.monotonic()
        self._buckets = [_Bucket(limit.rate, limit.burst, now) for limit in limits]
        self._audit_buckets = [
            _Bucket(limit.rate * AUDIT_SHARE, 1 + limit.burst * AUDIT_SHARE, now) for limit in limits
        ]
        self._matches: dict[tuple[str, str], list[int]] = {}
        self._lock = threading.Lock()
        self._waiters: list[_Waiter] = []
        self._order = itertools.count()

    def fresh(self) -> "Limiter":
        """The same limits for another account or Region."""
        return Limiter(self._limits, self._clock)

    def _matching(self, service: str, operation: str) -> list[int]:
        if (service, operation) not in self._matches:
            self._matches[service, operation] = [
                index
                for index, limit in enumerate(self._limits)
                if limit.service == service and _selects(limit, operation)
            ]
        return self._matches[service, operation]

    def acquire(self, service: str, operation: str, check: Callable[[], None] = lambda: None) -> None:
        """Wait for a token. `check` may raise to give up; it is called last, just before the token is taken."""
        indexes = self._matching(service, operation)
        waiter = _Waiter(
            current_urgency(),
            next(self._order),
            [self._buckets[index] for index in indexes],
            [self._audit_buckets[index] for index in indexes],
            threading.Condition(self._lock),
        )
        with self._lock:
            self._waiters.append(waiter)
            try:
                while (wait := self._turn(waiter, operation)) != 0:
                    check()
                    waiter.woken.wait(wait and min(wait, _LONGEST_NAP))
                check()
                for bucket in waiter.needs():
                    bucket.tokens -= 1
            finally:
                self._waiters.remove(waiter)
                self._front()

    def _front(self) -> list[_Waiter]:
        """The waiters that may be next, most urgent first. One that has just become such is woken.

        The rest need every bucket that somebody ahead needs, so they sleep: waking all for each token costs CPU.
        """
        front: list[_Waiter] = []
        for waiter in sorted(self._waiters, key=lambda waiter: (waiter.urgency.priority, waiter.order)):
            needs = set(waiter.needs())
            is_in_front = not any(needs.issuperset(ahead.needs()) for ahead in front if ahead.buckets)
            if is_in_front:
                front.append(waiter)
                if not waiter.was_in_front:
                    waiter.woken.notify()
            waiter.was_in_front = is_in_front
        return front

    def _turn(self, waiter: _Waiter, operation: str) -> float | None:
        """Returns the seconds to wait before looking again. 0 means go, and None means wait until woken."""
        now, front = self._clock.monotonic(), self._front()
        for bucket in {bucket for other in (waiter, *front) for bucket in other.needs()}:
            bucket.refill(now)
        for bucket in waiter.buckets:
            if 1 / bucket.rate > _LONGEST_WAIT and (wait := bucket.wait(Priority.EDIT)) > _LONGEST_WAIT:
                raise RequeueAfter(wait, f"waiting for AWS's rate limit on {operation}")
        spoken_for: set[_Bucket] = set()
        for other in front:
            waits = {bucket: self._wait(bucket, other) for bucket in other.needs()}
            if other is waiter:
                if longest := max(waits.values(), default=0):
                    return longest
                return 0.05 if spoken_for & waits.keys() else 0
            # Somebody ahead keeps the buckets that it lacks, or all of them if it is about to go.
            spoken_for |= {bucket for bucket, wait in waits.items() if wait} or waits.keys()
        return None

    def _wait(self, bucket: _Bucket, waiter: _Waiter) -> float:
        slow = 1 / bucket.rate >= _LONGEST_WAIT or bucket in waiter.audit_buckets  # these have no reserve to spare
        return bucket.wait(Priority.EDIT if slow else waiter.urgency.priority)

    def throttled(self, service: str, operation: str) -> None:
        with self._lock:
            for index in self._matching(service, operation):
                bucket = self._buckets[index]
                bucket.refill(self._clock.monotonic())
                bucket.tokens = min(bucket.tokens, 0)
                bucket.pace = max(_SLOWEST, bucket.pace * _SLOWDOWN)
