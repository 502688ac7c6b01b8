import threading

import pytest

from pkg.aws.limiter import Limit, Limiter
from pkg.runtime.clock import Clock
from pkg.runtime.priority import Priority, RequeueAfter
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


def test_a_long_wait_frees_the_worker():
    limiter = Limiter([Limit("elbv2", "", 0.1, 1)], StillClock())
    limiter.acquire("elbv2", "CreateLoadBalancer")
    with pytest.raises(RequeueAfter):
        limiter.acquire("elbv2", "CreateLoadBalancer")
