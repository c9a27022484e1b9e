"""Frames that stand for a region of a decoded frame, or for several frames merged."""

from dataclasses import dataclass

from unmurk.image.formats import Format, Picture, Yuv
from unmurk.image.pixels import Pixels, to_uint8
from unmurk.media import colour
from unmurk.media.excerpt import Region
from unmurk.media.frames import DecodedFrame


@dataclass(kw_only=True)
class CroppedFrame(DecodedFrame):
    """A frame whose pixels are those of `region`. Its `sample` is still of the whole picture."""

    region: Region

    @property
    def size(self) -> tuple[int, int]:
        return self.region.width, self.region.height

    def rgb(self, size: tuple[int, int] | None = None) -> Pixels:
        """The region. Scaling it to `size` is left to the caller."""
        return self.region.cut(super().rgb())

    def upright(self) -> Picture:
        if not (self.region.is_even and isinstance(whole := super().upright(), Yuv)):
            return self.rgb()
        half = Region(*(value // 2 for value in self.region))
        regions = zip((self.region, half, half), whole.planes, strict=True)
        return Yuv([region.cut(plane) for region, plane in regions], whole.colour_matrix)


@dataclass(kw_only=True)
class StackedFrame(CroppedFrame):
    """A frame whose region was merged with that of its neighbours."""

    pixels: Pixels
    """uint16 [H,W,3], whatever the source's depth."""

    @property
    def format(self) -> Format:
        """RGB at the source's depth."""
        return Format("uint16" if colour.is_deep(self.picture) else "uint8")

    def rgb(self, size: tuple[int, int] | None = None) -> Pixels:
        return self.pixels if self.format.dtype == "uint16" else to_uint8(self.pixels)

    def upright(self) -> Picture:
        return self.pixels
