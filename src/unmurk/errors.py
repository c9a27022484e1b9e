"""Errors whose message is one line meant for the user."""

from collections.abc import Iterator
from contextlib import contextmanager


class UnmurkError(Exception):
    """An input could not be processed. The message names the file and the cause."""


class UsageError(UnmurkError, ValueError):
    """The call itself is wrong, whatever the inputs hold."""


@contextmanager
def blaming(source: str) -> Iterator[None]:
    """Turn an error that nothing in the block expected into one that names `source`."""
    try:
        yield
    except UnmurkError:
        raise
    except MemoryError:
        raise UnmurkError(f"{source}: not enough memory") from None
    except Exception as error:
        # The full text of FFmpeg's errors quotes the address, which may hold secrets.
        detail = " ".join(str(getattr(error, "strerror", None) or error).split())
        cause = f"{type(error).__name__}: {detail}" if detail else type(error).__name__
        raise UnmurkError(f"{source}: failed unexpectedly ({cause})") from error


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
