"""Merging several frames of one scene into a picture with less noise.

Each pixel of the result is a weighted mean of recorded pixels, so nothing is invented.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from unmurk.concurrency.scheduler import in_parallel
from unmurk.image import alignment
from unmurk.image.alignment import Warp
from unmurk.image.pixels import Pixels, full_scale
from unmurk.media.excerpt import Region

# A difference counts in full up to the first of these, in standard deviations of the noise.
_MATCH, _MISMATCH = 1.8, 3.0
_SCALES = (1.0, 2.5)  # Blurs: the first shows a small object, and the second a faint one.
_MIN_NOISE = 0.3 / 255
_EDGE_TOLERANCE = 0.1  # In pixels. Aliasing and compression make edges differ, even if aligned.
_MIN_MATCHING_SHARE = 0.2
_MAX_COARSE_NOISE = 0.6  # As a share of the fine noise. Any more is a mismatch.
_MAX_FOLLOWED_PIXELS = 480 * 360  # A larger region is followed at a smaller scale.
_MAX_FITS = 4
_MAX_GAIN = 1.25
_MAX_SAMPLES = 100_000
_CHROMA = np.array([[0.5, -0.4187, -0.0813], [-0.1687, -0.3313, 0.5]])  # Cr and Cb from RGB.


class Stacked(NamedTuple):
    pixels: Pixels
    """uint16 [H,W,3], which holds the precision that averaging gains."""
    frame_count: int
    """How many frames matched, the reference included."""


def stack(frames: Sequence[Callable[[], Pixels]], reference: int, region: Region) -> Stacked:
    """Merge `region` of the frame numbered `reference` with the same thing in the other frames.

    Each of `frames` is a function that gives RGB pixels, so that few are in memory at once.
    """
    base = _floats(region.cut(frames[reference]()))
    template = _Template(_grey(base))

    def follow_through(numbers: range) -> dict[int, tuple[Warp, Pixels]]:
        follow = _Follower(template, region)
        return {number: follow(_floats(_grey(frames[number]()))) for number in numbers}

    directions = range(reference - 1, -1, -1), range(reference + 1, len(frames))
    earlier, later = in_parallel(follow_through, directions)
    followed = earlier | later
    spreads = [spread for _, spread in followed.values()]
    # The frames that match best tell how much of a difference is noise.
    noise = np.quantile(spreads or [np.zeros(2)], 0.25, axis=0, method="lower")
    total, weights, count = base.copy(), np.ones(base.shape[:2], np.float32), 1
    for number, (warp, _) in followed.items():
        pixels = _floats(frames[number]())
        seen = alignment.warped(pixels, warp, base.shape)
        seen *= template.gain(_grey(seen))
        weight = template.weights(template.differences(_grey(seen)), noise)
        weight = np.minimum(weight, _colour_weights(base - seen, noise[-1]))
        weight *= alignment.covered(pixels, warp, base.shape)
        if weight.mean() >= _MIN_MATCHING_SHARE:
            cv2.accumulateProduct(seen, cv2.merge([weight] * 3), total)
            weights += weight
            count += 1
    mean = total / weights[..., None]
    return Stacked((mean.clip(0, 1) * 65535 + 0.5).astype(np.uint16), count)


class _Template:
    """The brightness of the reference's region, against which other frames are compared."""

    def __init__(self, grey: Pixels) -> None:
        self.grey, self._levels = grey, _local_levels(grey)
        self._slacks = [_EDGE_TOLERANCE * _slope(_blur(grey, scale)) for scale in _SCALES]

    def gain(self, grey: Pixels) -> float:
        """The factor that undoes a change of exposure or the flicker of a lamp."""
        ratio = np.median(self._levels / _local_levels(grey))
        return float(np.clip(ratio, 1 / _MAX_GAIN, _MAX_GAIN))

    def differences(self, grey: Pixels) -> list[Pixels]:
        difference = self.grey - grey * self.gain(grey)
        return [_blur(difference, scale) for scale in _SCALES]

    def weights(self, differences: Sequence[Pixels], noise: Pixels) -> Pixels:
        limits = (
            slack + spread for slack, spread in zip(self._slacks, noise.tolist(), strict=True)
        )
        return _weights([each / limit for each, limit in zip(differences, limits, strict=True)])


