"""The compiler's form of a graph: one node, a plane, for each channel of each value.

Concatenation and slicing thereby vanish, and unused channels are never computed. Equal nodes are
the same object, so common subexpressions are computed once.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Container, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from unmurk.compiler.program import POINT, Axis, Unsupported

COARSE_STEP = 4


class Grid(NamedTuple):
    y: Axis
    x: Axis

    @property
    def coarse(self) -> bool:
        """Whether a plane of this size is small enough to store whole, for any photo."""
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
    """The number of output rows that share one input row."""

    def row(self, y: int, offset: int) -> int:
        return (y * self.step[0] + offset) // self.repeat

    @property
    def reach(self) -> int:
        """The number of points by which the window passes the left or right end of a row."""
        return max(0, -min(self.columns), max(self.columns) - self.step[1] + 1)


# These read their inputs from memory. All others work on values at one point.
GATHERING = {
    "tap",  # one point of a window; from the inputs in turn, row by row, if there are several
    "conv",  # a window on every input, weighted; `pick` takes one of its outputs
    "broadcast",  # one value for the whole grid
    "reduce",  # the mean, max or min along an axis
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
    """A number larger than that of any input, which orders the graph."""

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
    global_parameters: tuple[Plane, ...] = ()

    def planes(self) -> list[Plane]:
        """List the whole graph, inputs first."""
        return ancestors([*self.writes, *self.global_parameters])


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
    return node(op, (p if p.op == "constant" else broadcast(p, grid) for p in planes), grid)


def common_grid(planes: Iterable[Plane]) -> Grid:
    grids = {plane.grid for plane in planes} - {UNIFORM}
    if len(grids) > 1:
        raise Unsupported("it combines maps of different sizes")
    return grids.pop() if grids else UNIFORM


def materialise(plane: Plane) -> Plane:
    """Compute and store all of `plane`, in a pass of its own, before anything reads it."""
    return plane if plane.op == "materialise" else node("materialise", [plane], plane.grid)


def replaceable(parameters: Sequence[Plane]) -> tuple[Plane, ...]:
    """Make global parameters of uniform planes, which all become known at the same moment."""
    numbered = enumerate(parameters)
    return tuple(node("materialise", [p, *parameters], UNIFORM, index) for index, p in numbered)


def given_parameters(count: int) -> tuple[Plane, ...]:
    """Make global parameters that have no values but those that each call puts in their place."""
    return replaceable([constant(0)] * count)


def recomputed(plane: Plane) -> Plane:
    """Mark a cheap plane, which each stage then computes for itself instead of loading it."""
    return node("recompute", [plane], plane.grid)


def broadcast(plane: Plane, grid: Grid) -> Plane:
    if plane.grid == grid:
        return plane
    if plane.grid != UNIFORM:
        raise Unsupported("it stretches a map by broadcasting")
    return node("broadcast", [materialise(plane)], grid)


def ancestors(roots: Iterable[Plane], *, without: Container[Plane] = ()) -> list[Plane]:
    """List `roots` and all that they depend on, inputs first, not passing through `without`."""
    found: set[Plane] = set()
    waiting = list(roots)
    while waiting:
        plane = waiting.pop()
        if plane not in found and plane not in without:
            found.add(plane)
            waiting.extend(plane.inputs)
    return sorted(found, key=lambda plane: plane.serial)
