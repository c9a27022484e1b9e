"""Letting stages, or whole pictures, be worked on at the same time, a bounded number at once."""

import atexit
import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from typing import TypeVar

from unmurk.concurrency.threads import at_most_threads, core_count

MAX_AT_ONCE = 8

Item = TypeVar("Item")
Result = TypeVar("Result")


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


def photos_at_once() -> int:
    """The number of photos to work on at once: one more than the cores, to cover disk waits."""
    return min(core_count() + 1, MAX_AT_ONCE)


def in_parallel(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Generator[Result, None, None]:
    """Map `work` over `items`, lazily and in order, on threads that share out the cores."""
    pending: deque[Future[Result]] = deque()
    pool, work = ThreadPoolExecutor(workers), at_most_threads(core_count() // workers)(work)
    remaining = iter(items)
    try:
        while True:
            try:
                pending.append(pool.submit(work, next(remaining)))
            except Exception as error:  # What came before it is yielded first.
                end = error
                break
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
        if not isinstance(end, StopIteration):
            raise end
    finally:
        pool.shutdown(cancel_futures=True)
