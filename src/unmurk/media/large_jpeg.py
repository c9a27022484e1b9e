"""JPEG straight to and from arrays. On a large photo, Pillow's copies cost half as much again."""

from pathlib import Path

import numpy as np

from unmurk.media.arrays import Pixels
from unmurk.runtime import memory
from unmurk.runtime.fused.formats import JPEG_CODING, Format, Picture, Yuv

LARGE_PIXELS = 2_000_000
JPEG_PLANES = Format("uint8", JPEG_CODING)
_QUANTISATION_TABLE = 0xDB


def decode_large_jpeg(path: Path, height: int, width: int) -> Pixels | None:
    """RGB as it is stored; None if anything is irregular, which leaves the verdict to Pillow."""
    import simplejpeg

    room = memory.empty((height, width, 3), "uint8")
    try:
        pixels: Pixels = simplejpeg.decode_jpeg(path.read_bytes(), buffer=room)
    except ValueError:
        return None
    return pixels


def encode_large_jpeg(
    picture: Picture, path: Path, header: bytes, quality: int, chroma: str
) -> None:
    """`header` is a JPEG file whose metadata this one gets."""
    import simplejpeg

    if isinstance(picture, Yuv):
        jpeg = simplejpeg.encode_jpeg_yuv_planes(*picture.planes, quality)
    else:
        jpeg = simplejpeg.encode_jpeg(np.ascontiguousarray(picture), quality, "RGB", chroma)
    with path.open("wb") as file:
        file.write(header[: _end_of_metadata(header)])
        file.write(memoryview(jpeg)[_end_of_metadata(jpeg) :])


def _end_of_metadata(jpeg: bytes) -> int:
    position = 2
    while jpeg[position + 1] != _QUANTISATION_TABLE:
        position += 2 + int.from_bytes(jpeg[position + 2 : position + 4])
    return position
