"""Sharing bands of rows between the caller and a pool of helper threads."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor


def core_count() -> int:
    """The cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def run_together(work: Callable[[int], None], workers: int) -> None:
    """Call `work(0)` here, and `work(1)`… on any helper that is free before that returns.

    So each call must take its tasks from one shared queue, and no caller waits for another.
    """
    try:
        helpers = [_pool().submit(work, worker) for worker in range(1, workers)]
    except RuntimeError:  # The interpreter is shutting down, or has no thread to spare.
        helpers = []
    work(0)
    for helper in helpers:
        if not helper.cancel():
            helper.result()


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(1, core_count() - 1), "unmurk-engine")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
