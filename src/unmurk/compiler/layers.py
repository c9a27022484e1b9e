"""Convolution, pooling and resizing, written as planes."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unmurk.compiler.formulas import combine, lerp
from unmurk.compiler.planes import (
    UNIFORM,
    Grid,
    Plane,
    Window,
    broadcast,
    common_grid,
    materialise,
    node,
)
from unmurk.compiler.program import MARGIN, POINT, Axis, Unsupported

Weights = NDArray[np.floating]

# Up to this many weights, a 1×1 convolution stays in registers with what surrounds it.
_MAX_INLINE_WEIGHTS = 72


class Filter(NamedTuple):
    """The detail of a `conv` node: float32 weights [outputs, inputs, rows, columns] and biases."""

    outputs: int
    weights: bytes
    biases: bytes


def tap(plane: Plane, window: Window) -> Plane:
    """Read a plane through a window of one point, which shifts or subsamples it."""
    window = _settled(window)
    if window == Window():
        return plane
    return node("tap", [plane], _coarser(plane.grid, window.step), window=window)


def taps(plane: Plane, window: Window) -> list[Plane]:
    return [
        tap(plane, window._replace(rows=(row,), columns=(column,)))
        for row, column in itertools.product(window.rows, window.columns)
    ]


def convolve(
    planes: Sequence[Plane], weights: Weights, biases: Weights, window: Window
) -> list[Plane]:
    """Convolve planes with `weights` [outputs, inputs of a group, rows, columns]."""
    groups = len(planes) // weights.shape[1]
    if groups > 1:
        size = weights.shape[1]
        parts = zip(np.split(weights, groups), np.split(biases, groups), strict=True)
        return [
            output
            for group, part in enumerate(parts)
            for output in convolve(planes[group * size : (group + 1) * size], *part, window)
        ]
    window = _settled(window)
    if weights.shape[:2] == (1, 1) or (window == Window() and weights.size <= _MAX_INLINE_WEIGHTS):
        points = [point for plane in planes for point in taps(plane, window)]
        return [_weighted(points, row, bias) for row, bias in zip(weights, biases, strict=True)]
    grid = common_grid(planes)
    planes, factors = zip(*map(_unscaled, planes), strict=True)
    weights = weights * np.array(factors)[:, None, None]
    weights = np.where(abs(weights) < 1e-30, 0, weights).astype(np.float32)
    detail = Filter(len(weights), weights.tobytes(), biases.astype(np.float32).tobytes())
    inputs = (broadcast(plane, grid) for plane in planes)
    conv = node("conv", inputs, _coarser(grid, window.step), detail, window)
    return [node("pick", [conv], conv.grid, index) for index in range(len(weights))]


def deconvolve(
    planes: Sequence[Plane], weights: Weights, biases: Weights, factor: int, pad: int
) -> list[Plane]:
    """Apply a transposed convolution, as one small convolution for each place in the finer grid."""
    places = [range((place + pad) % factor, weights.shape[2], factor) for place in range(factor)]
    offsets = [
        tuple((place + pad - index) // factor for index in indices)
        for place, indices in enumerate(places)
    ]
    parts = [
        convolve(
            planes,
            weights.swapaxes(0, 1)[:, :, places[row]][..., places[column]],
            biases,
            Window(offsets[row], offsets[column], "zero"),
        )
        for row, column in itertools.product(range(factor), repeat=2)
    ]
    return [shuffle(subpixels, factor) for subpixels in zip(*parts, strict=True)]


def pool(plane: Plane, op: str, window: Window) -> Plane:
    """Take the mean or max over a window: down the rows first, then along them."""
    inner = "add" if op == "mean" else op
    if window.step == (len(window.rows), len(window.columns)) == (2, 2):  # Few enough for one step.
        pooled = combine(inner, taps(plane, window))
        return pooled / 4 if op == "mean" else pooled
    down = window._replace(columns=(0,), step=(window.step[0], 1))
    pooled = combine(inner, taps(plane, down))
    along = window._replace(rows=(0,), step=(1, window.step[1]))
    # Halving again and again takes far fewer shuffles than one wide step.
    while along.columns == tuple(range(along.step[1])) and along.step[1] % 2 == 0:
        pooled = combine(inner, taps(pooled, Window(columns=(0, 1), step=(1, 2))))
        half = along.step[1] // 2
        along = along._replace(columns=tuple(range(half)), step=(1, half))
    pooled = combine(inner, taps(pooled, along))
    return pooled / (len(window.rows) * len(window.columns)) if op == "mean" else pooled


def reduce(plane: Plane, op: str) -> Plane:
    """Take the mean, max or min of a whole plane, row by row, so that bands change nothing."""
    if plane.grid == UNIFORM:
        return plane
    rows = node("reduce", [plane], Grid(plane.grid.y, POINT), op)
    return node("reduce", [materialise(rows)], UNIFORM, op)


def unshuffle(plane: Plane, factor: int) -> list[Plane]:
    places = tuple(range(factor))
    return taps(plane, Window(places, places, step=(factor, factor)))


def shuffle(subpixels: Sequence[Plane], factor: int) -> Plane:
    rows = [_interleave(subpixels[row * factor : (row + 1) * factor]) for row in range(factor)]
    return _repeat_rows(rows, factor)


def resize(plane: Plane, grid: Grid, *, linear: bool) -> Plane:
    """Interpolate between pixel centres, as PyTorch does without `align_corners`."""
    if plane.grid in (grid, UNIFORM):
        return broadcast(plane, grid)
    factor = plane.grid.x.step // grid.x.step
    if factor > 1 and _coarser(grid, (factor, factor)) == plane.grid:
        return _enlarge(plane, factor, linear)
    factor = grid.x.step // plane.grid.x.step
    if factor > 1 and _coarser(plane.grid, (factor, factor)) == grid:
        centre = tuple({(factor - 1) // 2, factor // 2}) if linear else (0,)
        return pool(plane, "mean", Window(centre, centre, step=(factor, factor)))
    if not linear:
        raise Unsupported("it resizes by a fraction without interpolating")
    columns = node(
        "resample", [plane], Grid(plane.grid.y, grid.x), "x", Window(columns=(0, 1), border="edge")
    )
    return node("resample", [materialise(columns)], grid, "y")


def _enlarge(plane: Plane, factor: int, linear: bool) -> Plane:
    if not linear:
        return _repeat_rows([_interleave([plane] * factor)], factor)
    centres = [(place + 0.5) / factor - 0.5 for place in range(factor)]
    left, right = taps(plane, Window(columns=(-1, 1), border="edge"))
    wide = _interleave([lerp(plane, left if at < 0 else right, abs(at)) for at in centres])
    above = _repeat_rows([wide], factor, -(factor // 2))
    below = _repeat_rows([wide], factor, factor - factor // 2)
    return lerp(above, below, node("by_row", (), above.grid, tuple(at % 1 for at in centres)))


def _interleave(parts: Sequence[Plane]) -> Plane:
    grid = common_grid(parts)
    finer = Grid(grid.y, _finer(grid.x, len(parts)))
    return node("interleave", (broadcast(part, grid) for part in parts), finer)


def _repeat_rows(sources: Sequence[Plane], factor: int, offset: int = 0) -> Plane:
    grid = common_grid(sources)
    window = Window(rows=(offset,), border="edge" if offset else None, repeat=factor)
    return node("tap", sources, Grid(_finer(grid.y, factor), grid.x), window=window)


def _unscaled(plane: Plane) -> tuple[Plane, float]:
    """Split a plane into another and a constant factor, which a convolution's weights absorb."""
    if plane.op == "mul" and plane.inputs[1].op == "constant":
        return plane.inputs[0], plane.inputs[1].detail
    return plane, 1


def _weighted(points: Sequence[Plane], weights: Weights, bias: float) -> Plane:
    terms = [point * float(weight) for point, weight in zip(points, weights.flat, strict=True)]
    return combine("add", [terms[0] + float(bias), *terms[1:]])


def _settled(window: Window) -> Window:
    """Drop the border from a window that never leaves its plane."""
    if window.reach > MARGIN:
        raise Unsupported(f"it has a window more than {2 * MARGIN} pixels wide")
    inside = not window.reach and min(window.rows) >= 0 and max(window.rows) < window.step[0]
    return window._replace(border=None) if inside else window


def _coarser(grid: Grid, step: tuple[int, int]) -> Grid:
    y, x = (axis._replace(step=axis.step * by) for axis, by in zip(grid, step, strict=True))
    if y.fixed % y.step or x.fixed % x.step:
        raise Unsupported("it pools a map whose size is not a multiple of the step")
    return Grid(y, x)


def _finer(axis: Axis, factor: int) -> Axis:
    if axis.step % factor:
        raise Unsupported("it enlarges a map beyond the size that it came from")
    return axis._replace(step=axis.step // factor)
