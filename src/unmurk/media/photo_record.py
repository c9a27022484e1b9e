"""A photo in memory: its pixels, and all that has to survive on the way to a new file."""

from dataclasses import dataclass, field

from unmurk.media.arrays import Pixels
from unmurk.runtime.fused.formats import Yuv

MAX_PIXELS = 300_000_000
"""The most pixels in one file, all pages together. The largest phone photos have 200 million."""


@dataclass(frozen=True)
class PhotoHeader:
    """The size of a photo once it is decoded."""

    width: int
    height: int
    """Of the first page, upright."""
    pixel_count: int
    byte_count: int
    """Of all pages together."""


@dataclass
class Photo:
    pages: list[Pixels]
    """Upright; more than one for a multi-page TIFF or an animation."""
    format: str = "PNG"
    icc_profile: bytes | None = None
    exif: bytes | None = None
    xmp: bytes | None = None
    dpi: tuple[float, float] | None = None
    durations: list[float] = field(default_factory=list)
    """Milliseconds for each page of an animation."""
    loop: int | None = None
    lossless: bool = True
    chroma: str = "444"
    """Colour at full resolution, at half the width (422), or at half of both sides (420)."""
    cmyk: bool = False
    """Stored as CMYK. The pages are sRGB nevertheless."""
    bits: int = 16
    """How many bits of uint16 pages the file stored."""
    colour_tags: dict[str, int] = field(default_factory=dict)
    """An alternative to a profile: primaries other than sRGB's, and the curve, by number."""
    png_chunks: dict[bytes, bytes] = field(default_factory=dict)
    """PNG's older alternative to a profile."""
    text: dict[str, str] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    """What the file holds that a changed copy cannot keep."""
    planes: Yuv | None = None
    """To be written in the place of the only page, in the photo's `encoder_format`."""

    @property
    def pixels(self) -> Pixels:
        return self.pages[0]
