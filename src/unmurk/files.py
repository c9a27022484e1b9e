"""Writing files so that they appear whole or not at all, and the place for caches."""

import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from unmurk.errors import UnmurkError

PARTIAL_PREFIX = ".unmurk-"


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a hidden path beside `path` to write to; it becomes `path` if the block succeeds.

    A file that it replaces hands on its permissions.
    """
    partial = path.with_name(f"{_partial_prefix(path)}{os.urandom(6).hex()}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            with suppress(OSError):
                shutil.copymode(path, partial)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except FileExistsError as error:
        raise UnmurkError(f"{path}: cannot write: {error.filename} is not a folder") from error
    except OSError as error:
        raise UnmurkError(f"{path}: cannot write: {error.strerror or error}") from error


def require_new(path: Path, overwrite: bool) -> None:
    if not overwrite and os.path.lexists(path):
        raise UnmurkError(f"{path}: already exists; add --overwrite to replace it")


def remove_unfinished(path: Path) -> None:
    """Remove what a killed process left of the file `path`, or of the files in that folder."""
    beside = path.parent.glob(f"{_partial_prefix(path)}*")
    for partial in (*beside, *path.glob(f"{PARTIAL_PREFIX}*")):
        partial.unlink(missing_ok=True)


def name_key(path: Path) -> str:
    """A short stand-in for the file's name, in the names of the hidden files that go with it."""
    return f"{zlib.crc32(os.fsencode(path.name)):08x}"


def _partial_prefix(path: Path) -> str:
    return PARTIAL_PREFIX + name_key(path)


def cache_folder() -> Path:
    """The folder for compiled code and downloads. It may not exist yet, or be writable."""
    return Path(os.environ.get("UNMURK_CACHE") or platformdirs.user_cache_dir("unmurk"))