class _Follower:
    """Finds the region in each of the frames that lead away from the reference, in turn."""

    def __init__(self, template: _Template, region: Region) -> None:
        self._template = template
        self._step = math.ceil(math.sqrt(template.grey.size / _MAX_FOLLOWED_PIXELS))
        self._small = _Template(alignment.shrunk(template.grey, self._step))
        self._warp = self._before = alignment.shift(region.x / self._step, region.y / self._step)

    def __call__(self, grey: Pixels) -> tuple[Warp, Pixels]:
        """Where the region is in a whole frame, and how much it differs there at each scale."""
        template, small = self._small, alignment.shrunk(grey, self._step)
        # Half of the last move is expected again: a car keeps its course, but a hand shakes.
        guess = alignment.shift(*(self._warp - self._before)[:2, 2] / 2) @ self._warp
        warp = alignment.search(template.grey, small, guess)
        mask = np.ones_like(template.grey, np.uint8)
        # Whatever moves by itself pulls at a fit, and is left out of the next one.
        for _ in range(_MAX_FITS):
            warp = alignment.refine(template.grey, small, warp, mask)
            differences = template.differences(alignment.warped(small, warp, mask.shape))
            noise, share = _noise(differences, mask), mask.mean()
            mask = (template.weights(differences, noise) > 0.5).astype(np.uint8)
            if abs(mask.mean() - share) < 0.01:
                break
        self._before, self._warp = self._warp, warp
        if self._step > 1:
            warp, shape = alignment.enlarged(warp, self._step), self._template.grey.shape
            differences = self._template.differences(alignment.warped(grey, warp, shape))
            noise = _noise(differences, cv2.resize(mask, shape[::-1]))
        return warp, noise


def _noise(differences: Sequence[Pixels], mask: Pixels) -> Pixels:
    """The standard deviation of the noise in a difference at each scale, judged under `mask`."""
    chosen = _sampled(mask) > 0 if _sampled(mask).any() else ...
    fine, coarse = (_spread(_sampled(each)[chosen]) for each in differences)
    noise: Pixels = np.maximum([fine, min(coarse, _MAX_COARSE_NOISE * fine)], _MIN_NOISE)
    return noise


def _spread(values: Pixels) -> float:
    """A standard deviation that ignores outliers."""
    return 1.48 * float(np.median(np.abs(values)))


def _colour_weights(difference: Pixels, min_noise: float) -> Pixels:
    blurred = (_blur(cv2.transform(difference, row[None]), _SCALES[-1]) for row in _CHROMA)
    return _weights([tint / max(_spread(_sampled(tint)), float(min_noise)) for tint in blurred])


def _weights(deviations: Sequence[Pixels]) -> Pixels:
    """How far each pixel matches, in 0..1, given two differences in standard deviations."""
    worst = np.maximum(*map(np.square, deviations))
    # The blur closes the gaps inside a moving thing, where it happens to equal the background.
    weights: Pixels = (_MISMATCH - np.sqrt(_blur(worst, 1.5))) / (_MISMATCH - _MATCH)
    return weights.clip(0, 1)


def _local_levels(grey: Pixels) -> Pixels:
    levels: Pixels = _sampled(cv2.blur(grey, (9, 9))).clip(0) + 1e-3
    return levels


def _slope(values: Pixels) -> Pixels:
    across, down = (cv2.Sobel(values, -1, dx, 1 - dx, scale=1 / 8) for dx in (1, 0))
    return cv2.magnitude(across, down)


def _sampled(values: Pixels) -> Pixels:
    step = 1 + int((values.size / _MAX_SAMPLES) ** 0.5)
    return values[::step, ::step]


def _blur(values: Pixels, sigma: float) -> Pixels:
    side = 2 * math.ceil(2.5 * sigma) + 1
    return cv2.GaussianBlur(values, (side, side), sigma)


def _floats(pixels: Pixels) -> Pixels:
    floats: Pixels = np.multiply(pixels, 1 / full_scale(pixels), dtype=np.float32)
    return floats


def _grey(rgb: Pixels) -> Pixels:
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
