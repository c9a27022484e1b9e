"""How a run is ended early: by Ctrl-C, by SIGTERM or by its duration."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def interrupted_once(stop: threading.Event) -> Iterator[None]:
    """The first signal sets `stop` and raises KeyboardInterrupt; later ones are ignored.

    They would break into the work of saving what was done. A program's own handlers are left alone.
    """
    is_interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal is_interrupted
        if not is_interrupted:
            is_interrupted = True
            stop.set()
            raise KeyboardInterrupt

    numbers = [
        number
        for number in (signal.SIGINT, signal.SIGTERM)
        if threading.current_thread() is threading.main_thread()
        and signal.getsignal(number) is signal.default_int_handler
    ]
    try:
        for number in numbers:
            signal.signal(number, interrupt)
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.default_int_handler)


class Countdown:
    """Sets `stop` a number of seconds after it is first started."""

    def __init__(self, seconds: float, stop: threading.Event) -> None:
        self._timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), stop.set)
        self._timer.daemon = True
        self._unstarted = threading.Lock()

    def start(self) -> None:
        if self._unstarted.acquire(blocking=False):
            self._timer.start()

    def close(self) -> None:
        self._timer.cancel()
