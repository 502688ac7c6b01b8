import contextlib
import threading
from collections import Counter

import pytest

from pkg.aws.limiter import Limit, Limiter
from pkg.runtime.clock import Clock
from pkg.runtime.priority import Priority, RequeueAfter, Urgency, working_at
from pkg.runtime.workers import Result, Workers
from tests.harness.waiting import wait_for


class StillClock(Clock):
    at = 0.0

    def monotonic(self):
        return self.at


class WouldWait(Exception):
    pass


def tokens_left(limiter):
    """Takes them all. The check is called twice only by a call that has to wait."""
    for taken in range(1000):
        checks = []

        def check(checks=checks):
            checks.append(None)
            if len(checks) > 1:
                raise WouldWait

        try:
            limiter.acquire("elbv2", "DescribeRules", check)
        except WouldWait:
            return taken
    raise AssertionError("there is no limit")


def test_being_throttled_slows_the_rate_down_for_a_while():
    clock = StillClock()
    limiter = Limiter([Limit("elbv2", "", 10, 10)], clock)
    assert tokens_left(limiter) == 10
    limiter.throttled("elbv2", "DescribeRules")
    clock.at += 1
    assert 0 < tokens_left(limiter) < 10
    clock.at += 600
    tokens_left(limiter)
    clock.at += 1
    assert tokens_left(limiter) == 10


def test_background_work_goes_in_batches_at_the_full_rate_and_leaves_a_reserve(monkeypatch):
    monkeypatch.setattr("pkg.aws.limiter._LONGEST_NAP", 0.001)  # each round ends with one, in real time
    clock, taken = StillClock(), []
    limiter = Limiter([Limit("elbv2", "", 10, 41)], clock)
    for _ in range(300):
        with working_at(Urgency(Priority.STARTUP)):
            taken.append(tokens_left(limiter))
        clock.at += 0.1
    assert min(filter(None, taken)) >= 15
    assert tokens_left(limiter) + sum(taken) in (340, 341)
    assert sum(taken) <= 330


def test_an_endpoint_change_gets_the_next_token_before_an_older_edit():
    clock, served = StillClock(), []
    limiter = Limiter([Limit("elbv2", "", 10, 1)], clock)
    tokens_left(limiter)
    waiting = {name: threading.Event() for name in ("EDIT", "ENDPOINTS")}

    def work(key):
        limiter.acquire("elbv2", "RegisterTargets", waiting[key].set)
        served.append(key)
        return Result()

    workers = Workers("test", work, clock, 2)
    workers.start()
    for name, started in waiting.items():
        workers.queue.add(name, Priority[name])
        wait_for(started.is_set)
    for count in (1, 2):
        clock.at += 0.11
        wait_for(lambda count=count: len(served) == count)
    workers.queue.close()
    assert served == ["ENDPOINTS", "EDIT"]


class Line:
    """Callers that wait for tokens, in the order in which they were added."""

    def __init__(self, *limits):
        self.clock, self.served, self.checks = StillClock(), [], Counter()
        self.limiter = Limiter(limits, self.clock)
        tokens_left(self.limiter)

    def add(self, name, priority=Priority.EDIT, operation="DescribeRules", check=lambda: None):
        urgency = Urgency(priority)

        def call():
            with working_at(urgency), contextlib.suppress(WouldWait):
                self.limiter.acquire("elbv2", operation, lambda: self.checks.update([name]) or check())
                self.served.append(name)

        threading.Thread(target=call, daemon=True).start()
        wait_for(lambda: self.checks[name])
        return urgency

    def serve(self, count):
        for total in range(len(self.served) + 1, len(self.served) + count + 1):
            self.clock.at += 0.011
            wait_for(lambda total=total: len(self.served) == total)
        return self.served


def test_a_token_does_not_wake_those_far_back_in_the_line():
    line = Line(Limit("elbv2", "", 100, 1))
    for number in range(10):
        line.add(number)
    assert line.serve(8) == list(range(8))
    assert line.checks[9] == 1
    assert line.serve(2) == list(range(10))


def test_a_waiter_whose_urgency_rises_goes_first():
    line = Line(Limit("elbv2", "", 100, 1))
    *_, last = [line.add(name, Priority.STARTUP) for name in "abc"]
    last.priority = Priority.ENDPOINTS
    assert line.serve(3) == ["c", "a", "b"]


def test_a_waiter_that_gives_up_leaves_its_place_to_the_next():
    line, lost = Line(Limit("elbv2", "", 100, 1)), threading.Event()

    def check():
        if lost.is_set():
            raise WouldWait

    line.add("deposed", check=check)
    line.add("next")
    lost.set()
    assert line.serve(1) == ["next"]


def test_a_read_passes_a_write_that_waits_for_a_bucket_of_its_own():
    line = Line(Limit("elbv2", "", 100, 1), Limit("elbv2", "Create", 1, 1))
    line.add("first write", operation="CreateRule")
    line.add("second write", operation="CreateRule")
    line.add("read")
    assert line.serve(2) == ["first write", "read"]


def test_a_long_wait_frees_the_worker():
    limiter = Limiter([Limit("elbv2", "", 0.1, 1)], StillClock())
    limiter.acquire("elbv2", "CreateLoadBalancer")
    with pytest.raises(RequeueAfter):
        limiter.acquire("elbv2", "CreateLoadBalancer")
