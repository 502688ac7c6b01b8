"""Exceptions that no code expected. Each is logged with what was being worked on, and counted for an alert."""

import contextlib
import logging
import threading
from collections.abc import Iterator

from prometheus_client import Counter

from pkg.model.problems import Undetermined
from pkg.runtime.log import Log

log = Log("failure")
# It has no labels, so that the series exists before the first error and `increase` can see it.
UNEXPECTED_ERRORS = Counter("awslbc_unexpected_errors_total", "Exceptions that no code expected")


UNEXPECTED = Undetermined("the controller met an unexpected error", "Report it, with the controller's log")


def unexpected_errors() -> float:
    """How many there have been in this process."""
    return next(iter(UNEXPECTED_ERRORS.collect())).samples[0].value


def report_unexpected(component: str, subject: object = None) -> None:
    """Logs and counts the exception that is being handled."""
    UNEXPECTED_ERRORS.inc()
    log.exception("unexpected error", component=component, object=subject)


def report_dying_threads() -> None:
    """From now on, an exception that ends a thread is logged and counted too."""
    threading.excepthook = _thread_died


def _thread_died(failure: threading.ExceptHookArgs) -> None:
    UNEXPECTED_ERRORS.inc()
    fields = {"thread": failure.thread and failure.thread.name}
    logging.getLogger("lbc").error("unexpected error", exc_info=failure.exc_value, extra={"fields": fields})


@contextlib.contextmanager
def contained(component: str, subject: object = None) -> Iterator[None]:
    """An exception in the block is reported, and the caller goes on with its other work."""
    try:
        yield
    except Exception:
        report_unexpected(component, subject)
