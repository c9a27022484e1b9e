"""Rewriting a graph by space-to-depth, so that it works on blocks of 2×2 pixels.

Each full-size plane becomes four at half size, one for each corner of the block. Pooling, shuffling
and enlarging between the two sizes then become plain arithmetic, so stages that handed full rows on
through memory merge into one. A graph that convolves or resamples at full size is left alone.
"""

import itertools

from unmurk.compiler import layers
from unmurk.compiler.planes import GATHERING, Grid, Plane, Roots, constant, node
from unmurk.compiler.program import Axis

Corners = dict[tuple[int, int], Plane]
"""The planes that replace one, by row and column in the block. A coarser axis has only 0."""


class _Indivisible(Exception):
    pass


def space_to_depth(roots: Roots) -> Roots:
    """Rewrite a graph whose picture is padded to even sides, or return it as it is."""
    corners: dict[Plane, Corners] = {}
    try:
        for plane in roots.planes():
            inputs = [corners[source] for source in plane.inputs]
            places = itertools.product(range(_parts(plane.grid.y)), range(_parts(plane.grid.x)))
            corners[plane] = {place: _corner(plane, inputs, *place) for place in places}
    except _Indivisible:
        return roots
    writes = dict.fromkeys(part for write in roots.writes for part in corners[write].values())
    return Roots(tuple(writes), tuple(corners[plane][0, 0] for plane in roots.global_parameters))


def _parts(axis: Axis) -> int:
    return 2 if axis == Axis() else 1


def _corner(plane: Plane, inputs: list[Corners], row: int, column: int) -> Plane:
    grid = Grid(*(axis._replace(step=axis.step * _parts(axis)) for axis in plane.grid))
    is_split = grid != plane.grid
    match plane.op:
        case "read" if is_split:
            port, channel = plane.detail
            value = column * port.channels + channel
            return node("read", (), grid, (port._replace(factor=2, row=row), value))
        case "write" if is_split:
            values = [source[row, side] for side in range(2) for source in inputs]
            return node("write", values, grid, plane.detail._replace(factor=2, row=row))
        case "by_row":
            turns = plane.detail[row :: _parts(plane.grid.y)]
            _require(len(plane.detail) % _parts(plane.grid.y) == 0)
            return node("by_row", (), grid, turns) if len(turns) > 1 else constant(turns[0])
        case "interleave":
            _require(len(inputs) % _parts(plane.grid.x) == 0)
            parts = [source[row, 0] for source in inputs[column :: _parts(plane.grid.x)]]
            return node("interleave", parts, grid) if len(parts) > 1 else parts[0]
        case "tap":
            return _tap(plane, inputs, grid, row, column)
        case "broadcast":
            return node("broadcast", [inputs[0][0, 0]], grid)
    if plane.op in GATHERING or plane.op == "materialise":
        _require(not is_split and all(len(source) == 1 for source in inputs))
    sources = (source[row, column] if len(source) > 1 else source[0, 0] for source in inputs)
    return node(plane.op, sources, grid, plane.detail, plane.window)


def _tap(plane: Plane, inputs: list[Corners], grid: Grid, row: int, column: int) -> Plane:
    window, source = plane.window, plane.inputs[0].grid
    place, offsets, steps, repeat = [0, 0], [*window.rows, *window.columns], [*window.step], 1
    for axis, corner in enumerate((row, column)):
        if _parts(source[axis]) == 2:
            # Beyond an edge lies the outermost pixel, which is the other corner of its block.
            _require(window.border != "edge" or 0 <= offsets[axis] < steps[axis])
            steps[axis], odd = divmod(steps[axis] * _parts(plane.grid[axis]), 2)
            _require(not odd)
            offsets[axis], place[axis] = divmod(corner + offsets[axis], 2)
    if window.repeat > 1:
        repeat, odd = divmod(window.repeat, _parts(plane.grid.y))
        _require(not odd)
        if repeat != window.repeat:
            offsets[0], inputs = (row + offsets[0]) // 2, inputs[row::2] or inputs
    window = window._replace(
        rows=(offsets[0],), columns=(offsets[1],), step=(steps[0], steps[1]), repeat=repeat
    )
    sources = [each[place[0], place[1]] for each in inputs]
    if repeat == 1:
        return layers.tap(sources[0], window)
    return node("tap", sources, grid, window=window)


def _require(condition: bool) -> None:
    if not condition:
        raise _Indivisible
