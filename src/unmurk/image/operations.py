"""Resizing and blending arrays of pixels."""

import cv2
import numpy as np

from unmurk.image.pixels import Pixels, full_scale


def resize(values: Pixels, height: int, width: int) -> Pixels:
    """Resize [H,W] or [H,W,C], averaging when shrinking and interpolating when enlarging."""
    if values.shape[:2] == (height, width):
        return values
    shrinking = height * width < values.shape[0] * values.shape[1]
    method = cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR
    return cv2.resize(values, (width, height), interpolation=method)


def shrink(values: Pixels, long_side: int) -> Pixels:
    """Scale down, never up, until the longer side is `long_side`."""
    height, width = values.shape[:2]
    scale = min(1.0, long_side / max(height, width))
    return resize(values, max(1, round(height * scale)), max(1, round(width * scale)))


def blend(pixels: Pixels, restored: Pixels, strength: float) -> Pixels:
    """Mix two pictures, from `pixels` at strength 0 to `restored` at 1."""
    return (
        restored if strength == 1 else cv2.addWeighted(pixels, 1 - strength, restored, strength, 0)
    )


def as_picture(values: Pixels, like: Pixels) -> Pixels:
    """Turn floats in 0..1, with one channel or three, into the shape and dtype of `like`."""
    levels = np.fmin(np.fmax(resize(values, *like.shape[:2]), 0), 1) * full_scale(like)
    levels = levels if like.dtype.kind == "f" else np.rint(levels, out=levels)
    return np.broadcast_to(np.atleast_3d(levels), like.shape).astype(like.dtype, order="C")
