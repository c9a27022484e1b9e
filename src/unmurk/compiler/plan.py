"""Fitting a program to a photo's size: where its slabs lie, and the bands that threads share."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unmurk.compiler.program import MARGIN, POINT, Argument, Pass, Place, Program

Band = tuple[int, int]

# Operations that take about as long as waking a thread.
_MIN_SHARED_WORK = 1e6
# More bands than threads even out their speeds, while the overlap stays a small part of a band.
_MAX_BANDS_PER_THREAD = 8
_ROWS_PER_OVERLAP = 25


class ExecutionPlan(NamedTuple):
    """A program's memory and bands at one size.

    One arena holds a row of zeros, the materialised slabs, and then each thread's rings.
    """

    arguments: NDArray[np.int64]
    rings_offset: int
    zero_floats: int
    ring_floats: int
    global_offsets: NDArray[np.intp]
    bands: list[list[Band]]


def make_plan(program: Program, threads: int, height: int, width: int) -> ExecutionPlan:
    padded = [_round_up(size, program.size_multiple) for size in (height, width)]
    widths = (_round_up(slab.x.extent(padded[1]), slab.block) for slab in program.slabs)
    zero_floats = _round_up(max(widths, default=0), MARGIN) + 2 * MARGIN
    # Offsets count from the first zero that is not a margin.
    used = {"materialised": zero_floats, "rings": MARGIN}
    places = []
    for slab in program.slabs:
        row_stride = 1
        if slab.x != POINT:
            row_stride = _round_up(_round_up(slab.x.extent(padded[1]), slab.block), MARGIN)
            # An odd number of cache lines keeps rows from crowding the same cache sets.
            row_stride = (row_stride + 2 * MARGIN) | MARGIN
        plane_stride = row_stride * (slab.ring_rows or slab.y.extent(padded[0]))
        plane_stride |= 0 if slab.x == POINT else MARGIN
        arena = "rings" if slab.ring_rows else "materialised"
        places.append(Place(used[arena], plane_stride, row_stride))
        used[arena] += _round_up(slab.planes * plane_stride, MARGIN) + MARGIN

    args = np.concatenate([np.zeros(Argument.SLABS, np.int64), np.array(places, np.int64).ravel()])
    args[[Argument.PADDED_HEIGHT, Argument.PADDED_WIDTH]] = padded
    offsets = [
        places[slab].offset + places[slab].plane_stride * plane
        for slab, plane in program.global_parameters
    ]
    return ExecutionPlan(
        args,
        used["materialised"] + MARGIN,
        zero_floats,
        used["rings"] + program.overread,
        MARGIN + np.array(offsets, np.intp),
        [_bands(sweep, threads, *padded) for sweep in program.passes],
    )


def _bands(sweep: Pass, threads: int, height: int, width: int) -> list[Band]:
    rows = sweep.fixed_rows or height
    work = rows * (sweep.work_per_row + sweep.work_per_pixel * width)
    units = rows // sweep.alignment
    workers = int(min(threads, work / _MIN_SHARED_WORK, 2 * rows / (sweep.overlap + 1)))
    each = rows / max(1, workers) / (_ROWS_PER_OVERLAP * (sweep.overlap + 1))
    count = 1 if workers < 2 else workers * max(1, min(int(each), _MAX_BANDS_PER_THREAD))
    count = min(count, units)
    edges = [units * band // count * sweep.alignment for band in range(count + 1)]
    return list(itertools.pairwise(edges))


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
