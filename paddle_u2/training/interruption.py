"""Lets SIGTERM and Ctrl-C wait for a moment at which the run can be saved."""

import logging
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)

NOTICE = b"\nSaving, then stopping. Ctrl-C again stops at once.\n"
SHOW_CURSOR = b"\x1b[?25h"  # the progress bar hides it


@contextmanager
def deferred_stop() -> Iterator[Callable[[], bool]]:
    """Yields a function that tells whether a stop has been asked for."""
    asked = threading.Event()

    def ask(number: int, _: object) -> None:
        asked.set()
        if number == signal.SIGINT:
            # The system then ends the process even inside C code. Files are written atomically.
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            if os.isatty(2) and log.isEnabledFor(logging.INFO):
                os.write(2, NOTICE + SHOW_CURSOR)  # a handler must not enter Python's buffers

    is_main = threading.current_thread() is threading.main_thread()  # no other may handle signals
    signals = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    previous = {each: signal.signal(each, ask) for each in signals}
    try:
        yield asked.is_set
    finally:
        for each, handler in previous.items():
            signal.signal(each, handler)
    if asked.is_set():  # during the last validation
        raise KeyboardInterrupt
