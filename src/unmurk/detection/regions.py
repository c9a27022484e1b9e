"""The zones and lines that a user lays over the picture."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unmurk.errors import UsageError

Point: TypeAlias = tuple[float, float]
Direction: TypeAlias = Literal["left", "right", "up", "down"]
RegionsLike: TypeAlias = str | Sequence[str] | Mapping[str, ArrayLike] | None
"""Texts such as `door=0,200,640,200`, or points by name: `{"door": [(0, 200), (640, 200)]}`."""

MAX_COORDINATE = 1_000_000


@dataclass(frozen=True)
class Region:
    """Named points, in the pixels of the upright source."""

    name: str
    points: tuple[Point, ...]

    def misses(self, width: int, height: int) -> bool:
        """Whether it lies wholly to one side of a picture of this size."""
        points = np.array(self.points)
        return bool((points.max(0) < 0).any() or (points.min(0) > (width, height)).any())


class Zone(Region):
    """A polygon that objects visit."""

    def depth(self, point: Point) -> float:
        """The distance of a point from the outline: positive inside, and negative outside."""
        import cv2  # Slow to import.

        return cv2.pointPolygonTest(self._outline, point, measureDist=True)

    @cached_property
    def _outline(self) -> NDArray[np.float32]:
        return np.array(self.points, np.float32)


class Line(Region):
    """A line segment that objects cross."""

    @cached_property
    def normal(self) -> Point:
        """The unit vector across the line that points right, or down if the line is rather flat."""
        (x0, y0), (x1, y1) = self.points
        x, y = y1 - y0, x0 - x1
        length = math.copysign(math.hypot(x, y), x if abs(x) > abs(y) else y)
        return x / length, y / length

    @property
    def directions(self) -> tuple[Direction, Direction]:
        """The names of a crossing to negative offsets, and of one to positive offsets."""
        return ("left", "right") if abs(self.normal[0]) > abs(self.normal[1]) else ("up", "down")

    def offset(self, point: Point) -> float:
        """The distance of a point from the line, signed by its side."""
        x, y = self.points[0]
        return (point[0] - x) * self.normal[0] + (point[1] - y) * self.normal[1]

    def spans(self, point: Point) -> bool:
        """Whether a point lies abreast of the line, not beyond one of its ends."""
        (x0, y0), (x1, y1) = self.points
        along = (point[0] - x0) * (x1 - x0) + (point[1] - y0) * (y1 - y0)
        return 0 <= along <= (x1 - x0) ** 2 + (y1 - y0) ** 2


_Kind = TypeVar("_Kind", bound=Region)


def parse_zones(given: RegionsLike) -> tuple[Zone, ...]:
    zones = _parse(Zone, given, "NAME=X,Y,X,Y,X,Y, with three or more corners")
    for zone in zones:
        if len(zone.points) < 3 or np.linalg.matrix_rank(np.diff(zone.points, axis=0)) < 2:
            raise UsageError(f"zone {zone.name}: needs three or more corners, not all in a row")
    return zones


def parse_lines(given: RegionsLike) -> tuple[Line, ...]:
    lines = _parse(Line, given, "NAME=X,Y,X,Y")
    for line in lines:
        if len(line.points) != 2 or line.points[0] == line.points[1]:
            raise UsageError(f"line {line.name}: needs two different ends, as NAME=X,Y,X,Y")
    return lines


def _parse(kind: type[_Kind], given: RegionsLike, form: str) -> tuple[_Kind, ...]:
    word = kind.__name__.lower()
    regions: dict[str, _Kind] = {}
    for name, numbers, shown in _entries(given):
        try:
            points = np.array(numbers, np.float64).reshape(-1, 2)
        except (TypeError, ValueError):
            points = np.empty((0, 2))
        if not (name and points.size and (abs(points) <= MAX_COORDINATE).all()):
            raise UsageError(f"{word} {shown}: write it in pixels, as {form}")
        if np.ptp(points, axis=0).max() <= 1 and 0 < points.max() <= 1:
            raise UsageError(f"{word} {name}: give pixels, not fractions of the picture")
        if name in regions:
            raise UsageError(f"two {word}s are named {name}")
        regions[name] = kind(name, tuple((x, y) for x, y in points.tolist()))
    return tuple(regions.values())


def _entries(given: RegionsLike) -> Iterable[tuple[str, ArrayLike, str]]:
    """Each region's name and numbers, and what a message calls it."""
    if isinstance(given, Mapping):
        return [(str(name), numbers, str(name)) for name, numbers in given.items()]
    texts = [given] if isinstance(given, str) else [str(text) for text in given or ()]
    parts = [text.rpartition("=") for text in texts]
    return [(name.strip(), rest.split(","), name + sign + rest) for name, sign, rest in parts]
