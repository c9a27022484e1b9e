"""A graph's inputs and outputs: the nodes that read and write the caller's arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from numpy.typing import NDArray

from unmurk.compiler.planes import FULL, Grid, Plane, common_grid, node

NUMBER = node("number", (), FULL)
"""An input whose value is passed on each call."""


class Port(NamedTuple):
    """One of the caller's arrays. A `read` takes one value of each point, and a `write` all."""

    slot: int
    dtype: str
    channels: int
    factor: int = 1
    """The space-to-depth factor: how many pixels a point stands for, across and down."""
    row: int = 0
    """The row, within the pixels of one point, that is read or written."""

    @classmethod
    def of(cls, array: NDArray[Any], slot: int) -> Self:
        return cls(slot, array.dtype.name, array.shape[2] if array.ndim > 2 else 1)

    @property
    def values(self) -> int:
        return self.factor * self.channels

    def read(self, grid: Grid = FULL) -> list[Plane]:
        """Read the channels, in 0..1, of an array that has one pixel for each point of `grid`."""
        return [node("read", (), grid, (self, channel)) for channel in range(self.channels)]

    def write(self, channels: Sequence[Plane]) -> Plane:
        """Write channels, which must lie in 0..1, to the array."""
        assert len(channels) == self.channels
        return node("write", channels, common_grid(channels), self)
