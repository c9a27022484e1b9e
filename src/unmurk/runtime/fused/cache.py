"""Compiled programs on disk, so that a warm start imports neither onnx nor the compiler."""

import contextlib
import functools
import hashlib
import json
import os
from pathlib import Path

from unmurk.errors import UnmurkError
from unmurk.files import cache_folder, whole_file
from unmurk.runtime.fused.program import Axis, Pass, Program, Slab

_MOST_ENTRIES = 200
_DIGEST_BYTES = hashlib.sha256().digest_size


def entry_for(model: bytes, *circumstances: object) -> Path:
    """The place for this model, compiled by this very source code in these circumstances."""
    key = hashlib.sha256(_source_digest() + repr(circumstances).encode() + model)
    return cache_folder() / "engine" / f"{key.hexdigest()[:32]}.program"


def load(entry: Path) -> Program | None:
    """None if the entry is missing or damaged, or if another user could have written it."""
    try:
        with entry.open("rb") as file:
            status, content = os.fstat(file.fileno()), file.read()
    except OSError:
        return None
    if os.name == "posix" and (status.st_uid not in (0, os.geteuid()) or status.st_mode & 0o022):
        return None
    digest, body = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
    if digest != _digest(entry, body):
        return None
    header, _, code = body.partition(b"\n")
    size_multiple, overread, slabs, passes, scene, scene_pass = json.loads(header)
    return Program(
        size_multiple,
        overread,
        [Slab(Axis(*y), Axis(*x), *rest) for y, x, *rest in slabs],
        [Pass(*fields) for fields in passes],
        [(slab, plane) for slab, plane in scene],
        scene_pass,
        code,
    )


def save(entry: Path, program: Program) -> bool:
    """Whether it could be saved. The oldest entries make room."""
    body = json.dumps(program[:-1]).encode() + b"\n" + program.code
    try:
        with whole_file(entry) as partial:
            partial.touch(0o644)
            partial.write_bytes(_digest(entry, body) + body)
    except UnmurkError:
        return False
    with contextlib.suppress(OSError):
        entries = sorted(entry.parent.glob("*.program"), key=lambda path: path.stat().st_mtime)
        for old in entries[:-_MOST_ENTRIES]:
            old.unlink()
    return True


def _digest(entry: Path, body: bytes) -> bytes:
    return hashlib.sha256(entry.name.encode() + body).digest()


@functools.cache
def _source_digest() -> bytes:
    sources = sorted(Path(__file__).parent.glob("*.py*"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()
