"""Decide from a thumbnail whether a photo is dark, hazy, both or fine."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

THRESHOLD = 0.5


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

    def __str__(self) -> str:
        return ("fine", "dark", "hazy", "both")[self.dark + 2 * self.hazy]


def assess(rgb: NDArray[np.uint8]) -> Condition:
    """Judge `rgb` [H,W,3]. The time does not depend on its size."""
    height, width = rgb.shape[:2]
    sample = rgb[:: max(1, height // 48), :: max(1, width // 48)] / 255
    darkness = 1.5 - 4 * sample.max(2).mean()
    haziness = 2.5 * np.quantile(sample.min(2), 0.02)
    return Condition(float(np.clip(darkness, 0, 1)), float(np.clip(haziness, 0, 1)))
