"""Compiled code on disk. A cache that is missing, damaged or read-only costs only time."""

import contextlib
import hashlib
import os
from pathlib import Path

from unmurk.errors import UnmurkError
from unmurk.files import cache_folder, whole_file

_DIGEST_BYTES = hashlib.sha256().digest_size


def entry_for(kind: str, *ingredients: object) -> Path:
    """Name the cache file for code made from `ingredients`: bytes, or values with a true repr."""
    key = hashlib.sha256()
    for part in ingredients:
        key.update(
            hashlib.sha256(part if isinstance(part, bytes) else repr(part).encode()).digest()
        )
    return cache_folder() / kind / f"{key.hexdigest()[:32]}.compiled"


def load(entry: Path) -> bytes | None:
    """Read an entry, or return None if it is missing, damaged or writable by another user."""
    try:
        with entry.open("rb") as file:
            status, digest, code = os.fstat(file.fileno()), file.read(_DIGEST_BYTES), file.read()
    except OSError:
        return None
    if os.name == "posix" and (status.st_uid not in (0, os.geteuid()) or status.st_mode & 0o022):
        return None
    return code if digest == _digest(entry, code) else None


def save(entry: Path, code: bytes, *, max_entries: int) -> bool:
    """Save an entry, removing the oldest of its kind, and return whether that worked."""
    try:
        with whole_file(entry) as partial:
            partial.touch(0o644)
            partial.write_bytes(_digest(entry, code) + code)
    except UnmurkError:
        return False
    with contextlib.suppress(OSError):
        entries = sorted(entry.parent.glob("*.compiled"), key=lambda path: path.stat().st_mtime)
        for old in entries[:-max_entries]:
            old.unlink()
    return True


def _digest(entry: Path, code: bytes) -> bytes:
    digest = hashlib.sha256(entry.name.encode())
    digest.update(code)
    return digest.digest()
