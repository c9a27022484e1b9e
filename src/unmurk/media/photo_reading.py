"""Reading a photo file of any supported format, with one clear error for whatever goes wrong."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from unmurk.errors import UnmurkError
from unmurk.image.pixels import turn_upright
from unmurk.media import photo_metadata as metadata
from unmurk.media.formats import RAW_REFUSAL, first_bytes, is_raw, photo_format
from unmurk.media.photo_heif import open_avif, open_heic
from unmurk.media.photo_jpeg import open_jpeg
from unmurk.media.photo_pillow import open_bmp
from unmurk.media.photo_png import open_png
from unmurk.media.photo_record import (
    Photo,
    PhotoHeader,
    StoredPhoto,
    UnsupportedPhotoError,
    check_size,
)
from unmurk.media.photo_tiff import open_tiff
from unmurk.media.photo_webp_gif import open_gif, open_webp
from unmurk.media.vips import cause_of

_OPENERS = {
    "JPEG": open_jpeg,
    "PNG": open_png,
    "WEBP": open_webp,
    "TIFF": open_tiff,
    "BMP": open_bmp,
    "GIF": open_gif,
    "HEIF": open_heic,
    "AVIF": open_avif,
}
_MAX_DPI = 1_000_000

log = logging.getLogger("unmurk")


def decode(path: Path) -> Photo:
    """Every page, upright and at its own depth, with the metadata."""
    with _opened(path) as stored:
        photo, pages = stored.photo, stored.decode()
        for size in stored.sizes:
            photo.pages.append(turn_upright(pages.pop(0), size.orientation))
        dpi = photo.dpi or metadata.dpi_of(metadata.exif_directory(photo.exif))
        if dpi and stored.sizes[0].orientation > 4:
            dpi = (dpi[1], dpi[0])
        photo.dpi = dpi if dpi and all(1 < dots < _MAX_DPI for dots in dpi) else None
        metadata.update_for_upright_pixels(photo)
    if photo.is_damaged:
        log.warning("%s: the file is damaged, so part of the picture may be wrong", path)
    return photo


def decode_header(path: Path) -> PhotoHeader:
    with _opened(path) as stored:
        first, sizes = stored.sizes[0], stored.sizes
    sides = (first.height, first.width) if first.orientation > 4 else (first.width, first.height)
    pixel_count = sum(size.width * size.height for size in sizes)
    byte_count = sum(size.width * size.height * size.pixel_bytes for size in sizes)
    return PhotoHeader(*sides, pixel_count, byte_count, first.orientation)


@contextmanager
def _opened(path: Path) -> Iterator[StoredPhoto]:
    """The file with its header read and checked. What the block raises is blamed on the file."""
    head = first_bytes(path)
    if is_raw(path, head):
        raise UnmurkError(f"{path}: {RAW_REFUSAL}")
    format = photo_format(head)
    if format is None:
        cause = "not a JPEG, PNG, WebP, TIFF, BMP, GIF, HEIC or AVIF photo"
        raise UnmurkError(f"{path}: {cause if head else 'the file is empty'}")
    try:
        stored = _OPENERS[format](first_bytes(path, -1))
        check_size(sum(size.width * size.height for size in stored.sizes), len(stored.sizes))
        yield stored
    except UnmurkError:
        raise
    except UnsupportedPhotoError as error:
        raise UnmurkError(f"{path}: {error}") from error
    except MemoryError as error:
        raise UnmurkError(f"{path}: not enough memory to decode it") from error
    except Exception as error:  # On damaged input, decoders raise nearly any type.
        cause = cause_of(error)
        raise UnmurkError(f"{path}: damaged or unsupported {format} file: {cause}") from error
