"""The ways in which a caller may hold a picture: interleaved RGB, or the planes of YUV 4:2:0."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

from unmurk.runtime import memory

_DTYPES = ("uint8", "uint16", "float32")


class Coding(NamedTuple):
    """How YUV relates to RGB: the shares of red and blue in luma, and the range of its levels."""

    red: float
    blue: float
    full_range: bool


JPEG_CODING = Coding(0.299, 0.114, full_range=True)


@dataclass(frozen=True)
class Yuv:
    """Luma [H,W] with even sides, and two chroma planes [H/2,W/2].

    In uint16, the levels are 257 times those of uint8.
    """

    planes: Sequence[NDArray[Any]]
    coding: Coding


Picture: TypeAlias = NDArray[Any] | Yuv
"""An array is RGB [H,W,3]: uint8, uint16, or float32 in 0..1."""


class Format(NamedTuple):
    dtype: str = "uint8"
    coding: Coding | None = None
    """None for RGB."""

    def __str__(self) -> str:
        return f"{self.dtype} {'YUV' if self.coding else 'RGB'}"

    def empty(self, height: int, width: int) -> Picture:
        if self.coding is None:
            return memory.empty((height, width, 3), self.dtype)
        if height % 2 or width % 2:
            raise ValueError(f"4:2:0 needs even sides, not {width}×{height}")
        planes = [memory.empty((height // step, width // step), self.dtype) for step in (1, 2, 2)]
        return Yuv(planes, self.coding)


Formats: TypeAlias = tuple[Format, Format]
"""A source's and its result's."""
PLAIN = (Format(), Format())


def arrays_of(picture: Picture) -> Sequence[NDArray[Any]]:
    """The first has the picture's height and width."""
    return picture.planes if isinstance(picture, Yuv) else [picture]


def with_arrays(picture: Picture, arrays: Sequence[NDArray[Any]]) -> Picture:
    return Yuv(arrays, picture.coding) if isinstance(picture, Yuv) else arrays[0]


def format_of(picture: Picture) -> Format:
    coding = picture.coding if isinstance(picture, Yuv) else None
    return Format(arrays_of(picture)[0].dtype.name, coding)


def checked_size(picture: Picture) -> tuple[int, int]:
    """Height and width. Machine code trusts the arrays' shapes, so this refuses odd ones."""
    arrays = arrays_of(picture)
    height, width = (*arrays[0].shape, 0, 0)[:2]
    chroma = (height / 2, width / 2)
    shapes = [(height, width), chroma, chroma] if isinstance(picture, Yuv) else [(height, width, 3)]
    dtype = arrays[0].dtype
    is_regular = [(array.shape, array.dtype) for array in arrays] == [(s, dtype) for s in shapes]
    if not (is_regular and height * width and dtype in _DTYPES):
        raise ValueError(f"cannot restore {dtype} pixels of shape {arrays[0].shape}")
    return height, width
