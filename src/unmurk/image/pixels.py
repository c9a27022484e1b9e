"""Arrays of pixels: their channels, depth and orientation, and conversions between them."""

from __future__ import annotations

import io
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Pixels: TypeAlias = NDArray[Any]
"""[H,W] or [H,W,C], C being 1 grey, 2 grey+alpha, 3 RGB or 4 RGBA; uint8, uint16 or float 0..1."""
Rgb8: TypeAlias = NDArray[np.uint8]

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_STRIP_PIXELS = 1 << 16


def channel_count(pixels: Pixels) -> int:
    return 1 if pixels.ndim == 2 else int(pixels.shape[2])


def has_alpha(pixels: Pixels) -> bool:
    return channel_count(pixels) in (2, 4)


def full_scale(pixels: Pixels) -> int:
    """The value of white in the dtype of `pixels`."""
    return 1 if pixels.dtype.kind == "f" else (1 << 8 * pixels.itemsize) - 1


def colour_of(pixels: Pixels) -> Pixels:
    """The colour as contiguous [H,W,3] in uint8, uint16 or float32, copied only if need be."""
    planes = np.atleast_3d(pixels)
    dtype = np.float32 if pixels.dtype.kind == "f" else pixels.dtype.newbyteorder("=")
    if planes.strides[1:] == (3 * planes.itemsize, planes.itemsize) and planes.shape[2] == 3:
        return np.ascontiguousarray(planes, dtype)
    colour = np.empty((*planes.shape[:2], 3), dtype)
    _copy_channels(planes, (0, 1, 2) if planes.shape[2] >= 3 else (0, 0, 0), colour)
    return colour


def _copy_channels(source: Pixels, channels: tuple[int, ...], target: Pixels) -> None:
    """Copy channels one at a time, as NumPy is several times slower on inner loops of three."""
    for rows in _strips(*target.shape[:2]):
        for place, channel in enumerate(channels):
            target[rows, :, place] = source[rows, :, channel]


def with_colour(pixels: Pixels, colour: Pixels) -> Pixels:
    """Put `colour` [H,W,3] into the shape and dtype of `pixels`, whose alpha it takes."""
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


def unpremultiply(pixels: Pixels) -> None:
    """Divide the colour by the alpha, in place."""
    white, rounding = full_scale(pixels), 0 if pixels.dtype.kind == "f" else 0.5
    for rows in _strips(*pixels.shape[:2]):
        gain = white / np.maximum(pixels[rows, :, -1:], np.float32(1e-6))
        pixels[rows, :, :-1] = (pixels[rows, :, :-1] * gain + rounding).clip(0, white)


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


def cmyk_to_rgb(inks: Pixels, profile: bytes | None) -> Pixels:
    image = Image.frombytes("CMYK", (inks.shape[1], inks.shape[0]), inks.tobytes())
    return pixels_of_pil(convert_by_profile(image, "RGB", profile))


def rgb_to_cmyk(pixels: Pixels, profile: bytes | None) -> Pixels:
    return np.asarray(convert_by_profile(Image.fromarray(pixels), "CMYK", profile))


def _strips(height: int, width: int) -> list[slice]:
    step = max(1, _STRIP_PIXELS // width)
    return [slice(top, min(top + step, height)) for top in range(0, height, step)]


def to_planes(batch: Rgb8) -> NDArray[np.float32]:
    """Convert uint8 [N,H,W,3] to what a network takes: float32 [N,3,H,W] in 0..1."""
    planes = np.ascontiguousarray(batch.transpose(0, 3, 1, 2))
    return np.multiply(planes, 1 / 255, dtype=np.float32)
