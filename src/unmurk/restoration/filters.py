"""The filters that the classical methods share. Maps are [H,W]."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from unmurk.image.operations import resize
from unmurk.image.pixels import Pixels, full_scale

Map = NDArray[np.floating[Any]]  # float32 in practice


class Recovered(NamedTuple):
    restored: Pixels
    transmission: Map


def window_min(values: NDArray[Any], size: int) -> NDArray[Any]:
    """The least value in the size × size window around each pixel."""
    return cv2.erode(values, np.ones((size, size), np.uint8))


def window_max(values: NDArray[Any], size: int) -> NDArray[Any]:
    """The greatest value in the size × size window around each pixel."""
    return cv2.dilate(values, np.ones((size, size), np.uint8))


def guided_filter(guide: Map, source: Map, radius: int, epsilon: float) -> Map:
    """Smooth `source` while giving it the edges of `guide` (He, Sun and Tang, 2010).

    `source` may be smaller than `guide`. The filter is then fitted at the size of `source`, in
    whose pixels `radius` counts, and only two maps of the guide's size are ever made.
    """

    def mean(values: Map) -> Map:
        return np.asarray(cv2.blur(values, (2 * radius + 1,) * 2, borderType=cv2.BORDER_REFLECT))

    small_guide = resize(guide, *source.shape)
    guide_mean, source_mean = mean(small_guide), mean(source)
    variance = mean(small_guide * small_guide) - guide_mean * guide_mean
    slope = (mean(small_guide * source) - guide_mean * source_mean) / (variance + epsilon)
    offset = source_mean - slope * guide_mean

    filtered = resize(mean(slope), *guide.shape)
    filtered *= guide
    filtered += resize(mean(offset), *guide.shape)
    return filtered


def recover(pixels: Pixels, light: Map, transmission: Map) -> Recovered:
    """Solve I = J·t + A·(1 − t) for J, in the dtype of `pixels`. `light` is A, [3] in 0..1."""
    white = full_scale(pixels)
    light, rounding = light * white, 0 if pixels.dtype.kind == "f" else 0.5
    restored = np.empty_like(pixels)
    for top in range(0, len(pixels), 64):  # In strips, which stay in the cache.
        rows = slice(top, top + 64)
        radiance = (pixels[rows] - light) / transmission[rows, :, None] + (light + rounding)
        restored[rows] = radiance.clip(0, white)
    return Recovered(restored, transmission)
