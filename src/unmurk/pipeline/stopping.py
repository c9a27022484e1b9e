"""How a run is ended early: by Ctrl-C, by SIGTERM or by its duration."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from unmurk.frame import Frame
from unmurk.sinks.sink import Sink


@contextmanager
def interrupted_once(stop: threading.Event) -> Iterator[None]:
    """Make the first signal set `stop` and raise KeyboardInterrupt, and ignore later ones.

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


class Countdown(Sink):
    """Sets `stop` a number of seconds after the first frame, or never if `seconds` is None."""

    def __init__(self, seconds: float | None, stop: threading.Event) -> None:
        longest = threading.TIMEOUT_MAX
        self._timer = threading.Timer(
            longest if seconds is None else min(seconds, longest), stop.set
        )
        self._timer.daemon = True
        self._unstarted = threading.Lock()

    def open(self, stack: ExitStack) -> None:
        stack.callback(self._timer.cancel)

    def write(self, frame: Frame) -> None:
        if self._unstarted.acquire(blocking=False):
            self._timer.start()
