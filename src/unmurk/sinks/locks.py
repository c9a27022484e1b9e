"""Locks that keep two runs from writing one output, and clearing up after a run that was killed."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from unmurk.errors import UnmurkError
from unmurk.files import PARTIAL_PREFIX, name_key

_LOCK_PREFIX = ".unmurk.lock-"
_WAIT_SECONDS = 0.25  # Another run may be holding it for a moment, to see if it is stale.


class OutputBusyError(UnmurkError):
    """Another run holds the lock on an output."""


@contextmanager
def reserved(path: Path, shown_as: Path | None = None) -> Iterator[None]:
    """Hold the lock on the output `path`. The system frees it if this process is killed."""
    with ExitStack() as stack:
        try:
            stack.enter_context(_locked(path.parent, name_key(path), _WAIT_SECONDS))
        except Timeout:
            raise OutputBusyError(f"{shown_as or path}: another run is writing it") from None
        except OSError:
            pass  # Either the file system has no locks, or the write that follows will say why.
        yield


def remove_leftovers(outputs: Iterable[Path]) -> None:
    """Remove the locks and half-written files that killed runs left beside `outputs`."""
    keys_in: dict[Path, set[str]] = defaultdict(set)
    for path in outputs:
        keys_in[path.parent].add(name_key(path))
    for folder, keys in keys_in.items():
        with suppress(OSError):
            hidden = [name for name in os.listdir(folder) if name.startswith(".unmurk")]  # noqa: PTH208
            locks = {n.removeprefix(_LOCK_PREFIX) for n in hidden if n.startswith(_LOCK_PREFIX)}
            for key in locks | keys if hidden else ():
                partials = [name for name in hidden if name.startswith(PARTIAL_PREFIX + key)]
                if partials or key in locks:
                    with suppress(Timeout), _locked(folder, key, 0):
                        for name in partials:
                            (folder / name).unlink(missing_ok=True)


@contextmanager
def _locked(folder: Path, key: str, timeout: float) -> Iterator[None]:
    path = folder / f"{_LOCK_PREFIX}{key}"
    with FileLock(path, timeout):
        try:
            yield
        finally:
            # While it is still held: afterwards it may be another run's.
            with suppress(OSError):
                path.unlink()
