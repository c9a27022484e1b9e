"""Writing files so that they appear whole or not at all, and the place for caches."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from unmurk.errors import UnmurkError


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a hidden path beside `path` to write to; it becomes `path` if the block succeeds."""
    partial = path.with_name(f"{_partial_prefix(path)}{os.urandom(6).hex()}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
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
    for partial in (*path.parent.glob(f"{_partial_prefix(path)}*"), *path.glob(".unmurk-*")):
        partial.unlink(missing_ok=True)


def _partial_prefix(path: Path) -> str:
    return f".unmurk-{zlib.crc32(os.fsencode(path.name)):08x}"


def cache_folder() -> Path:
    """The folder for compiled code and downloads. It may not exist yet, or be writable."""
    return Path(os.environ.get("UNMURK_CACHE") or platformdirs.user_cache_dir("unmurk"))
