"""`lbc run`: the controller as a process."""

import contextlib
import faulthandler
import gc
import itertools
import logging
import os
import queue
import signal
import sys
from typing import Any

import click

from controller.commands.flag_parsing import FlagCommand, with_flags
from controller.commands.flags import RUN_FLAGS, SETTINGS_FLAGS
from controller.daemon import allocator
from controller.daemon.lean_imports import import_lean
from pkg.runtime.log import log_to_stderr

_TICKS_BETWEEN_TRIMS = 25
_GC_THRESHOLDS = 5000, 4, 50  # a full collection stalls the webhooks for a tenth of a second, so make it rare


@click.command("run", cls=FlagCommand, context_settings={"allow_extra_args": True})
@with_flags((*SETTINGS_FLAGS, *RUN_FLAGS))
@click.pass_context
def command(context: click.Context, /, **_: Any) -> None:
    """Run the controller. It takes the flags of the AWS Load Balancer Controller."""
    exit_codes: queue.SimpleQueue[int] = queue.SimpleQueue()  # unlike an Event, safe in a signal handler
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: exit_codes.put(0))

    faulthandler.enable(sys.__stderr__ or sys.stderr)  # a crash in a C library then logs each thread's stack
    allocator.use_one_arena()
    gc.disable()  # importing makes many objects and no garbage
    from controller.commands.options import options_from
    from controller.daemon.watching import Watching
    from pkg.k8s.client import ConfigurationError
    from pkg.runtime.failures import report_dying_threads

    options = options_from(context)
    log_to_stderr(options.log_level)
    report_dying_threads()
    sys.setswitchinterval(0.0003)  # a webhook waits this long for the interpreter at every socket call
    import_lean("kubernetes")
    watching = Watching(options)
    with contextlib.suppress(ConfigurationError):  # the App meets it again, and reports it
        watching.start()
    import_lean("aiohttp")
    from controller.daemon.app import App

    app = App(options, watching=watching, on_failure=lambda: exit_codes.put(1))
    app.start()
    gc.freeze()
    gc.set_threshold(*_GC_THRESHOLDS)
    gc.enable()

    for tick in itertools.count():
        if tick % _TICKS_BETWEEN_TRIMS == 0:
            allocator.give_back()
        # A signal that lands on another thread does not wake this one, and only this one runs the handler.
        with contextlib.suppress(queue.Empty):
            code = exit_codes.get(timeout=0.2)
            break
    app.stop()
    logging.shutdown()
    os._exit(code)  # a normal exit would wait for any thread that is still in a call to AWS
