"""What every label format is read into, and the checks that they share."""

import math
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unmurk.errors import UnmurkError
from unmurk.media.photos import read_header

UNSPLIT = "all"


@dataclass(frozen=True, eq=False)
class LabelledPhoto:
    """A photo's objects. Sizes and boxes are in the pixels of the upright photo."""

    path: Path
    width: int
    height: int
    xyxy: NDArray[np.float32]
    class_id: NDArray[np.int64]
    ignore: NDArray[np.bool_]
    """Crowds and objects marked difficult: finding one is neither right nor wrong."""
    area: NDArray[np.float32]
    """For scoring by object size: the outline's area where the labels give it, else the box's."""


@dataclass(frozen=True, eq=False)
class LabelledSet:
    class_names: tuple[str, ...]
    photos: list[LabelledPhoto]


Splits = dict[str, Callable[[], LabelledSet]]
"""Each part of a set by name, to be read on demand."""


class Label(NamedTuple):
    xyxy: Sequence[float]
    class_id: int
    where: str
    """The file and the place in it, for messages."""
    ignore: bool = False
    area: float | None = None


def read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UnmurkError(f"{path}: cannot read: {error.strerror}") from error


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that hold something, stripped, with their numbers."""
    try:
        lines = read_file(path).decode("utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise UnmurkError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    return [(number, line.strip()) for number, line in enumerate(lines, 1) if line.strip()]


def number(value: object, where: str) -> float:
    try:
        result = float(str(value))
    except ValueError:
        result = math.nan
    if not math.isfinite(result):
        raise UnmurkError(f"{where}: {str(value)[:40]!r} is not a number")
    return result


def class_name(value: object, where: str) -> str:
    # macOS stores an accent apart from its letter, which would make a second class.
    name = " ".join(unicodedata.normalize("NFC", str(value)).split())
    if not name or not isinstance(value, str | int):
        raise UnmurkError(f"{where}: a class has no name")
    return name


def is_set(flag: object) -> bool:
    return str(flag).strip().lower() in ("1", "1.0", "true")


def labelled_photo(
    path: Path,
    labels: Sequence[Label],
    extent: tuple[float, float] | None,
    *,
    relative: bool = False,
) -> LabelledPhoto:
    """Bring `labels` into the upright photo's pixels and clip them to it.

    `extent` is the (width, height) that the labels state, if any; `relative` ones run from 0 to 1.
    A box may start at any of its corners. Boxes with no area are dropped.
    """
    header = read_header(path)
    size, orientation = (header.width, header.height), header.orientation
    points = np.array([label.xyxy for label in labels], np.float64).reshape(-1, 2, 2)
    points.sort(axis=1)
    if not relative and len(points) and points.max() <= 1 and (points % 1).any():
        raise UnmurkError(f"{labels[0].where}: coordinates must be pixels, not fractions")
    if relative:
        extent = (1, 1)
    elif extent is None or min(extent) <= 0:
        extent = size
    elif not _same_shape(extent, size):
        if orientation < 5 or not _same_shape(extent[::-1], size):
            raise UnmurkError(
                f"{path}: is {size[0]}×{size[1]}, but was labelled as {extent[0]:g}×{extent[1]:g}"
            )
        extent = extent[::-1]
        points = _turned_upright(points, orientation, extent)
    scale = np.divide(size, extent)
    points *= scale
    for label, (start, end) in zip(labels, points, strict=True):
        if (start > size).any() or (end < 0).any():
            raise UnmurkError(f"{label.where}: the box lies outside {path.name}")
    points = points.clip(0, size)
    box_area = (points[:, 1] - points[:, 0]).prod(axis=1)
    stated_area = np.array([label.area or 0 for label in labels]) * scale.prod()
    keep = box_area > 0
    return LabelledPhoto(
        path,
        *size,
        xyxy=points.reshape(-1, 4).astype(np.float32)[keep],
        class_id=np.array([label.class_id for label in labels], np.int64)[keep],
        ignore=np.array([label.ignore for label in labels], bool)[keep],
        area=np.where(stated_area > 0, stated_area, box_area).astype(np.float32)[keep],
    )


def _same_shape(extent: tuple[float, float], size: tuple[int, int]) -> bool:
    """Whether one is a resized copy of the other, give or take rounding."""
    rounding = 1 / min(extent) + 1 / min(size)
    return math.isclose(extent[0] / extent[1], size[0] / size[1], rel_tol=rounding)


def _turned_upright(
    corners: NDArray[np.float64], orientation: int, extent: tuple[float, float]
) -> NDArray[np.float64]:
    """Boxes from a tool that ignored an EXIF orientation from 5 to 8, the ones that swap axes."""
    corners = corners[..., ::-1].copy()
    for axis, mirrored in enumerate([orientation in (6, 7), orientation in (7, 8)]):
        if mirrored:
            corners[..., axis] = extent[axis] - corners[:, ::-1, axis]
    return corners
