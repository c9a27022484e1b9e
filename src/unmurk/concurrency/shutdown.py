"""Keeping daemon threads out of native code while the interpreter shuts down.

Before 3.14, Python kills a daemon thread that asks for the GIL during shutdown. If that thread is
inside a C++ library, such as OpenVINO or OpenCV, the whole process aborts.
"""

import atexit
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_MAX_WAIT_SECONDS = 30

_callers: list[threading.Thread] = []
_exiting = threading.Event()


@contextmanager
def delays_exit() -> Iterator[None]:
    """Make the interpreter's exit wait for this block, or for the function that it decorates.

    A daemon thread that arrives once the exit has begun ends quietly instead.
    """
    thread = threading.current_thread()
    _callers.append(thread)
    try:
        if thread.daemon and _exiting.is_set():
            raise SystemExit
        yield
    finally:
        _callers.remove(thread)


@atexit.register
def _wait_for_callers() -> None:
    _exiting.set()
    deadline = time.monotonic() + _MAX_WAIT_SECONDS
    # After a fork, the list may hold threads that exist only in the parent.
    while any(thread.is_alive() for thread in _callers.copy()) and time.monotonic() < deadline:
        time.sleep(0.005)
