"""The scheduler, which owns the process's cores and hands each stream its share.

Streams get equal shares. A stream that works on several pictures at once splits its own share.
"""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from unmurk.concurrency.threads import core_count

MAX_AT_ONCE = 8

Item = TypeVar("Item")
Value = TypeVar("Value")

_streams: set[object] = set()
_parts: ContextVar[int] = ContextVar("parts", default=1)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_streams.clear)


def usable_cores() -> int:
    """How many cores the calling thread's work should spread over."""
    # Counted in powers of two, since OpenVINO loads a model anew for each size of share.
    shares = 1 << max(0, len(_streams) - 1).bit_length()
    return max(1, core_count() // (shares * _parts.get()))


@contextmanager
def stream() -> Iterator[None]:
    """Count the block as one more stream, unless it runs on a part of a share that was split."""
    token = object()
    try:
        if _parts.get() == 1:
            _streams.add(token)
        yield
    finally:
        _streams.discard(token)


@contextmanager
def split(parts: int) -> Iterator[None]:
    """Give the block one of `parts` equal parts of the calling thread's share."""
    token = _parts.set(_parts.get() * parts)
    try:
        yield
    finally:
        _parts.reset(token)


def photos_at_once() -> int:
    """The number of photos to work on at once: one more than the cores, to cover disk waits."""
    return min(core_count() + 1, MAX_AT_ONCE)


def in_parallel(
    work: Callable[[Item], Value], items: Iterable[Item], workers: int | None = None
) -> Generator[Value, None, None]:
    """Map `work` over `items`, lazily and in order, on threads that split the stream's share."""
    workers = workers or photos_at_once()
    pending: deque[Future[Value]] = deque()
    pool, work = ThreadPoolExecutor(workers), split(workers)(work)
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
