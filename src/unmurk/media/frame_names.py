"""Output names with a frame's number in them, such as `frames/%05d.png`."""

import os
import re
from contextlib import suppress
from pathlib import Path

_NUMBER = re.compile(r"%(0?\d{1,2})?d")


def is_numbered(path: Path) -> bool:
    return bool(_NUMBER.search(path.name))


def frame_path(pattern: Path, index: int) -> Path:
    name = _NUMBER.sub(lambda field: str(index).zfill(int(field[1] or 0)), pattern.name, count=1)
    return pattern.with_name(name)


def existing_frames(pattern: Path) -> list[Path]:
    """The files whose names `pattern` could give."""
    before, _, after = _NUMBER.split(pattern.name, maxsplit=1)
    fits = re.compile(rf"{re.escape(before)}([0-9]+){re.escape(after)}").fullmatch
    with suppress(OSError):
        found = filter(None, map(fits, sorted(os.listdir(pattern.parent))))  # noqa: PTH208
        return [p for name in found if (p := frame_path(pattern, int(name[1]))).name == name[0]]
    return []
