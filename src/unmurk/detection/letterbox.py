"""Fitting a picture into a detector's input, and finding its boxes' way back."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

STRIDE = 32
PADDING = 114
MAX_SIZE = 4096


@dataclass(frozen=True)
class Placement:
    """Where a picture lies on the detector's canvas. Sizes are (width, height)."""

    source: tuple[int, int]
    scaled: tuple[int, int]
    canvas: tuple[int, int]

    @property
    def corner(self) -> tuple[int, int]:
        return (self.canvas[0] - self.scaled[0]) // 2, (self.canvas[1] - self.scaled[1]) // 2

    def to_source(self, xyxy: NDArray[np.float32]) -> NDArray[np.float32]:
        """Boxes on the canvas as boxes within the source."""
        points = (xyxy.reshape(-1, 2) - self.corner) * np.divide(self.source, self.scaled)
        return np.asarray(points.clip(0, self.source), np.float32).reshape(-1, 4)


def place(width: int, height: int, size: int | tuple[int, int]) -> Placement:
    """One number is the long side, on the smallest canvas that holds it; two are the canvas."""
    room = (size, size) if isinstance(size, int) else size
    scale = min(room[0] / width, room[1] / height)
    scaled = max(1, round(width * scale)), max(1, round(height * scale))
    snug = -(-scaled[0] // STRIDE) * STRIDE, -(-scaled[1] // STRIDE) * STRIDE
    return Placement((width, height), scaled, snug if isinstance(size, int) else size)


def letterbox(
    rgb: NDArray[np.uint8], size: int | tuple[int, int] = 640
) -> tuple[NDArray[np.uint8], Placement]:
    """`rgb` [H, W, 3], scaled and centred on a grey canvas."""
    placement = place(rgb.shape[1], rgb.shape[0], size)
    return pad(resize(rgb, placement.scaled), placement), placement


def resize(rgb: NDArray[np.uint8], size: tuple[int, int]) -> NDArray[np.uint8]:
    """Scale to (width, height). Halving first averages noise away, at a fraction of the cost of
    OpenCV's area filter at other ratios."""
    while rgb.shape[1] > 2 * size[0] and rgb.shape[0] > 2 * size[1]:
        half = rgb.shape[1] // 2, rgb.shape[0] // 2
        rgb = np.asarray(cv2.resize(rgb, half, interpolation=cv2.INTER_LINEAR))
    return np.asarray(cv2.resize(rgb, size, interpolation=cv2.INTER_LINEAR))


def pad(scaled: NDArray[np.uint8], placement: Placement) -> NDArray[np.uint8]:
    (left, top), (width, height) = placement.corner, placement.scaled
    canvas = np.full((placement.canvas[1], placement.canvas[0], 3), PADDING, np.uint8)
    canvas[top : top + height, left : left + width] = scaled
    return canvas
