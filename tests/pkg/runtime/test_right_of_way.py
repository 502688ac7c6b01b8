from concurrent.futures import ThreadPoolExecutor

import pytest

from pkg.runtime.clock import Clock
from pkg.runtime.priority import Priority, Urgency, working_at
from pkg.runtime.right_of_way import RIGHT_OF_WAY, RightOfWay
from pkg.runtime.workers import Result, Workers
from tests.harness.waiting import wait_for


def give_at(way, priority):
    with working_at(Urgency(priority)):
        way.give()


def test_a_worker_pauses_until_the_last_review_ends():
    way = RightOfWay(longest_pause=60)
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
    way = RightOfWay(longest_pause)
    with ThreadPoolExecutor(1) as pool, way.take():
        worker = pool.submit(give_at, way, priority)
        assert worker.exception(timeout=30) is None


def test_a_worker_takes_up_a_terminating_pod_during_a_review(monkeypatch):
    monkeypatch.setattr(RIGHT_OF_WAY, "_longest_pause", 600)
    done = []
    workers = Workers("terminations", lambda key: done.append(key) or Result(), Clock(), count=1)
    with RIGHT_OF_WAY.take():
        workers.start()
        workers.queue.add("pod", Priority.TERMINATION)
        assert wait_for(lambda: done, 10) == ["pod"]
    workers.queue.close()
