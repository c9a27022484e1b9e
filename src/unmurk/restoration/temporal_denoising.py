"""Averaging each frame with the earlier ones, wherever the picture stands still."""

from collections.abc import Iterable, Sequence
from itertools import chain, product

import cv2
import numpy as np

from unmurk import compiler
from unmurk.compiler import (
    FULL,
    NUMBER,
    Axis,
    FusedFunction,
    Grid,
    Plane,
    Port,
    Window,
    absolute,
    clip,
    combine,
    constant,
    lerp,
)
from unmurk.image.formats import Picture, arrays_of, format_of, with_arrays
from unmurk.image.pixels import Pixels, full_scale

BLOCK = 8
_MAX_KEPT = 0.8  # Leaves a third of the noise.
_LEVEL = 1 / 255
_MIN_NOISE = 0.5 * _LEVEL
_MAX_NOISE_IN_MOTION = 1.3 * _LEVEL
_PATCH = 64


class TemporalDenoiser:
    """A running average that starts again in every block whose change is more than noise."""

    def __init__(self) -> None:
        self._history: list[Pixels] = []
        self._kind: object = None

    def reset(self) -> None:
        self._kind = None

    def __call__(self, picture: Picture, strength: float = 1.0) -> Picture:
        """The average, from uint8 or uint16. It is overwritten by the next call.

        It has 16 bits, since brightening would make a rounding to 8 plain to see.
        """
        arrays = arrays_of(picture)
        height, width = arrays[0].shape[:2]
        if min(height, width) < 2 * BLOCK:
            return picture
        if self._kind == (kind := (format_of(picture), height, width)):
            self._average_in(arrays, strength)
        else:
            self._kind, self._camera_motion = kind, 0.0
            self._history = [array * np.uint16(65535 // full_scale(array)) for array in arrays]
            self._kept = np.zeros((-(-height // BLOCK), -(-width // BLOCK)), np.float32)
        return with_arrays(picture, self._history)

    def _average_in(self, arrays: Sequence[Pixels], strength: float) -> None:
        blocks = [BLOCK * len(array) // len(arrays[0]) for array in arrays]
        parts = list(zip(arrays, self._history, blocks, strict=True))
        measures = np.empty((len(parts), *self._kept.shape, 4), np.float32)
        for (now, past, block), found in zip(parts, measures, strict=True):
            _measure([now, past], found, block)
        # Luma's and chroma's add up to about what red, green or blue would show.
        change, roughness, shift, tint = cv2.split(measures.sum(0))

        # Change measures the noise unless the camera moves, and roughness unless there is detail.
        noise = max(min(_typical(change), 1.6 * _typical(roughness)), _MIN_NOISE)
        # Fine detail that slides across the frame looks just like heavy noise.
        is_sliding = noise > _MAX_NOISE_IN_MOTION and _is_sliding(self._history[0], arrays[0])
        self._camera_motion = max(float(is_sliding), 0.85 * self._camera_motion)
        noise -= self._camera_motion * max(noise - _MAX_NOISE_IN_MOTION, 0)
        changes = measures[:, ::4, ::4, 0].mean((1, 2)) + 1e-9
        noises = [max(noise * share, _MIN_NOISE) for share in (changes / changes.sum()).tolist()]
        # A block's mean is far steadier than its pixels, so it gives faint movement away.
        # Codecs leave colour patchy, so that gets more room.
        moved = np.maximum(_unusual(shift, noises[0]), _unusual(tint, 1.4 * noise))
        still = np.minimum((2.4 - change / noise) / 0.8, 2.7 - moved).clip(0, 1)
        # Movement spreads over neighbouring blocks; a lone doubtful block is more likely noise.
        around = cv2.blur(still, (3, 3))
        still = np.minimum(still, around * around * around)
        self._kept = np.minimum(1 / (2 - self._kept), _MAX_KEPT) * still

        weights = self._kept * strength
        for (now, past, block), own_noise in zip(parts, noises, strict=True):
            _blend([now, past, weights], past, block, number=1 / own_noise)


def _unusual(shift: Pixels, noise: float) -> Pixels:
    """Blocks' shifts, in units of those that noise causes."""
    return shift / min(max(2.2 * _typical(shift), 0.25 * noise), 0.55 * noise)


def _is_sliding(history: Pixels, pixels: Pixels) -> bool:
    """Whether at least three of six patches match the history clearly better when shifted."""
    height, width = pixels.shape[:2]
    rows, columns = min(_PATCH, height // 2), min(_PATCH, width // 3)
    tops = [height * n // 4 - rows // 2 for n in (1, 3)]
    lefts = [width * n // 6 - columns // 2 for n in (1, 3, 5)]
    slid = 0
    for top, left in product(tops, lefts):
        # Green, or luma.
        patch = np.s_[top : top + rows, left : left + columns, 1][: pixels.ndim]
        before, now = (each[patch] / np.float32(full_scale(each)) for each in (history, pixels))
        across, down = map(round, cv2.phaseCorrelate(before, now)[0])
        if (across or down) and abs(across) < columns / 2 and abs(down) < rows / 2:
            shared = np.s_[max(down, 0) : rows + down, max(across, 0) : columns + across]
            shifted = np.roll(before, (down, across), (0, 1))
            slid += (now - shifted)[shared].var() < 0.8 * (now - before)[shared].var()
    return slid >= 3


def _typical(measure: Pixels) -> float:
    """The median, without the blocks that clipping or the codec has frozen."""
    values = measure[::2, ::2]
    values = values[values > 0.02 * _LEVEL]
    return float(np.partition(values, len(values) // 2)[len(values) // 2]) if len(values) else 0.0


@FusedFunction
def _measure(now: Port, past: Port, block: int) -> list[Plane]:
    """Each block's change and curvature, and the shifts of its mean light and mean tint."""
    rows = Window(rows=tuple(range(block)), step=(block, 1))
    four_rows = rows._replace(rows=rows.rows[:: block // 4])

    def mean(values: Iterable[Plane]) -> Plane:
        along = Window(columns=tuple(range(block)), step=(1, block))
        return compiler.pool(combine("mean", values), "mean", along)

    changes = [
        compiler.taps(new - old, rows) for new, old in zip(now.read(), past.read(), strict=True)
    ]
    change = mean(map(absolute, chain(*changes)))
    # Scaled to match the change where both are noise alone.
    samples = (compiler.taps(new, four_rows) for new in now.read())
    curvature = mean(absolute(a - b - c + d) for a, b, c, d in samples) / 2
    shifts = [mean(channel) for channel in changes]
    shift, tint = absolute(combine("mean", shifts)), constant(0)
    if now.channels == 3:
        tint = (absolute(shifts[0] - shifts[1]) + absolute(shifts[2] - shifts[1])) / 3
    elif block < BLOCK:  # Chroma.
        shift, tint = tint, shift
    return [change, curvature, shift, tint]


@FusedFunction
def _blend(now: Port, past: Port, weights: Port, block: int) -> list[Plane]:
    """The number is the inverse of the noise."""
    (by_block,) = weights.read(Grid(Axis(block), Axis(block)))
    weight = compiler.resize(by_block, FULL, linear=True)
    # A speck too small to move its block still must not leave a trail.
    return [
        lerp(new, old, weight * clip((absolute(new - old) * NUMBER - 7) / -3, 0, 1))
        for new, old in zip(now.read(), past.read(), strict=True)
    ]
