"""Encoding photo files, keeping all that the format can hold and saying what it cannot."""

from dataclasses import replace

import numpy as np

from unmurk.image.formats import JPEG_MATRIX, Format
from unmurk.image.pixels import Pixels, channel_count, colour_of, full_scale, has_alpha, to_uint8
from unmurk.media.photo_heif import encode_avif, encode_heic
from unmurk.media.photo_jpeg import encode_jpeg
from unmurk.media.photo_metadata import EXIF_PREFIX
from unmurk.media.photo_pillow import encode_bmp
from unmurk.media.photo_png import encode_png
from unmurk.media.photo_record import Photo
from unmurk.media.photo_tiff import encode_tiff
from unmurk.media.photo_webp_gif import encode_gif, encode_webp

_ENCODERS = {
    "JPEG": encode_jpeg,
    "PNG": encode_png,
    "WEBP": encode_webp,
    "TIFF": encode_tiff,
    "BMP": encode_bmp,
    "GIF": encode_gif,
    "HEIF": encode_heic,
    "AVIF": encode_avif,
}
_LONGEST_SIDE = {"JPEG": 65500, "WEBP": 16383, "GIF": 65535}
_JPEG_PLANES = Format("uint8", JPEG_MATRIX)
_MIN_PIXELS_FOR_PLANES = 2_000_000  # A smaller photo does not repay compiling a model for them.


def fit_to_format(photo: Photo, name: str) -> Photo:
    """The photo as format `name` can hold it, with what that costs added to `left_out`.

    Raises ValueError rather than lose pages or transparency.
    """
    pages, left_out = photo.pages, list(photo.left_out)
    if len(pages) > 1 and name in ("JPEG", "BMP"):
        raise ValueError(f"{name} cannot hold {len(pages)} pages or frames; use .tif or .png")
    if len({page.shape[:2] for page in pages}) > 1 and name not in ("TIFF", "HEIF"):
        raise ValueError(f"{name} cannot hold pages of different sizes; use .tif")
    if name not in ("TIFF", "HEIF") and len({page.shape[2:] for page in pages}) > 1:
        pages = [_as_rgba(page) for page in pages]
    if max(pages[0].shape[:2]) > _LONGEST_SIDE.get(name, 2**31):
        raise ValueError(f"{name} holds at most {_LONGEST_SIDE[name]} pixels a side; use .png")
    if name == "JPEG" and has_alpha(pages[0]):
        if not _is_opaque(pages[0]):
            raise ValueError(f"{name} cannot hold its transparency; use .png or .webp")
        pages = [pages[0][..., :-1]]
    elif name == "AVIF" and len(pages) == 1 and has_alpha(pages[0]) and _is_opaque(pages[0]):
        pages = [pages[0][..., :-1]]  # Its lossy encoder would leave it not quite opaque.
    holds_deep = name in ("TIFF", "HEIF") or (name in ("PNG", "AVIF") and len(pages) == 1)
    if any(page.dtype != np.uint8 for page in pages) and not holds_deep:
        pages = [to_uint8(page) for page in pages]
        left_out.append(f"its precision beyond 8 bits, which {name} cannot hold")
    elif name != "TIFF":
        pages = [
            (page.clip(0, 1) * 65535.0 + 0.5).astype(np.uint16) if page.dtype.kind == "f" else page
            for page in pages
        ]
    if name == "GIF" and photo.format != "GIF":
        left_out.append("its colours beyond 256, which GIF cannot hold")
    left_out += _metadata_not_held(photo, name)
    if photo.colour_tags and not photo.icc_profile and name not in ("HEIF", "PNG"):
        left_out.append("its wide-gamut tag, so that its colours may look duller")
    cmyk = photo.cmyk and name in ("JPEG", "TIFF") and channel_count(pages[0]) == 3
    has_no_grey = name == "WEBP" or (name == "AVIF" and pages[0].dtype != np.uint8)
    space = b"CMYK" if cmyk else b"RGB " if has_no_grey or channel_count(pages[0]) > 2 else b"GRAY"
    exif = photo.exif and EXIF_PREFIX + photo.exif.removeprefix(EXIF_PREFIX)
    profile = photo.icc_profile if (photo.icc_profile or b"")[16:20] == space else None
    pages = [page[..., 0] if page.shape[2:] == (1,) else page for page in pages]
    return replace(
        photo,
        pages=pages,
        format=name,
        cmyk=cmyk,
        icc_profile=profile,
        exif=exif,
        left_out=left_out,
    )


def _is_opaque(page: Pixels) -> bool:
    return bool(page[..., -1].min() >= full_scale(page))


def _as_rgba(page: Pixels) -> Pixels:
    opaque = np.full(page.shape[:2], full_scale(page), page.dtype)
    return np.dstack([colour_of(page), page[..., -1] if has_alpha(page) else opaque])


def _metadata_not_held(photo: Photo, name: str) -> list[str]:
    is_bare = name in ("BMP", "GIF")
    notes = photo.text.keys() - ({"Comment"} if name in ("JPEG", "GIF") else set())
    losses = {
        "EXIF data": is_bare and photo.exif,
        "XMP data": is_bare and photo.xmp,
        "colour profile": is_bare and photo.icc_profile,
        "IPTC data": name not in ("JPEG", "PNG", "TIFF") and photo.iptc,
        "text notes": name != "PNG" and notes,
    }
    lost = ", ".join(kind for kind, is_lost in losses.items() if is_lost)
    return [f"its {lost}, which {name} cannot hold"] if lost else []


def without_metadata(photo: Photo) -> Photo:
    """The photo with only what says how to show it: its colour profile, resolution and timing."""
    left_out = [loss for loss in photo.left_out if loss.startswith("its precision")]
    return replace(
        photo, exif=None, xmp=None, iptc=None, photoshop=None, text={}, left_out=left_out
    )


def encode(photo: Photo) -> bytes:
    """The file for a photo that `fit_to_format` has returned. This may add to its `left_out`."""
    return _ENCODERS[photo.format](photo)


def encoder_format(photo: Photo) -> Format | None:
    """The planes that the photo's own encoder works on, if it can be given them."""
    height, width = photo.pixels.shape[:2]
    is_rgb_jpeg = photo.format == "JPEG" and channel_count(photo.pixels) == 3 and not photo.cmyk
    fits = height % 2 == width % 2 == 0 and height * width >= _MIN_PIXELS_FOR_PLANES
    return _JPEG_PLANES if is_rgb_jpeg and fits and photo.chroma == "420" else None
