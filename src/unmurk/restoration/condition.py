"""Decide from a thumbnail whether a photo is dark, backlit, hazy, both dark and hazy, or fine.

A small network reads the levels, colour and contrast of a grid of cells. It runs in plain NumPy,
so that a fine photo never waits for the compiler. `unmurk train condition` fits its weights.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from unmurk.concurrency.shutdown import delays_exit
from unmurk.image.conversion import to_rgb
from unmurk.image.formats import Picture, Yuv
from unmurk.image.pixels import Pixels, Rgb8
from unmurk.media.images import ImageLike, to_pixels, to_rgb8
from unmurk.models.catalog import WEIGHTS_FOLDER
from unmurk.models.metadata import read_raw_weights

Array: TypeAlias = Any  # A NumPy array, or in training a tensor: PyTorch is not imported here.

WEIGHTS = WEIGHTS_FOLDER / "condition.onnx"
THRESHOLD = 0.5
# From these scores on, a treatment is applied in full.
CERTAIN_HAZE, CERTAIN_BACKLIGHT = 0.97, 0.85
DOUBTFUL_DARK_HAZE = 0.75
SIDE, CELL = 64, 8
_RANKS = (np.array([0.1, 0.5, 2, 5, 15, 30, 50, 70, 85, 95, 98, 99.7]) / 100 * SIDE**2).astype(int)
CELL_CUES, PHOTO_CUES = 14, 2 * len(_RANKS)
CUES = PHOTO_CUES + CELL_CUES * (SIDE // CELL) ** 2
_WIDTH = 64
LAYERS = {
    "cell": (CELL_CUES, _WIDTH),
    "context": (PHOTO_CUES, _WIDTH),
    "mix": (_WIDTH, _WIDTH),
    "pooled": (_WIDTH, _WIDTH),
    "whole": (PHOTO_CUES, _WIDTH),
    "verdict": (_WIDTH, 3),
}
"""The inputs and outputs of each linear layer."""


@dataclass(frozen=True)
class Condition:
    """How sure the check is, from 0 to 1, that a photo needs each kind of restoring."""

    darkness: float
    haziness: float
    backlight: float = 0.0
    """That much of it lies in deep shadow, whether or not the rest is bright."""

    @property
    def dark(self) -> bool:
        return self.darkness >= THRESHOLD

    @property
    def hazy(self) -> bool:
        return self.haziness >= THRESHOLD

    @property
    def backlit(self) -> bool:
        return self.backlight >= THRESHOLD and not (self.dark or self.hazy)

    @property
    def brightening_share(self) -> float:
        """How much of the brightening to apply. Doubtful backlight gets less."""
        return 1 if self.dark else _ramp(self.backlight, THRESHOLD, CERTAIN_BACKLIGHT)

    @property
    def dehazing_share(self) -> float:
        """How much of the dehazing to apply. Doubtful haze gets less, above all in the dark."""
        doubtful = THRESHOLD + (DOUBTFUL_DARK_HAZE - THRESHOLD) * self.darkness
        return _ramp(self.haziness, doubtful, CERTAIN_HAZE)

    def __str__(self) -> str:
        if self.backlit:
            return "backlit"
        return ("fine", "dark", "hazy", "both")[self.dark + 2 * self.hazy]


def _ramp(score: float, low: float, high: float) -> float:
    return min(1, max(0, (score - low) / (high - low)))


@delays_exit()
def assess(image: ImageLike) -> Condition:
    """Judge a picture. For an array, the time does not depend on its size."""
    is_array = isinstance(image, np.ndarray) and image.ndim in (2, 3) and image.size
    pixels = to_rgb8(sample(np.asarray(image) if is_array else to_pixels(image)))
    logits = judge(_shipped_weights(), describe(pixels)[None])[0]
    return Condition(*(0.5 + 0.5 * np.tanh(logits / 2)).tolist())


def sample(rgb: Pixels) -> Pixels:
    """SIDE × SIDE evenly spread pixels. Unlike averages, they look alike at any resolution."""
    rows, columns = (np.arange(1, 2 * SIDE, 2) * side // (2 * SIDE) for side in rgb.shape[:2])
    return np.asarray(rgb[rows[:, None], columns])


def sample_of(picture: Picture) -> Rgb8:
    """The `sample` of a picture in any format, as 8-bit RGB."""
    if not isinstance(picture, Yuv):
        return to_rgb8(sample(picture))
    luma, u, v = map(sample, picture.planes)
    cells = Yuv([luma.repeat(2, 0).repeat(2, 1), u, v], picture.colour_matrix)
    return to_rgb(cells)[::2, ::2]


def describe(pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
    """A sample's cues [CUES]: first those of the whole, then those of each cell of a grid."""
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
    return np.concatenate([np.sqrt(whole) * 4 - 2.5, by_cell.T * 4 - 1.5], axis=None)


def judge(weights: Mapping[str, Array], cues: Array) -> Array:
    """Logits [N,3] of darkness, haziness and backlight, from cues [N,CUES]."""

    def layer(name: str, values: Array) -> Array:
        return values @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    whole = cues[:, :PHOTO_CUES]
    by_cell = cues[:, PHOTO_CUES:].reshape(-1, (SIDE // CELL) ** 2, CELL_CUES)
    cells = layer("mix", (layer("cell", by_cell) + layer("context", whole)[:, None]).clip(0))
    hidden = (layer("pooled", cells.clip(0).mean(1)) + layer("whole", whole)).clip(0)
    return layer("verdict", hidden)


@cache
def _shipped_weights() -> dict[str, NDArray[np.float32]]:
    weights = {name: np.frombuffer(raw, "<f4") for name, raw in read_raw_weights(WEIGHTS).items()}
    for name, (inputs, outputs) in LAYERS.items():
        weights[f"{name}.weight"] = weights[f"{name}.weight"].reshape(outputs, inputs)
    return weights
