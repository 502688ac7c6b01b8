from pkg.runtime.clock import SkippingClock
from pkg.runtime.priority import Priority
from pkg.runtime.workers import Result, Workers


def drained(workers):
    while workers.step():
        pass


def test_urgent_keys_go_first_and_a_key_waits_only_once():
    seen = []
    workers = Workers("test", lambda key: seen.append(key) or Result(), SkippingClock(), 1)
    for key, priority in [("a", "AUDIT"), ("b", "STARTUP"), ("c", "EDIT"), ("a", "ENDPOINTS"), ("d", "TERMINATION")]:
        workers.queue.add(key, Priority[priority])
    drained(workers)
    assert seen == ["d", "a", "c", "b"]


def test_a_key_added_during_its_pass_gets_another():
    seen = []

    def reconcile(key):
        seen.append(key)
        if len(seen) == 1:
            workers.queue.add(key, Priority.EDIT)
        return Result()

    workers = Workers("test", reconcile, SkippingClock(), 1)
    workers.queue.add("a", Priority.EDIT)
    drained(workers)
    assert seen == ["a", "a"]


def test_failures_back_off_up_to_the_cap():
    clock, delays = SkippingClock(), []
    workers = Workers("test", lambda key: Result(failed=True), clock, 1, 20)
    workers.queue.add("a", Priority.EDIT)
    for _ in range(14):
        assert workers.step()
        delays.append(workers.queue.next_due())
        clock.skip(delays[-1] + 0.001)
    assert delays[0] < 1 and 10 < delays[-1] <= 20
