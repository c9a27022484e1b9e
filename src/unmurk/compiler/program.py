"""A compiled graph, and the conventions that its machine code and its caller share."""

import json
from enum import IntEnum
from typing import NamedTuple

MARGIN = 16
"""The number of floats that hold the border on each side of a stored row, and rows' alignment."""

FIRST_RESULT = 3
"""The slot of the first result array. The slots before it are for source arrays."""


class Unsupported(Exception):
    """The compiler cannot handle this graph. The message says what is in the way."""


class NoSuchOutput(Unsupported):
    """The graph has no output of the name that was asked for."""


class ArrayArg(NamedTuple):
    """An array as machine code sees it. Its stride is in bytes, and its width in pixels."""

    address: int
    stride: int
    height: int
    width: int


class Argument(IntEnum):
    """The position of each 64-bit argument in the block that a call passes."""

    PADDED_HEIGHT = 0
    PADDED_WIDTH = 1
    NUMBER = 2
    MATERIALISED = 3
    ARRAYS = 4
    SLABS = ARRAYS + 2 * FIRST_RESULT * len(ArrayArg._fields)


class Place(NamedTuple):
    """The position of a slab in its arena, counted in floats."""

    offset: int
    plane_stride: int
    row_stride: int


class Axis(NamedTuple):
    """An axis with one point for each `step` of the padded photo, or of a `fixed` size if not 0."""

    step: int = 1
    fixed: int = 0

    def extent(self, padded: int) -> int:
        return (self.fixed or padded) // self.step


POINT = Axis(1, 1)


class Slab(NamedTuple):
    """A group of planes that are stored alike: whole, or as a ring of their latest rows."""

    y: Axis
    x: Axis
    planes: int
    ring_rows: int
    """The number of rows in the ring, or 0 for planes that are stored whole."""
    block: int
    """The number of floats that are written to a row at a time."""


class Pass(NamedTuple):
    """One sweep down the photo. Bands of its rows are independent of each other."""

    fixed_rows: int
    """The height of the pass, or 0 for that of the padded photo."""
    alignment: int
    """The number that each band's first row is a multiple of."""
    work_per_row: float
    work_per_pixel: float
    overlap: float
    """The work, counted in rows, that two neighbouring bands both do."""


class Program(NamedTuple):
    size_multiple: int
    overread: int
    """The number of floats past the end of a row that the code may load, and then discard."""
    slabs: list[Slab]
    passes: list[Pass]
    global_parameters: list[tuple[int, int]]
    """The slab and plane of each of the graph's global parameters."""
    global_pass: int
    """The pass after which the global parameters are known, or -1."""
    code: bytes

    def to_bytes(self) -> bytes:
        return json.dumps(self[:-1]).encode() + b"\n" + self.code

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Program":
        header, _, code = stored.partition(b"\n")
        size_multiple, overread, slabs, passes, parameters, global_pass = json.loads(header)
        slabs = [Slab(Axis(*y), Axis(*x), *rest) for y, x, *rest in slabs]
        passes = [Pass(*fields) for fields in passes]
        return cls(size_multiple, overread, slabs, passes, parameters, global_pass, code)
