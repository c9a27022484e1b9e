"""The classical methods, behind the same interface as a network."""

from collections.abc import Callable

from unmurk.backends.interface import Smoother
from unmurk.backends.rgb_restorer import RgbRestorer
from unmurk.image.operations import as_picture, blend
from unmurk.image.pixels import Pixels
from unmurk.restoration import dcp, lmcv
from unmurk.restoration.filters import Recovered


class ClassicalModel(RgbRestorer):
    def __init__(self, method: Callable[..., Recovered]) -> None:
        self._method = method

    def restore_rgb(self, pixels: Pixels, strength: float, smooth: Smoother | None) -> Pixels:
        return blend(pixels, self._method(pixels, smooth).restored, strength)

    def draw(self, pixels: Pixels, name: str) -> Pixels | None:
        found = getattr(self._method(pixels), name, None)
        return None if found is None else as_picture(found, pixels)


METHODS = {"dcp": ClassicalModel(dcp.restore), "lmcv": ClassicalModel(lmcv.restore)}
