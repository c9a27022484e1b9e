"""Waiting for a call that may block for ever and cannot be interrupted."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

Value = TypeVar("Value")

POLL_SECONDS = 0.1


class AbandonedError(Exception):
    """The caller stopped waiting. The call itself may still be running."""


def call_unless(should_give_up: Callable[[], bool], call: Callable[[], Value]) -> Value:
    """The result of `call`, which runs in a thread that does not keep the process alive."""
    future: Future[Value] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    while not wait([future], POLL_SECONDS).done:
        if should_give_up():
            raise AbandonedError
    return future.result()
