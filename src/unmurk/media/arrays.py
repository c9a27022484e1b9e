"""Pictures as callers hold them (arrays, PIL images, paths), turned into pixels and back."""

from __future__ import annotations

import io
import os
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from unmurk.errors import UsageError
from unmurk.media.addresses import is_url, stream_name

Pixels: TypeAlias = NDArray[Any]
"""[H,W] or [H,W,C], C being 1 grey, 2 grey+alpha, 3 RGB or 4 RGBA; uint8, uint16 or float 0..1."""
Rgb8: TypeAlias = NDArray[np.uint8]
ImageLike: TypeAlias = Pixels | Image.Image | str | os.PathLike[str]

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_STRIP_PIXELS = 1 << 16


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


def to_pixels(image: ImageLike) -> Pixels:
    """The checked pixels of an array, a PIL image (as stored) or a photo's path (upright)."""
    if isinstance(image, str) and is_url(image):
        raise UsageError(
            f"{stream_name(image)}: an address, where a picture is expected; "
            "unmurk.restore_frames and unmurk.detect_frames read streams"
        )
    if isinstance(image, str | os.PathLike):
        from unmurk.media.photos import read_still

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


def channel_count(pixels: Pixels) -> int:
    return 1 if pixels.ndim == 2 else int(pixels.shape[2])


def has_alpha(pixels: Pixels) -> bool:
    return channel_count(pixels) in (2, 4)


def full_scale(pixels: Pixels) -> int:
    """The value of white."""
    return 1 if pixels.dtype.kind == "f" else (1 << 8 * pixels.itemsize) - 1


def colour_of(pixels: Pixels) -> Pixels:
    """Contiguous [H,W,3] in uint8, uint16 or float32; not copied if it already is that."""
    planes = np.atleast_3d(pixels)
    dtype = np.float32 if pixels.dtype.kind == "f" else pixels.dtype.newbyteorder("=")
    if planes.strides[1:] == (3 * planes.itemsize, planes.itemsize) and planes.shape[2] == 3:
        return np.ascontiguousarray(planes, dtype)
    colour = np.empty((*planes.shape[:2], 3), dtype)
    _copy_channels(planes, (0, 1, 2) if planes.shape[2] >= 3 else (0, 0, 0), colour)
    return colour


def _copy_channels(source: Pixels, channels: tuple[int, ...], target: Pixels) -> None:
    """One at a time, since NumPy is several times slower when its inner loop is three long."""
    for rows in _strips(*target.shape[:2]):
        for place, channel in enumerate(channels):
            target[rows, :, place] = source[rows, :, channel]


def with_colour(pixels: Pixels, colour: Pixels) -> Pixels:
    """`colour` [H,W,3] in the shape and dtype of `pixels`, whose alpha it takes."""
    channels = channel_count(pixels)
    if channels == 3:
        return colour.astype(pixels.dtype, copy=False)
    result = pixels.copy()
    planes = np.atleast_3d(result)
    if channels == 4:
        _copy_channels(colour, (0, 1, 2), planes)
        return result
    rounding = 0 if pixels.dtype.kind == "f" else 0.5
    for rows in _strips(*pixels.shape[:2]):
        planes[rows, :, 0] = colour[rows].astype(np.float32) @ _LUMA + rounding
    return result


def to_uint8(pixels: Pixels) -> Rgb8:
    if pixels.dtype == np.uint8:
        return pixels
    result = np.empty(pixels.shape, np.uint8)
    scale = np.float32(255 / full_scale(pixels))
    for rows in _strips(*pixels.shape[:2]):
        result[rows] = (pixels[rows] * scale + 0.5).clip(0, 255)
    return result


def turn_upright(pixels: Pixels, orientation: int) -> Pixels:
    """Undo an orientation, as EXIF numbers them."""
    if orientation not in range(2, 9):
        return pixels
    import cv2

    if orientation > 4:
        pixels = cv2.transpose(pixels)
    axis = {2: 1, 6: 1, 3: -1, 7: -1, 4: 0, 8: 0}.get(orientation)
    return pixels if axis is None else cv2.flip(pixels, axis, pixels if orientation > 4 else None)


def pixels_of_pil(image: Image.Image) -> Pixels:
    """The pixels of a PIL image of any mode, as it is stored."""
    if image.mode == "I" or image.mode.startswith("I;16"):
        return np.asarray(image).clip(0, 65535).astype(np.uint16)
    if image.mode == "CMYK":
        image = convert_by_profile(image, "RGB", image.info.get("icc_profile"))
    elif image.mode != "F":
        mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
        mode += "A" if image.has_transparency_data else ""
        image = image if image.mode == mode else image.convert(mode)
    width, height = image.size
    if width * height <= _STRIP_PIXELS:
        return np.array(image)
    # In one go, Pillow would hold two more copies of the whole picture.
    corner = np.asarray(image.crop((0, 0, 1, 1)))
    pixels = np.empty((height, width, *corner.shape[2:]), corner.dtype)
    for rows in _strips(height, width):
        pixels[rows] = np.asarray(image.crop((0, rows.start, width, rows.stop)))
    return pixels


def convert_by_profile(image: Image.Image, mode: str, cmyk_profile: bytes | None) -> Image.Image:
    """Convert between sRGB and CMYK, through the print profile if there is one."""
    if not cmyk_profile or cmyk_profile[16:20] != b"CMYK":
        return image.convert(mode)
    from PIL import ImageCms

    screen, press = (
        ImageCms.createProfile("sRGB"),
        ImageCms.getOpenProfile(io.BytesIO(cmyk_profile)),
    )
    converted = ImageCms.profileToProfile(
        image,
        screen if mode == "CMYK" else press,
        press if mode == "CMYK" else screen,
        renderingIntent=ImageCms.Intent.RELATIVE_COLORIMETRIC,
        outputMode=mode,
        flags=ImageCms.Flags.BLACKPOINTCOMPENSATION,
    )
    assert converted is not None
    return converted


def _strips(height: int, width: int) -> list[slice]:
    step = max(1, _STRIP_PIXELS // width)
    return [slice(top, min(top + step, height)) for top in range(0, height, step)]
