"""A photo in memory: its pixels, and all that has to survive on the way to a new file."""

from collections.abc import Callable
from dataclasses import dataclass, field

from unmurk.image.formats import Yuv
from unmurk.image.pixels import Pixels

MAX_PIXELS = 300_000_000
"""The most pixels in one file, all pages together. The largest phone photos have 200 million."""
MAX_PAGES = 65535


class UnsupportedPhotoError(Exception):
    """A sound file of a kind that is refused. The message says which kind."""


def check_size(pixel_count: int, page_count: int) -> None:
    if pixel_count > MAX_PIXELS:
        raise UnsupportedPhotoError(f"larger than the limit of {MAX_PIXELS // 10**6} megapixels")
    if page_count > MAX_PAGES:
        raise UnsupportedPhotoError(f"longer than the limit of {MAX_PAGES} pages or frames")


@dataclass(frozen=True)
class PhotoHeader:
    """The size of a photo once it is decoded."""

    width: int
    height: int
    """Of the first page, upright."""
    pixel_count: int
    byte_count: int
    """Of all pages together."""
    orientation: int = 1
    """How the first page is stored, as EXIF numbers it."""


@dataclass
class Photo:
    pages: list[Pixels]
    """Upright; more than one for a multi-page TIFF or an animation."""
    format: str = "PNG"
    icc_profile: bytes | None = None
    exif: bytes | None = None
    xmp: bytes | None = None
    iptc: bytes | None = None
    photoshop: bytes | None = None
    """Photoshop's other resources, such as clipping paths."""
    dpi: tuple[float, float] | None = None
    durations: list[float] = field(default_factory=list)
    """Milliseconds for each page of an animation."""
    loop: int | None = None
    """How many times an animation plays; 0 is for ever."""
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
    is_damaged: bool = False
    """Whether the decoder had to guess at part of the picture."""
    planes: Yuv | None = None
    """To be written in the place of the only page, in the photo's `encoder_format`."""

    @property
    def pixels(self) -> Pixels:
        return self.pages[0]


@dataclass(frozen=True)
class PageSize:
    """A page as it is stored, before it is turned upright."""

    width: int
    height: int
    pixel_bytes: int
    orientation: int = 1


@dataclass(frozen=True)
class StoredPhoto:
    """A file whose header has been read, and whose pixels have not."""

    photo: Photo
    """The metadata, with no pages yet."""
    sizes: list[PageSize]
    decode: Callable[[], list[Pixels]]
