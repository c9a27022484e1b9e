"""The two ends of every graph: red, green and blue from the caller's picture, and into another.

They are planes like any other, so converting colours is fused with the work beside it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from numpy.typing import NDArray

from unmurk.runtime.fused import layers
from unmurk.runtime.fused.formats import JPEG_CODING, Coding, Format
from unmurk.runtime.fused.formulas import clip, combine, lerp
from unmurk.runtime.fused.planes import FULL, Grid, Plane, Window, common_grid, node
from unmurk.runtime.fused.program import FIRST_RESULT, Axis

NUMBER = node("number", (), FULL)
"""One that the caller gives anew with each call."""

_HALF = Grid(Axis(2), Axis(2))
_NEUTRAL = 128 / 255


class Port(NamedTuple):
    """Rows of one of the caller's arrays. A `read` takes one value of each point, a `write` all."""

    slot: int
    dtype: str
    channels: int
    cell: int = 1
    """A point stands for this many pixels, across and down."""
    row: int = 0
    """Which of the cell's rows."""

    @classmethod
    def of(cls, array: NDArray[Any], slot: int) -> Self:
        return cls(slot, array.dtype.name, array.shape[2] if array.ndim > 2 else 1)

    @property
    def values(self) -> int:
        return self.cell * self.channels

    def read(self, grid: Grid = FULL) -> list[Plane]:
        """The channels, in 0..1, of an array that has one pixel for each point of `grid`."""
        return [node("read", (), grid, (self, channel)) for channel in range(self.channels)]

    def write(self, channels: Sequence[Plane]) -> Plane:
        """They must lie in 0..1."""
        assert len(channels) == self.channels
        return node("write", channels, common_grid(channels), self)


def read_colours(source: Format) -> list[Plane]:
    """In 0..1."""
    if source.coding is None:
        return Port(0, source.dtype, 3).read()
    grids = enumerate((FULL, _HALF, _HALF))
    luma, u, v = (Port(slot, source.dtype, 1).read(grid)[0] for slot, grid in grids)
    coding = source.coding
    black, span, blue_span, red_span = _ranges(coding)
    blue, red = (u - _NEUTRAL) / blue_span, (v - _NEUTRAL) / red_span
    green = (red * coding.red + blue * coding.blue) / (coding.red + coding.blue - 1)
    light = (luma - black) / span
    tints = (layers.resize(tint, FULL, linear=False) for tint in (red, green, blue))
    return [node("colour", [clip(light + tint, 0, 1)], FULL) for tint in tints]


def write_colours(colours: Sequence[Plane], result: Format) -> tuple[Plane, ...]:
    """`colours` must lie in 0..1."""
    if result.coding is None:
        return (Port(FIRST_RESULT, result.dtype, 3).write(colours),)
    black, span, blue_span, red_span = _ranges(result.coding)
    cell = Window((0, 1), (0, 1), step=(2, 2))
    red, _, blue = means = [layers.pool(colour, "mean", cell) for colour in colours]
    light = _luma(means, result.coding)
    planes = [
        _luma(colours, result.coding) * span + black,
        clip((blue - light) * blue_span + _NEUTRAL, high=1),
        clip((red - light) * red_span + _NEUTRAL, high=1),
    ]
    slots = enumerate(planes, FIRST_RESULT)
    return tuple(Port(slot, result.dtype, 1).write([plane]) for slot, plane in slots)


def weakened(colours: Sequence[Plane], image: Sequence[Plane]) -> list[Plane]:
    """`colours`, blended with `image` by the caller's number."""
    return [lerp(new, old, NUMBER) for new, old in zip(colours, image, strict=True)]


def recoloured(colours: Sequence[Plane], image: Sequence[Plane]) -> list[Plane]:
    """`image`, scaled to the brightness of `colours` as far as no channel passes white."""
    before, after = (_luma(planes, JPEG_CODING) + 1e-6 for planes in (image, colours))
    gain = after / clip(before, low=after * combine("max", image))
    return [clip(plane * gain, high=1) for plane in image]


def _luma(colours: Sequence[Plane], coding: Coding) -> Plane:
    shares = (coding.red, 1 - coding.red - coding.blue, coding.blue)
    return combine("add", (plane * share for plane, share in zip(colours, shares, strict=True)))


def _ranges(coding: Coding) -> tuple[float, float, float, float]:
    """Luma's black and span, and chroma's for a unit of blue and of red beyond luma."""
    black, span, chroma = (0, 1, 0.5) if coding.full_range else (16 / 255, 219 / 255, 112 / 255)
    return black, span, chroma / (1 - coding.blue), chroma / (1 - coding.red)
