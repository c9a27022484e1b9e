"""Merging several frames of one scene into a picture with less noise.

Each pixel of the result is a weighted mean of recorded pixels, so nothing is invented.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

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
_MAX_FITS = 4
_MAX_GAIN = 1.25
_MAX_SAMPLES = 100_000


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
    warps, noise = _track(frames, reference, region, base)
    total, weights, count = base.copy(), np.ones(base.shape[:2], np.float32), 1
    for number, warp in warps.items():
        seen, weight = _compare(base, _floats(frames[number]()), warp, noise)
        if weight.mean() >= _MIN_MATCHING_SHARE:
            total += seen * weight[..., None]
            weights += weight
            count += 1
    mean = total / weights[..., None]
    return Stacked((mean.clip(0, 1) * 65535 + 0.5).astype(np.uint16), count)


def _track(
    frames: Sequence[Callable[[], Pixels]], reference: int, region: Region, base: Pixels
) -> tuple[dict[int, Warp], Pixels]:
    """Follow the region both ways from the reference. Also gives the noise at each scale."""
    template, warps, spreads = _grey(base), {}, []
    for numbers in (range(reference - 1, -1, -1), range(reference + 1, len(frames))):
        before = warp = alignment.shift(region.x, region.y)
        for number in numbers:
            grey = _grey(_floats(frames[number]()))
            # Half of the last step is expected again: a car keeps its course, but a hand shakes.
            before, guess = warp, alignment.shift(*(warp - before)[:2, 2] / 2) @ warp
            warp, mask = alignment.search(template, grey, guess), None
            # Whatever moves by itself pulls at a fit, and is left out of the next one.
            for _ in range(_MAX_FITS):
                warp = alignment.refine(template, grey, warp, mask)
                differences = _differences(template, alignment.warped(grey, warp, base.shape))
                spread = _spreads(differences, mask)
                spread[1] = min(spread[1], _MAX_COARSE_NOISE * spread[0])
                earlier, mask = mask, _weights(differences, spread, template) > 0.5
                if abs(mask.mean() - (1 if earlier is None else earlier.mean())) < 0.01:
                    break
            warp = warps[number] = warp / warp[2, 2]
            spreads.append(spread)
    return warps, np.quantile(spreads or [np.zeros(2)], 0.25, axis=0, method="lower")


def _compare(base: Pixels, pixels: Pixels, warp: Warp, noise: Pixels) -> tuple[Pixels, Pixels]:
    """The region as `pixels` show it, and how far each of its pixels matches `base`, in 0..1."""
    seen, template = alignment.warped(pixels, warp, base.shape, cv2.INTER_LANCZOS4), _grey(base)
    seen *= _gain(template, _grey(seen))
    weight = _weights(_differences(template, _grey(seen)), noise, template)
    tints = [_blur(tint, _SCALES[-1]) for tint in cv2.split(_chroma(base - seen))]
    weight = np.minimum(weight, _weights(tints, np.maximum(_spreads(tints), noise[-1]), None))
    return seen, weight * alignment.covered(pixels, warp, base.shape)


def _gain(template: Pixels, grey: Pixels) -> float:
    """The factor that undoes a change of exposure or the flicker of a lamp."""
    ratios = (_sampled(_blur(template, 3)) + 1e-3) / (_sampled(_blur(grey, 3)).clip(0) + 1e-3)
    return float(np.clip(np.median(ratios), 1 / _MAX_GAIN, _MAX_GAIN))


def _differences(template: Pixels, grey: Pixels) -> list[Pixels]:
    difference = template - grey * _gain(template, grey)
    return [_blur(difference, scale) for scale in _SCALES]


def _spreads(differences: Sequence[Pixels], mask: Pixels | None = None) -> Pixels:
    """The standard deviation of each difference, whatever lies in under half of the picture."""
    chosen = _sampled(mask) if mask is not None and _sampled(mask).any() else ...
    return np.array([1.48 * np.median(np.abs(_sampled(each)[chosen])) for each in differences])


def _weights(differences: Sequence[Pixels], noise: Pixels, template: Pixels | None) -> Pixels:
    worst = np.zeros_like(differences[0])
    for difference, spread, scale in zip(differences, noise.tolist(), _SCALES, strict=True):
        slack = 0 if template is None else _EDGE_TOLERANCE * _slope(_blur(template, scale))
        worst = np.maximum(worst, np.abs(difference) / (max(spread, _MIN_NOISE) + slack))
    # The blur closes the gaps inside a moving thing, where it happens to equal the background.
    weights: Pixels = (_MISMATCH - np.sqrt(_blur(worst**2, 1.5))) / (_MISMATCH - _MATCH)
    return weights.clip(0, 1)


def _slope(values: Pixels) -> Pixels:
    across, down = (cv2.Sobel(values, -1, dx, 1 - dx, scale=1 / 8) for dx in (1, 0))
    return cv2.magnitude(across, down)


def _sampled(values: Pixels) -> Pixels:
    step = 1 + int((values.size / _MAX_SAMPLES) ** 0.5)
    return values[::step, ::step]


def _blur(values: Pixels, sigma: float) -> Pixels:
    return cv2.GaussianBlur(values, (0, 0), sigma)


def _floats(pixels: Pixels) -> Pixels:
    floats: Pixels = np.multiply(pixels, 1 / full_scale(pixels), dtype=np.float32)
    return floats


def _grey(rgb: Pixels) -> Pixels:
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)


def _chroma(rgb: Pixels) -> Pixels:
    chroma: Pixels = cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb)[..., 1:] - np.float32(0.5)
    return chroma
