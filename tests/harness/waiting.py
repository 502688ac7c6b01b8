import inspect
import time


def wait_for(condition, seconds=30):
    """Polls until `condition()` is true, and returns its value. The limit only keeps a failing test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"still {value!r} after {seconds} s: {_describe(condition)}")
        time.sleep(0.02)
    return value


def _describe(condition):
    try:
        return inspect.getsource(condition).strip()
    except (OSError, TypeError):
        return repr(condition)
