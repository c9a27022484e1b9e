"""Averaging each frame with the earlier ones, wherever the picture stands still."""

from itertools import product

import cv2
import numpy as np

from unmurk.media.arrays import Pixels, full_scale
from unmurk.media.compiled import compiled

BLOCK = 8
_MOST_KEPT = 0.8  # Leaves a third of the noise.
_LEVEL = 256  # One 8-bit level, in the 16-bit units of the history.
_MOST_NOISE_IN_MOTION = 1.3 * _LEVEL
_PATCH = 64

f32, i32 = np.float32, np.int32


class TemporalDenoiser:
    """A running average that starts again in every block whose change is more than noise."""

    def __init__(self) -> None:
        self._history: Pixels | None = None

    def reset(self) -> None:
        self._history = None

    def __call__(self, pixels: Pixels, strength: float = 1.0) -> Pixels:
        """Denoise contiguous uint8 or uint16 [H,W,3] in place, and return it."""
        height, width = pixels.shape[:2]
        rows, unit = pixels.reshape(height, -1), 65536 // (full_scale(pixels) + 1)
        grid = (height // BLOCK, width // BLOCK)
        if min(grid) < 2:
            return pixels
        if self._history is None or self._history.shape != rows.shape:
            self._history = rows * np.uint16(unit)
            self._kept = np.zeros(grid, f32)
            self._camera_motion = 0.0
            return pixels
        shift, change, roughness = measures = np.empty((3, *grid), f32)
        _measure_blocks(rows, unit, self._history, measures)

        # Change measures the noise unless the camera moves, and roughness unless there is detail.
        noise = max(min(_typical(change), 1.6 * _typical(roughness)), 0.5 * _LEVEL)
        # Fine detail that slides across the frame looks just like heavy noise.
        is_sliding = _is_sliding(self._history.reshape(pixels.shape), pixels, unit)
        self._camera_motion = max(float(is_sliding), 0.85 * self._camera_motion)
        noise -= self._camera_motion * max(noise - _MOST_NOISE_IN_MOTION, 0)
        # A block's mean is far steadier than its pixels, so it gives faint movement away.
        steadiness = np.clip(2.2 * _typical(shift), 0.25 * noise, 0.55 * noise)
        still = np.minimum((2.4 - change / noise) / 0.8, 2.7 - shift / steadiness)
        still = still.clip(0, 1).astype(f32)
        # Movement spreads over neighbouring blocks; a lone doubtful block is more likely noise.
        still = np.minimum(still, cv2.blur(still, (3, 3)) ** 3)
        self._kept = np.minimum(1 / (2 - self._kept), _MOST_KEPT) * still
        _blend(rows, unit, self._history, self._kept * f32(strength), noise)
        return pixels


def _is_sliding(history: Pixels, pixels: Pixels, unit: int) -> bool:
    """Whether at least three of six patches match the history clearly better when shifted."""
    height, width = pixels.shape[:2]
    rows, columns = min(_PATCH, height // 2), min(_PATCH, width // 3)
    tops = [height * n // 4 - rows // 2 for n in (1, 3)]
    lefts = [width * n // 6 - columns // 2 for n in (1, 3, 5)]
    slid = 0
    for top, left in product(tops, lefts):
        patch = np.s_[top : top + rows, left : left + columns, 1]
        before, now = history[patch] / f32(unit), pixels[patch].astype(f32)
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


@compiled
def _measure_blocks(rows: Pixels, unit: int, history: Pixels, measures: Pixels) -> None:
    """From every other row of each block: its mean's change, its mean change and its curvature."""
    span, scale = 3 * BLOCK, i32(unit)
    sums = np.empty((3, rows.shape[1]), i32)
    signed, absolute, curved = sums[0], sums[1], sums[2]
    for block_row in range(measures.shape[1]):
        y = block_row * BLOCK
        a, b, c, d = rows[y], rows[y + 2], rows[y + 4], rows[y + 6]
        old_a, old_b, old_c, old_d = history[y], history[y + 2], history[y + 4], history[y + 6]
        for x in range(len(a)):
            first, second = i32(a[x] * scale - old_a[x]), i32(b[x] * scale - old_b[x])
            third, fourth = i32(c[x] * scale - old_c[x]), i32(d[x] * scale - old_d[x])
            signed[x] = first + second + third + fourth
            absolute[x] = i32(abs(first)) + i32(abs(second)) + i32(abs(third)) + i32(abs(fourth))
        for x in range(len(a)):
            # Scaled to match the mean change where both are noise alone.
            curved[x] = 2 * scale * i32(abs(i32(i32(a[x]) - i32(b[x]) - i32(c[x]) + i32(d[x]))))
        for kind in range(3):
            values, totals = sums[kind], measures[kind, block_row]
            for column in range(len(totals)):
                total = i32(0)
                for x in range(span):
                    total = i32(total + values[np.uint64(column * span + x)])
                totals[column] = f32(abs(total)) * f32(1 / (4 * span))


@compiled
def _spread(blocks: Pixels, values: Pixels) -> None:
    """Interpolate a row of blocks' weights, from centre to centre, along a row of values."""
    span = 3 * BLOCK
    values[: span // 2] = blocks[0]
    for column in range(len(blocks) - 1):
        start, step = span // 2 + column * span, (blocks[column + 1] - blocks[column]) / f32(span)
        for x in range(span):
            values[np.uint64(start + x)] = blocks[column] + step * f32(x)
    values[span // 2 + (len(blocks) - 1) * span :] = blocks[-1]


@compiled
def _blend(rows: Pixels, unit: int, history: Pixels, weights: Pixels, noise: float) -> None:
    scale, inverse = f32(unit), f32(1 / unit)
    # A speck too small to move its block still must not leave a trail.
    limit, slope = f32(7 * noise), f32(1 / (3 * noise))
    upper, lower = np.empty(rows.shape[1], f32), np.empty(rows.shape[1], f32)
    _spread(weights[0], upper)
    _spread(weights[0], lower)
    for y in range(len(rows)):
        below, offset = divmod(y + BLOCK // 2, BLOCK)
        if offset == 0:
            upper, lower = lower, upper
            _spread(weights[min(below, len(weights) - 1)], lower)
        share = f32((offset + 0.5) / BLOCK)
        row, past = rows[y], history[y]
        for x in range(len(row)):
            now = f32(row[x]) * scale
            difference = f32(past[x]) - now
            trust = min(max((limit - abs(difference)) * slope, f32(0)), f32(1))
            value = now + difference * trust * (upper[x] + share * (lower[x] - upper[x]))
            past[x] = i32(value + f32(0.5))
            row[x] = i32(value * inverse + f32(0.5))
