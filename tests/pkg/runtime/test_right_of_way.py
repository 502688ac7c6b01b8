from concurrent.futures import ThreadPoolExecutor

import pytest

from pkg.runtime.clock import Clock, SkippingClock
from pkg.runtime.priority import Priority, Urgency, working_at
from pkg.runtime.right_of_way import RIGHT_OF_WAY, RightOfWay
from pkg.runtime.workers import Result, Workers
from tests.harness.waiting import wait_for


def give_at(way, priority):
    with working_at(Urgency(priority)):
        way.give()


def test_a_worker_pauses_until_the_last_review_ends():
    way = RightOfWay(Clock(), longest_pause=60)
    with ThreadPoolExecutor(1) as pool:
        with way.take():
            with way.take():
                worker = pool.submit(way.give)
                wait_for(lambda: way._changed._waiters)
            wait_for(lambda: way._changed._waiters)
            assert not worker.done()
        worker.result(timeout=30)


@pytest.mark.parametrize(("longest_pause", "priority"), [(0.001, Priority.EDIT), (60, Priority.TERMINATION)])
def test_a_review_that_never_ends_stops_nobody(longest_pause, priority):
    way = RightOfWay(Clock(), longest_pause)
    with ThreadPoolExecutor(1) as pool, way.take():
        worker = pool.submit(give_at, way, priority)
        assert worker.exception(timeout=30) is None


def test_a_review_does_not_pause_for_itself():
    way = RightOfWay(Clock(), longest_pause=60)
    with ThreadPoolExecutor(1, initializer=way.exempt_this_thread) as pool, way.take():
        assert pool.submit(way.give).exception(timeout=30) is None


@pytest.mark.parametrize(("quiet", "pauses"), [(0, False), (100, False), (400, True)])
def test_after_a_flood_reviews_have_the_right_of_way_only_for_as_long_as_there_was_none(quiet, pauses):
    way = RightOfWay(clock := SkippingClock(), longest_pause=600)
    with way.take():
        clock.skip(3600)
    clock.skip(quiet)
    with ThreadPoolExecutor(1) as pool, way.take():
        clock.skip(200)
        worker = pool.submit(way.give)
        wait_for(lambda: worker.done() or (pauses and way._changed._waiters))
        assert worker.done() != pauses


def test_a_worker_takes_up_a_terminating_pod_during_a_review(monkeypatch):
    monkeypatch.setattr(RIGHT_OF_WAY, "_longest_pause", 600)
    monkeypatch.setattr(RIGHT_OF_WAY, "_earned", 600)
    done = []
    workers = Workers("terminations", lambda key: done.append(key) or Result(), Clock(), count=1)
    with RIGHT_OF_WAY.take():
        workers.start()
        workers.queue.add("pod", Priority.TERMINATION)
        assert wait_for(lambda: done, 10) == ["pod"]
    workers.queue.close()
