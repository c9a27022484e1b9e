"""Letting a generator work ahead of its consumer, in another thread."""

import atexit
import queue
import threading
from collections.abc import Generator
from contextlib import closing, suppress
from typing import TypeVar

Item = TypeVar("Item")


def ahead(items: Generator[Item, None, None], depth: int = 2) -> Generator[Item, None, None]:
    """Yield `items`, which another thread produces up to `depth` ahead. Errors come in order."""
    ready: queue.Queue[tuple[Item] | BaseException | None] = queue.Queue(depth)
    abandoned = threading.Event()

    def produce() -> None:
        try:
            with closing(items):
                for item in items:
                    ready.put((item,))
                    if abandoned.is_set():
                        return
            ready.put(None)
        except BaseException as error:
            ready.put(error)

    def abandon() -> None:
        abandoned.set()
        while producer.is_alive():
            with suppress(queue.Empty):
                ready.get_nowait()
            producer.join(0.005)
        with suppress(queue.Full):
            ready.put_nowait(None)

    producer = threading.Thread(target=produce, daemon=True)
    producer.start()
    atexit.register(abandon)  # A thread that is still in native code at exit aborts the process.
    try:
        while (message := ready.get()) is not None and not abandoned.is_set():
            if isinstance(message, BaseException):
                raise message
            yield message[0]
        if abandoned.is_set():
            raise SystemExit
    finally:
        atexit.unregister(abandon)
        abandon()
