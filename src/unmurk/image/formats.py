"""The ways in which a caller may hold a picture: interleaved RGB, or the planes of YUV 4:2:0."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from unmurk import memory
from unmurk.image.pixels import Pixels

_DTYPES = ("uint8", "uint16", "float32")


class ColourMatrix(NamedTuple):
    """The weights of red and blue in luma, and the range of levels, which relate YUV to RGB."""

    red: float
    blue: float
    full_range: bool


JPEG_MATRIX = ColourMatrix(0.299, 0.114, full_range=True)


@dataclass(frozen=True)
class Yuv:
    """A YUV 4:2:0 picture: luma [H,W] with even sides, and two chroma planes [H/2,W/2].

    In uint16, the levels are 257 times those of uint8.
    """

    planes: Sequence[Pixels]
    colour_matrix: ColourMatrix


Picture: TypeAlias = Pixels | Yuv
"""A YUV picture, or an RGB array [H,W,3] in uint8, uint16, or float32 in 0..1."""


class Format(NamedTuple):
    dtype: str = "uint8"
    colour_matrix: ColourMatrix | None = None
    """The matrix of a YUV format; None for RGB."""

    def __str__(self) -> str:
        return f"{self.dtype} {'YUV' if self.colour_matrix else 'RGB'}"

    def empty(self, height: int, width: int) -> Picture:
        if self.colour_matrix is None:
            return memory.empty((height, width, 3), self.dtype)
        if height % 2 or width % 2:
            raise ValueError(f"4:2:0 needs even sides, not {width}×{height}")
        planes = [memory.empty((height // step, width // step), self.dtype) for step in (1, 2, 2)]
        return Yuv(planes, self.colour_matrix)


Formats: TypeAlias = tuple[Format, Format]
"""The format of a source, and the format of its result."""
PLAIN = (Format(), Format())


def arrays_of(picture: Picture) -> Sequence[Pixels]:
    """The arrays that hold a picture. The first has the picture's height and width."""
    return picture.planes if isinstance(picture, Yuv) else [picture]


def with_arrays(picture: Picture, arrays: Sequence[Pixels]) -> Picture:
    return Yuv(arrays, picture.colour_matrix) if isinstance(picture, Yuv) else arrays[0]


def format_of(picture: Picture) -> Format:
    colour_matrix = picture.colour_matrix if isinstance(picture, Yuv) else None
    return Format(arrays_of(picture)[0].dtype.name, colour_matrix)


def checked_size(picture: Picture) -> tuple[int, int]:
    """A picture's height and width. Arrays that machine code could not trust are refused."""
    arrays = arrays_of(picture)
    height, width = (*arrays[0].shape, 0, 0)[:2]
    chroma = (height / 2, width / 2)
    shapes = [(height, width), chroma, chroma] if isinstance(picture, Yuv) else [(height, width, 3)]
    dtype = arrays[0].dtype
    is_regular = [(array.shape, array.dtype) for array in arrays] == [(s, dtype) for s in shapes]
    if not (is_regular and height * width and dtype in _DTYPES):
        raise ValueError(f"cannot restore {dtype} pixels of shape {arrays[0].shape}")
    return height, width
