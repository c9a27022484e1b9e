"""The engine's form of a graph: one node for each channel of each value.

Concatenation and slicing thereby vanish, and unused channels are never computed. Equal nodes are
the same object, so common subexpressions are computed once.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Container, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from unmurk.runtime.fused.program import POINT, Axis, Unsupported

COARSE_STEP = 4


class Grid(NamedTuple):
    y: Axis
    x: Axis

    @property
    def coarse(self) -> bool:
        """Small enough to keep whole, whatever the photo's size."""
        return all(axis.fixed or axis.step >= COARSE_STEP for axis in self)


FULL = Grid(Axis(), Axis())
UNIFORM = Grid(POINT, POINT)


class Window(NamedTuple):
    """The points that one output reads: each of `rows` with each of `columns`."""

    rows: tuple[int, ...] = (0,)
    columns: tuple[int, ...] = (0,)
    border: str | None = None
    """What lies outside the plane: zero or edge. None if the window never leaves it."""
    step: tuple[int, int] = (1, 1)
    repeat: int = 1
    """How many output rows share one input row."""

    def row(self, y: int, offset: int) -> int:
        return (y * self.step[0] + offset) // self.repeat

    @property
    def reach(self) -> int:
        """How far it passes the left or right end of a row."""
        return max(0, -min(self.columns), max(self.columns) - self.step[1] + 1)


# These read their inputs from memory. All others work on values at one point.
GATHERING = {
    "tap",  # one point of a window; from the inputs in turn, row by row, if there are several
    "conv",  # a window on every input, weighted; `pick` takes one of its outputs
    "spread",  # one value for the whole grid
    "fold",  # the mean, max or min along an axis
    "resample",  # linear interpolation along an axis, to any size
}


@dataclass(frozen=True, eq=False, repr=False)
class Plane:
    op: str
    inputs: tuple[Plane, ...]
    grid: Grid
    detail: Any
    window: Window
    serial: int
    """Larger than that of any input."""

    def __add__(self, other: Plane | float) -> Plane:
        return pointwise("add", self, other)

    def __sub__(self, other: Plane | float) -> Plane:
        return pointwise("sub", self, other)

    def __mul__(self, other: Plane | float) -> Plane:
        return pointwise("mul", self, other)

    def __truediv__(self, other: Plane | float) -> Plane:
        other = other if isinstance(other, Plane) else constant(other)
        if other.op == "constant" and other.detail:
            return self * float(1 / other.detail)
        if other.grid == UNIFORM and self.grid != UNIFORM:
            return self * pointwise("div", 1, other)
        return pointwise("div", self, other)


class Roots(NamedTuple):
    writes: tuple[Plane, ...]
    scene: tuple[Plane, ...] = ()


_known: weakref.WeakValueDictionary[Hashable, Plane] = weakref.WeakValueDictionary()
_serials = itertools.count()
_NEUTRAL = {"add": 0, "sub": 0, "mul": 1}
_ONE_POINT = Window()


def node(
    op: str,
    inputs: Iterable[Plane],
    grid: Grid,
    detail: Hashable = None,
    window: Window = _ONE_POINT,
) -> Plane:
    inputs = tuple(inputs)
    key = (op, tuple(plane.serial for plane in inputs), grid, detail, window)
    return _known.setdefault(key, Plane(op, inputs, grid, detail, window, next(_serials)))


def constant(value: float) -> Plane:
    # Denormal weights change nothing, and are a hundred times slower on some processors.
    return node("constant", (), UNIFORM, float(value) if not abs(value) < 1e-37 else 0.0)


def pointwise(op: str, *operands: Plane | float) -> Plane:
    planes = [value if isinstance(value, Plane) else constant(value) for value in operands]
    if op in _NEUTRAL and planes[1].op == "constant" and planes[1].detail == _NEUTRAL[op]:
        return planes[0]
    grid = common_grid(planes)
    return node(op, (p if p.op == "constant" else spread(p, grid) for p in planes), grid)


def common_grid(planes: Iterable[Plane]) -> Grid:
    grids = {plane.grid for plane in planes} - {UNIFORM}
    if len(grids) > 1:
        raise Unsupported("it combines maps of different sizes")
    return grids.pop() if grids else UNIFORM


def keep(plane: Plane) -> Plane:
    """Finish all of `plane`, in a pass of its own, before anything reads it."""
    return plane if plane.op == "keep" else node("keep", [plane], plane.grid)


def spread(plane: Plane, grid: Grid) -> Plane:
    if plane.grid == grid:
        return plane
    if plane.grid != UNIFORM:
        raise Unsupported("it stretches a map by broadcasting")
    return node("spread", [keep(plane)], grid)


def ancestors(roots: Iterable[Plane], *, without: Container[Plane] = ()) -> list[Plane]:
    """`roots` and all that they depend on, inputs first, not passing through `without`."""
    found: set[Plane] = set()
    waiting = list(roots)
    while waiting:
        plane = waiting.pop()
        if plane not in found and plane not in without:
            found.add(plane)
            waiting.extend(plane.inputs)
    return sorted(found, key=lambda plane: plane.serial)
