"""Pictures as callers hold them (arrays, PIL images, paths), turned into pixels and back."""

import os
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from PIL import Image, ImageOps

from unmurk.errors import UsageError
from unmurk.image.pixels import (
    Pixels,
    Rgb8,
    channel_count,
    colour_of,
    convert_by_profile,
    pixels_of_pil,
    to_uint8,
    with_colour,
)
from unmurk.media.addresses import is_url, stream_name
from unmurk.media.excerpt import Region
from unmurk.media.photos import read_still

ImageLike: TypeAlias = Pixels | Image.Image | str | os.PathLike[str]


def to_rgb8(image: ImageLike) -> Rgb8:
    """The upright picture as contiguous uint8 [H,W,3]; not copied if it already is that."""
    if isinstance(image, Image.Image) and image.getexif().get(0x0112, 1) != 1:
        image = ImageOps.exif_transpose(image)
    return to_uint8(colour_of(to_pixels(image)))


def map_colour(image: ImageLike, change: Callable[[Pixels], Pixels]) -> Pixels | Image.Image:
    """Apply `change` to the colour of `image`, and give back the kind, shape and dtype it had.

    `change` takes what `colour_of` returns, must not write to it, and returns the same shape and
    dtype. A path gives an array; a palette image gives RGB or RGBA.
    """
    pixels = to_pixels(image)
    changed = with_colour(pixels, change(colour_of(pixels)))
    if not isinstance(image, Image.Image):
        return changed.copy() if np.may_share_memory(changed, pixels) else changed
    result = Image.fromarray(changed)
    profile = image.info.get("icc_profile")
    if image.mode == "CMYK":
        result = convert_by_profile(result, "CMYK", profile)
    elif image.mode in ("YCbCr", "HSV", "LAB", "I"):
        result = result.convert(image.mode)
    result.info = {key: value for key, value in image.info.items() if key != "transparency"}
    return result


def cropped(image: Pixels | Image.Image, region: Region) -> Pixels | Image.Image:
    """The region of an array or a PIL image, as it is stored."""
    if isinstance(image, Image.Image):
        region.check_inside(*image.size, "image")
        return image.crop((region.x, region.y, region.x + region.width, region.y + region.height))
    region.check_inside(image.shape[1], image.shape[0], "image")
    return region.cut(image)


def to_pixels(image: ImageLike) -> Pixels:
    """The checked pixels of an array, a PIL image (as stored) or a photo's path (upright)."""
    if isinstance(image, str) and is_url(image):
        raise UsageError(
            f"{stream_name(image)}: an address, where a picture is expected; "
            "unmurk.restore_frames and unmurk.detect_frames read streams"
        )
    if isinstance(image, str | os.PathLike):
        return read_still(image)
    if isinstance(image, Image.Image):
        image = pixels_of_pil(image)
    if not isinstance(image, np.ndarray):
        raise UsageError(f"expected an array, a PIL image or a path, not {type(image).__name__}")
    if image.ndim not in (2, 3) or image.size == 0 or channel_count(image) > 4:
        raise UsageError(f"expected shape [H,W] or [H,W,C] with 1 to 4 channels, not {image.shape}")
    if image.dtype.kind == "f":
        low, high = image.min(), image.max()
        # Resampling overshoots a little; far outside means another scale. NaN fails here too.
        if not (low >= -0.5 and high <= 1.5):
            raise UsageError(f"float pixels must lie in 0..1, not {low:g}..{high:g}")
    elif image.dtype.kind != "u" or image.itemsize > 2:
        raise UsageError(f"expected uint8, uint16 or float pixels, not {image.dtype}")
    return image
