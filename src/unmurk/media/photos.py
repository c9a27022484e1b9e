"""Reading, writing and listing photos."""

import logging
import os
import shutil
from pathlib import Path

from unmurk.errors import UnmurkError, UsageError
from unmurk.files import whole_file
from unmurk.image.pixels import Pixels, Rgb8, colour_of, to_uint8
from unmurk.media.edit_record import EditRecord
from unmurk.media.formats import PHOTO_FORMAT_OF_SUFFIX, first_bytes, walk_media
from unmurk.media.photo_jpeg import strip_jpeg
from unmurk.media.photo_reading import decode, decode_header
from unmurk.media.photo_record import MAX_PIXELS, Photo, PhotoHeader
from unmurk.media.photo_writing import encode, fit_to_format, without_metadata

__all__ = [
    "MAX_PIXELS",
    "Photo",
    "PhotoHeader",
    "copy_photo",
    "list_photos",
    "read_header",
    "read_photo",
    "read_rgb",
    "read_still",
    "write_photo",
]

log = logging.getLogger("unmurk")


def read_photo(path: str | os.PathLike[str]) -> Photo:
    """Every page, upright and at its own depth, with the metadata."""
    return decode(Path(path))


def read_header(path: str | os.PathLike[str]) -> PhotoHeader:
    """A photo's size once decoded, found without decoding it."""
    return decode_header(Path(path))


def read_still(path: str | os.PathLike[str]) -> Pixels:
    """The upright pixels, at their own depth, of a photo that has one page."""
    pages = decode(Path(path)).pages
    if len(pages) > 1:
        raise UnmurkError(
            f"{path}: holds {len(pages)} pages or frames where one picture is expected; "
            "unmurk.restore_frames and unmurk.detect_frames go through them all"
        )
    return pages[0]


def read_rgb(path: str | os.PathLike[str]) -> Rgb8:
    """The upright picture as uint8 [H,W,3]."""
    return to_uint8(colour_of(read_still(path)))


def write_photo(
    path: str | os.PathLike[str],
    photo: Photo | Pixels,
    *,
    format: str | None = None,
    strip: bool = False,
    record: EditRecord | None = None,
) -> None:
    """Write a photo or bare pixels, whole or not at all, in `format` or else that of the suffix.

    With `strip`, no metadata is written except what says how to show the colours.
    """
    path = Path(path)
    format = format or PHOTO_FORMAT_OF_SUFFIX.get(path.suffix.lower())
    if format is None:
        raise UsageError(f"{path}: the name must end in a photo format, such as .jpg or .png")
    if strip and isinstance(photo, Photo):
        photo = without_metadata(photo)
    try:
        fitted = fit_to_format(photo if isinstance(photo, Photo) else Photo([photo]), format)
        if record:
            record.add_to_photo(fitted)
        with whole_file(path) as partial:
            partial.write_bytes(encode(fitted))
    except (ValueError, RuntimeError) as error:
        raise UnmurkError(f"{path}: cannot write: {error}") from error
    if fitted.left_out:
        log.warning("%s: written without %s", path, " and ".join(fitted.left_out))


def copy_photo(source: Path, path: Path, photo: Photo, *, strip: bool = False) -> None:
    """Write the unchanged `photo`, read from `source`: byte for byte, unless `strip` is set."""
    if strip and photo.format == "JPEG" and read_header(source).orientation == 1:
        with whole_file(path) as partial:
            partial.write_bytes(strip_jpeg(first_bytes(source, -1)))
    elif strip:
        write_photo(path, photo, format=photo.format, strip=True)
    else:
        with whole_file(path) as partial:
            shutil.copyfile(source, partial)


def list_photos(folder: str | os.PathLike[str]) -> list[Path]:
    """The photos in `folder` and below it, sorted, without hidden files and other strays."""
    if not Path(folder).is_dir():
        raise UnmurkError(f"{folder}: no such folder")
    return [path for path, kind in walk_media(Path(folder)) if kind == "photo"]
