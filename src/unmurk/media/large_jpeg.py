"""JPEG straight to and from arrays. On a large photo, Pillow's copies cost half as much again."""

from pathlib import Path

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


def encode_large_jpeg(
    rgb: Pixels, path: Path, header: bytes, quality: int, *, full_chroma: bool
) -> None:
    """`header` is a JPEG file whose metadata this one gets."""
    import simplejpeg

    picture = simplejpeg.encode_jpeg(rgb, quality, colorsubsampling="444" if full_chroma else "420")
    with path.open("wb") as file:
        file.write(header[: _end_of_metadata(header)])
        file.write(memoryview(picture)[_end_of_metadata(picture) :])


def _end_of_metadata(jpeg: bytes) -> int:
    position = 2
    while jpeg[position + 1] != _QUANTISATION_TABLE:
        position += 2 + int.from_bytes(jpeg[position + 2 : position + 4])
    return position
