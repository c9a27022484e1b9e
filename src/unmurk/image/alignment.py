"""Finding a region of one picture in another, to a fraction of a pixel."""

import math
from contextlib import suppress

import cv2
import numpy as np

from unmurk.image.pixels import Pixels

Warp = Pixels
"""A 3×3 matrix that takes a pixel of the region to its place in a whole picture."""

_MAX_SEARCHED_PIXELS = 160 * 120
_MIN_REACH = 24  # In pixels, from where the region is expected.
_MIN_SIDE = 8
_SMOOTHING = 1.0  # Without it, a fit prefers half-pixel shifts, whose interpolation hides noise.
_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-5)
# The squared error, in units of one pixel's, that each further parameter of a fit must remove.
_COST_OF_PARAMETER = 60
_MOTIONS = {cv2.MOTION_TRANSLATION: 2, cv2.MOTION_AFFINE: 6, cv2.MOTION_HOMOGRAPHY: 8}


def shift(x: float, y: float) -> Warp:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], np.float64)


def warped(pixels: Pixels, warp: Warp, shape: tuple[int, ...]) -> Pixels:
    """The region of this `shape`, as `pixels` show it. Their edge is repeated beyond them."""
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(pixels, warp, shape[1::-1], None, flags, cv2.BORDER_REPLICATE)


def covered(pixels: Pixels, warp: Warp, shape: tuple[int, ...]) -> Pixels:
    """A mask of the part of the region that lies inside `pixels`."""
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(np.ones(pixels.shape[:2], np.uint8), warp, shape[1::-1], None, flags)


def search(template: Pixels, grey: Pixels, guess: Warp) -> Warp:
    """`guess`, shifted to where the float32 `template` best matches the picture `grey`."""
    height, width = template.shape
    step = math.ceil(math.sqrt(template.size / _MAX_SEARCHED_PIXELS))
    reach = math.ceil(max(_MIN_REACH, min(height, width) / 3, max(height, width) / 6) / step) * step
    around = warped(grey, guess @ shift(-reach, -reach), (height + 2 * reach, width + 2 * reach))
    scores = cv2.matchTemplate(_coarse(around, step), _coarse(template, step), cv2.TM_CCOEFF_NORMED)
    # Where there is little to go by, the nearer of two matches wins.
    rows, columns = np.indices(scores.shape) - reach // step
    scores -= 0.03 * np.hypot(rows, columns) * step / reach
    best = np.unravel_index(scores.argmax(), scores.shape)
    return guess @ shift(columns[best] * step, rows[best] * step)


def refine(template: Pixels, grey: Pixels, guess: Warp, mask: Pixels) -> Warp:
    """`guess`, improved by the simplest motion that explains the pixels under `mask`.

    The motions are a shift, an affine map and a homography, each fitted by enhanced correlation.
    """
    if min(template.shape) < _MIN_SIDE:
        return guess
    valid = covered(grey, guess, template.shape) * mask
    target, seen = _coarse(template, 1), _coarse(warped(grey, guess, template.shape), 1)
    best, least, count = np.eye(3, dtype=np.float32), math.inf, max(1, int(valid.sum()))
    for motion, parameters in _MOTIONS.items():
        fit = best.copy()
        with suppress(cv2.error):  # It does not converge on a picture that is flat, or unrelated.
            rows = fit if motion == cv2.MOTION_HOMOGRAPHY else fit[:2]
            match, rows[:] = cv2.findTransformECC(target, seen, rows, motion, _CRITERIA, valid, 1)
            cost = math.log(max(1 - match**2, 1e-9)) + _COST_OF_PARAMETER * parameters / count
            if cost < least:
                best, least = fit, cost
                continue
        break
    improved: Warp = guess @ best
    improved /= improved[2, 2]
    return improved


def enlarged(warp: Warp, step: int) -> Warp:
    """A warp that was found in pictures `shrunk` by `step`, for those at full size."""
    scale = shift((step - 1) / 2, (step - 1) / 2) @ np.diag([step, step, 1])
    whole: Warp = scale @ warp @ np.linalg.inv(scale)
    return whole


def shrunk(values: Pixels, step: int) -> Pixels:
    """The mean of each whole block of `step` × `step` values."""
    height, width = (max(1, side // step) for side in values.shape)
    whole = values[: height * step, : width * step]
    return cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)


def _coarse(values: Pixels, step: int) -> Pixels:
    return cv2.GaussianBlur(shrunk(values, step), (0, 0), _SMOOTHING)
