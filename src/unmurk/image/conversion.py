"""Converting pictures between RGB and YUV.

The conversions are written as the compiler's planes, so a network's code can include them.
"""

from collections.abc import Sequence
from typing import cast

from unmurk import compiler
from unmurk.compiler import FIRST_RESULT, FULL, Axis, Grid, Plane, Port, Roots, Window, clip
from unmurk.image.formats import (
    JPEG_MATRIX,
    ColourMatrix,
    Format,
    Picture,
    arrays_of,
    checked_size,
    format_of,
)
from unmurk.image.pixels import Pixels

_HALF = Grid(Axis(2), Axis(2))
_NEUTRAL = 128 / 255


def convert(picture: Picture, result: Format) -> Picture:
    """Convert a picture to the format `result`. One that has that format is returned itself."""
    if format_of(picture) == result:
        return picture
    made = result.empty(*checked_size(picture))
    _conversions.get(format_of(picture), result)(arrays_of(picture), arrays_of(made), 0)
    return made


def to_rgb(picture: Picture, dtype: str = "uint8") -> Pixels:
    """Convert a picture to an RGB array [H,W,3], as `convert` does."""
    return cast(Pixels, convert(picture, Format(dtype)))


def _conversion(source: Format, result: Format) -> Roots:
    return Roots(write_colours(read_colours(source), result))


_conversions = compiler.Variants(_conversion)


def read_colours(source: Format) -> list[Plane]:
    """The planes of red, green and blue, in 0..1, read from a picture of this format."""
    if source.colour_matrix is None:
        return Port(0, source.dtype, 3).read()
    grids = enumerate((FULL, _HALF, _HALF))
    luma, u, v = (Port(slot, source.dtype, 1).read(grid)[0] for slot, grid in grids)
    matrix = source.colour_matrix
    black, span, blue_span, red_span = _ranges(matrix)
    blue, red = (u - _NEUTRAL) / blue_span, (v - _NEUTRAL) / red_span
    green = (red * matrix.red + blue * matrix.blue) / (matrix.red + matrix.blue - 1)
    light = (luma - black) / span
    tints = (compiler.resize(tint, FULL, linear=False) for tint in (red, green, blue))
    return [compiler.recomputed(clip(light + tint, 0, 1)) for tint in tints]


def write_colours(colours: Sequence[Plane], result: Format) -> tuple[Plane, ...]:
    """The nodes that write red, green and blue, in 0..1, into a picture of this format."""
    if result.colour_matrix is None:
        return (Port(FIRST_RESULT, result.dtype, 3).write(colours),)
    black, span, blue_span, red_span = _ranges(result.colour_matrix)
    block = Window((0, 1), (0, 1), step=(2, 2))
    red, _, blue = means = [compiler.pool(colour, "mean", block) for colour in colours]
    light = luma_of(means, result.colour_matrix)
    planes = [
        luma_of(colours, result.colour_matrix) * span + black,
        clip((blue - light) * blue_span + _NEUTRAL, high=1),
        clip((red - light) * red_span + _NEUTRAL, high=1),
    ]
    slots = enumerate(planes, FIRST_RESULT)
    return tuple(Port(slot, result.dtype, 1).write([plane]) for slot, plane in slots)


def luma_of(colours: Sequence[Plane], matrix: ColourMatrix = JPEG_MATRIX) -> Plane:
    weights = (matrix.red, 1 - matrix.red - matrix.blue, matrix.blue)
    return compiler.combine(
        "add", (plane * weight for plane, weight in zip(colours, weights, strict=True))
    )


def _ranges(matrix: ColourMatrix) -> tuple[float, float, float, float]:
    """Luma's black level and span, and the chroma that a unit of B−Y and of R−Y gives."""
    black, span, chroma = (0, 1, 0.5) if matrix.full_range else (16 / 255, 219 / 255, 112 / 255)
    return black, span, chroma / (1 - matrix.blue), chroma / (1 - matrix.red)
