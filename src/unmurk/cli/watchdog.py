"""Ending a process that was told to stop, and is stuck waiting for something."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from unmurk.concurrency.waiting import POLL_SECONDS

MAX_IDLE_SECONDS = 10.0
_MIN_BUSY_SHARE = 0.01


@contextmanager
def exit_if_stuck(stop: threading.Event) -> Iterator[None]:
    """Once `stop` is set, exit with status 1 if the block neither ends nor uses the processor.

    A time limit alone would cut off a long video that is being saved.
    """
    ended = threading.Event()

    def watch() -> None:
        while not (stop.is_set() or ended.wait(5 * POLL_SECONDS)):
            pass
        used = time.process_time()
        while not ended.wait(MAX_IDLE_SECONDS):
            before, used = used, time.process_time()
            if used - before < _MIN_BUSY_SHARE * MAX_IDLE_SECONDS:
                os._exit(1)  # With no message: standard error may be the very thing that is stuck.

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
