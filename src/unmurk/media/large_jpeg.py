"""JPEG straight to and from arrays. On a large photo, Pillow's copies cost half as much again."""

import io
from pathlib import Path
from typing import Any

from PIL import Image

from unmurk.media.arrays import Pixels

LARGE_PIXELS = 2_000_000
_QUANTISATION_TABLE = 0xDB


def decode_large_jpeg(path: Path) -> Pixels | None:
    """RGB as it is stored; None if anything is irregular, which leaves the verdict to Pillow."""
    import simplejpeg

    try:
        pixels: Pixels = simplejpeg.decode_jpeg(path.read_bytes())
    except ValueError:
        return None
    return pixels


def encode_large_jpeg(rgb: Pixels, path: Path, options: dict[str, Any]) -> None:
    """`options` are Pillow's, which writes the metadata: that of a one-pixel stand-in."""
    import simplejpeg

    Image.new("RGB", (1, 1)).save(stand_in := io.BytesIO(), "JPEG", **options)
    header = stand_in.getvalue()
    subsampling = options["subsampling"].replace(":", "")
    picture = simplejpeg.encode_jpeg(rgb, options["quality"], colorsubsampling=subsampling)
    with path.open("wb") as file:
        file.write(header[: _end_of_metadata(header)])
        file.write(memoryview(picture)[_end_of_metadata(picture) :])


def _end_of_metadata(jpeg: bytes) -> int:
    position = 2
    while jpeg[position + 1] != _QUANTISATION_TABLE:
        position += 2 + int.from_bytes(jpeg[position + 2 : position + 4])
    return position
