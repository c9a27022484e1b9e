"""Decide from a thumbnail whether a photo is dark, hazy, both or fine.

A small network, in plain NumPy, reads the levels, colour and contrast of a grid of cells.
`unmurk.training.condition` fits its weights.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unmurk.media.images import ImageLike, to_pixels, to_rgb8

WEIGHTS = Path(__file__).parent.parent / "weights" / "condition.npy"
THRESHOLD = 0.5
CERTAIN = 0.97
SIDE, CELL = 64, 8
_RANKS = (np.array([0.1, 0.5, 2, 5, 15, 30, 50, 70, 85, 95, 98, 99.7]) / 100 * SIDE**2).astype(int)
CELL_CUES, PHOTO_CUES = 14, 2 * len(_RANKS)


@dataclass(frozen=True)
class Condition:
    """How sure the check is, from 0 to 1, that a photo needs each kind of restoring."""

    darkness: float
    haziness: float

    @property
    def dark(self) -> bool:
        return self.darkness >= THRESHOLD

    @property
    def hazy(self) -> bool:
        return self.haziness >= THRESHOLD

    @property
    def dehazing_share(self) -> float:
        """How much of the dehazing to apply. A doubtful case, maybe a good photo, gets less."""
        return min(1, max(0, (self.haziness - THRESHOLD) / (CERTAIN - THRESHOLD)))

    def __str__(self) -> str:
        return ("fine", "dark", "hazy", "both")[self.dark + 2 * self.hazy]


def assess(image: ImageLike) -> Condition:
    """Judge a picture. For an array, the time does not depend on its size."""
    is_array = isinstance(image, np.ndarray) and image.ndim in (2, 3) and image.size
    pixels = to_rgb8(sample(np.asarray(image) if is_array else to_pixels(image)))
    logits = judge(_shipped_weights(), *describe(pixels))
    darkness, haziness = (0.5 + 0.5 * np.tanh(logits / 2)).tolist()
    return Condition(darkness, haziness)


def sample(rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """SIDE × SIDE evenly spread pixels. Unlike averages, they look alike at any resolution."""
    rows, columns = (np.arange(1, 2 * SIDE, 2) * side // (2 * SIDE) for side in rgb.shape[:2])
    return np.asarray(rgb[rows[:, None], columns])


def describe(pixels: NDArray[np.uint8]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """A sample's cues: [cells, CELL_CUES] for a grid of cells, and [PHOTO_CUES] for the whole."""
    cells = SIDE // CELL
    grid = pixels.reshape(cells, CELL, cells, CELL, 3).transpose(4, 0, 2, 1, 3)
    planes = grid.astype(np.float32, order="C").reshape(3, cells * cells, CELL * CELL) / 255
    darkest, brightest, grey = planes.min(0), planes.max(0), planes.mean(0)
    steps = np.sort(np.abs(grey[:, CELL:] - grey[:, :-CELL]))
    levels = np.sort(grey)
    # The roots spread out the small values, which are the ones that tell fog from a plain surface.
    spreads = np.sqrt(
        [
            darkest.min(1),
            (brightest - darkest).mean(1),
            levels[:, -1] - levels[:, 0],
            levels[:, -8] - levels[:, 7],
            *steps[:, [14, 28, 50, -1]].T,
        ]
    )
    height = np.arange(cells, dtype=np.float32).repeat(cells) / cells
    by_cell = np.vstack([planes.mean(2), levels[:, [0, -1]].T, spreads, height])
    whole = np.sort(np.reshape([darkest, brightest], (2, -1)))[:, _RANKS]
    return by_cell.T * 4 - 1.5, np.sqrt(whole).ravel() * 4 - 2.5


def judge(weights: Mapping[str, Any], by_cell: Any, whole: Any) -> Any:
    """Logits of darkness and haziness. It takes NumPy arrays, and batches of tensors to train."""

    def layer(name: str, values: Any) -> Any:
        return values @ weights[name][1:] + weights[name][0]

    context = layer("context", whole)[..., None, :]
    cells = layer("mix", (layer("cell", by_cell) + context).clip(0)).clip(0)
    hidden = (layer("pooled", cells.mean(-2)) + layer("whole", whole)).clip(0)
    return layer("verdict", hidden)


@cache
def _shipped_weights() -> dict[str, NDArray[np.float32]]:
    record = np.load(WEIGHTS)
    return {name: record[name] for name in record.dtype.names}
