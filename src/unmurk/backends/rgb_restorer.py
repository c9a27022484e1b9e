"""The base of restorers that work on RGB only, unlike compiled ones, which also take YUV."""

from abc import ABC, abstractmethod

from unmurk.backends.interface import RestoringModel, Smoother
from unmurk.image.conversion import convert, to_rgb
from unmurk.image.formats import Format, Picture
from unmurk.image.pixels import Pixels


class RgbRestorer(RestoringModel, ABC):
    def restore(
        self, picture: Picture, strength: float, smooth: Smoother | None, result: Format
    ) -> Picture:
        return convert(self.restore_rgb(to_rgb(picture, result.dtype), strength, smooth), result)

    @abstractmethod
    def restore_rgb(self, pixels: Pixels, strength: float, smooth: Smoother | None) -> Pixels:
        """Restore [H,W,3] in uint8, uint16 or float32 into a new array of the same kind."""
