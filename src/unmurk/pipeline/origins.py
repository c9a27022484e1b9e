"""The record of which source each output was made from.

It is an extended attribute of the output, and so moves with it. Where the system has none, it is
a row in a database in the cache folder. It holds digests only: no name, path or date.
"""

import hashlib
import os
import sys
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from unmurk.files import cache_folder
from unmurk.media.excerpt import Excerpt

_ATTRIBUTE = "user.unmurk"
_FORMAT_VERSION = "1"
_CHUNK_BYTES = 1 << 20
_MAX_VIDEO_CHUNKS = 64


@dataclass(frozen=True)
class Fingerprint:
    """What identifies a source file."""

    status: str
    """A digest of the file's size and times. While it stays the same, the file is not read."""
    content: str

    @classmethod
    def of(cls, path: Path, *, is_video: bool) -> Self:
        """A file's fingerprint. A long video is only sampled, as any edit moves what follows."""
        status, size = source_status(path), path.stat().st_size
        digest = hashlib.sha256(str(size).encode())
        step = max(_CHUNK_BYTES, size // _MAX_VIDEO_CHUNKS if is_video else 0)
        with path.open("rb") as file:
            for offset in range(0, size, step):
                file.seek(offset)
                digest.update(file.read(_CHUNK_BYTES))
        return cls(status, digest.hexdigest()[:16])


@dataclass(frozen=True)
class Origin:
    """What is known of an output that unmurk wrote."""

    source: Fingerprint
    excerpt: str
    """The digest of the part of the source that the output shows."""
    is_stripped: bool
    is_edited: bool
    """Whether the output has been changed since it was written."""


def source_status(path: Path) -> str:
    status = path.stat()
    return _digest(f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}")


def excerpt_digest(excerpt: Excerpt) -> str:
    return _digest(str(excerpt))


def read_origin(output: Path) -> Origin | None:
    """The record of how an output was made, or None if it has none."""
    try:
        text = _read_attribute(output) or _query("SELECT origin FROM origins WHERE key = ?", output)
        match text.split():
            case [version, status, content, excerpt, stripped, stamp] if version == _FORMAT_VERSION:
                is_edited = stamp != _output_stamp(output)
                return Origin(Fingerprint(status, content), excerpt, stripped == "1", is_edited)
    except OSError:
        pass
    return None


def write_origin(output: Path, origin: Origin) -> None:
    """Record how an output was made. If that fails, it counts as one of unknown origin."""
    with suppress(OSError):
        stamp = "edited" if origin.is_edited else _output_stamp(output)
        source = origin.source.status, origin.source.content, origin.excerpt
        text = " ".join((_FORMAT_VERSION, *source, str(int(origin.is_stripped)), stamp))
        if not _write_attribute(output, text):
            _query("REPLACE INTO origins VALUES (?, ?)", output, [text])


def _output_stamp(path: Path) -> str:
    status = path.stat()
    return _digest(f"{status.st_size} {status.st_mtime_ns}")


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def _read_attribute(path: Path) -> str:
    if sys.platform == "linux":
        with suppress(OSError):
            return os.getxattr(path, _ATTRIBUTE).decode(errors="replace")
    return ""


def _write_attribute(path: Path, text: str) -> bool:
    if sys.platform == "linux":
        with suppress(OSError):
            os.setxattr(path, _ATTRIBUTE, text.encode())
            return True
    return False


def _query(statement: str, output: Path, values: Sequence[str] = ()) -> str:
    """The first value that `statement` gives, with the output's key and `values` filled in."""
    database = cache_folder() / "origins.sqlite"
    if not (values or database.exists()):
        return ""
    import sqlite3  # Most runs never need it.

    database.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(sqlite3.Error), closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("PRAGMA synchronous = OFF")
        connection.execute("CREATE TABLE IF NOT EXISTS origins (key TEXT PRIMARY KEY, origin TEXT)")
        row = connection.execute(statement, [_digest(str(output.resolve())), *values]).fetchone()
        return str(row[0]) if row else ""
    return ""
