"""Errors whose message is one line meant for the user."""

from collections.abc import Iterator
from contextlib import contextmanager


class UnmurkError(Exception):
    """An input could not be processed. The message names the file and the cause."""


class UsageError(UnmurkError, ValueError):
    """The call itself is wrong, whatever the inputs hold."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import inside the block into advice on what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(
            f"this needs {error.name}, from the '{extra}' extra: "
            f'run  pip install ".[{extra}]"  in a clone of unmurk'
        ) from error
