"""Sharing bands of rows between the caller and a pool of helper threads."""

import collections
import contextlib
import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from unmurk.concurrency.cpu_quota import cpu_quota

Task = TypeVar("Task")


def core_count() -> int:
    """The number of cores that this process may use, given its affinity and its CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, cpu_quota() or cores or 1)


def share(work: Callable[[int, Task], None], tasks: Sequence[Task], max_workers: int) -> None:
    """Call `work(worker, task)` for each task, here and on any helper threads that are free.

    No caller waits for a helper that is busy with another's tasks.
    """
    waiting = collections.deque(tasks)

    def take_tasks(worker: int) -> None:
        while True:
            try:
                task = waiting.popleft()
            except IndexError:
                return
            work(worker, task)

    helpers = []
    with contextlib.suppress(RuntimeError):  # Python is shutting down, or has no thread to spare.
        for worker in range(1, min(max_workers, len(tasks))):
            helpers.append(_pool().submit(take_tasks, worker))
    take_tasks(0)
    for helper in helpers:
        if not helper.cancel():
            helper.result()


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(1, core_count() - 1), "unmurk-engine")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
