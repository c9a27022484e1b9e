"""A compiled graph, and the conventions that its machine code and its caller share."""

import json
from enum import IntEnum
from typing import NamedTuple

MARGIN = 16
"""Floats on each side of a stored row, which hold its border. Also the alignment of rows."""

FIRST_RESULT = 3
"""A job has room for this many arrays of the source, and then for as many of the result."""


class Unsupported(Exception):
    """The engine cannot run this graph. The message says what is in the way."""


class NoSuchOutput(Unsupported):
    """The graph has no output of the name that was asked for."""


class Array(NamedTuple):
    """One of the caller's. Its stride is in bytes, and its width in pixels."""

    address: int
    stride: int
    height: int
    width: int


class Job(IntEnum):
    """Where each 64-bit argument of one call is."""

    PADDED_HEIGHT = 0
    PADDED_WIDTH = 1
    NUMBER = 2
    KEPT = 3
    ARRAYS = 4
    SLABS = ARRAYS + 2 * FIRST_RESULT * len(Array._fields)


class Place(NamedTuple):
    """Where a slab lies in its arena, in floats."""

    offset: int
    plane_stride: int
    row_stride: int


class Axis(NamedTuple):
    """One point for each `step` points of the padded photo, or of a `fixed` size if not 0."""

    step: int = 1
    fixed: int = 0

    def extent(self, padded: int) -> int:
        return (self.fixed or padded) // self.step


POINT = Axis(1, 1)


class Slab(NamedTuple):
    """Planes that are stored alike: whole, or as a ring of their latest rows."""

    y: Axis
    x: Axis
    planes: int
    ring_rows: int
    """0 for planes that are kept whole."""
    block: int
    """Rows are written in blocks of this many floats."""


class Pass(NamedTuple):
    """One sweep down the photo. Bands of its rows are independent of each other."""

    fixed_rows: int
    """Its height, or 0 for the padded photo's."""
    alignment: int
    """Bands start at multiples of this."""
    work_per_row: float
    work_per_pixel: float
    overlap: float
    """How many rows' worth of work two neighbouring bands both do."""


class Program(NamedTuple):
    size_multiple: int
    overread: int
    """How many floats past the end of a row the code may load, and then discard."""
    slabs: list[Slab]
    passes: list[Pass]
    scene: list[tuple[int, int]]
    """The slab and plane of each number in the graph's `scene`."""
    scene_pass: int
    """The pass after which the scene is known, or -1."""
    code: bytes

    def to_bytes(self) -> bytes:
        return json.dumps(self[:-1]).encode() + b"\n" + self.code

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Program":
        header, _, code = stored.partition(b"\n")
        size_multiple, overread, slabs, passes, scene, scene_pass = json.loads(header)
        slabs = [Slab(Axis(*y), Axis(*x), *rest) for y, x, *rest in slabs]
        passes = [Pass(*fields) for fields in passes]
        return cls(size_multiple, overread, slabs, passes, scene, scene_pass, code)
