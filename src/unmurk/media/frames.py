"""One decoded frame of a video or a live source."""

from dataclasses import dataclass, field
from fractions import Fraction

import av
import numpy as np

from unmurk.errors import UnmurkError
from unmurk.image.formats import Format, Picture, Yuv
from unmurk.image.pixels import Pixels, turn_upright
from unmurk.media import colour
from unmurk.media.video_clock import Packet

MAX_FRAME_PIXELS = 8192 * 8192
_SAMPLE_SIZE = (256, 72)


@dataclass
class DecodedFrame:
    """A picture as the decoder gave it, with its time and its share of the other tracks."""

    index: int
    time: Fraction
    """Seconds from the start of the source."""
    duration: Fraction
    picture: av.VideoFrame
    orientation: int = 1
    """How `picture` is stored, as EXIF numbers it."""
    packets: list[Packet] = field(default_factory=list)
    """The sound and subtitles that came with the picture."""
    origin: Fraction = Fraction(0)
    """The source's time at which an excerpt begins. The `packets` count from there already."""

    @property
    def is_sideways(self) -> bool:
        return self.orientation > 4

    @property
    def size(self) -> tuple[int, int]:
        """Width and height when upright."""
        width, height = self.picture.width, self.picture.height
        return (height, width) if self.is_sideways else (width, height)

    @property
    def encoder_format(self) -> Format | None:
        """The format that the video writer takes as it is, or None if it must pad the picture."""
        is_even = self.size[0] % 2 == self.size[1] % 2 == 0
        return colour.encoder_format(colour.output_matrix(self.picture)) if is_even else None

    def rgb(self, size: tuple[int, int] | None = None) -> Pixels:
        """New, upright [H,W,3] pixels, scaled to `size` if given; uint16 for a deep source."""
        size = None if size == self.size else size
        pixels = colour.frame_to_rgb(
            self.picture, size[::-1] if size and self.is_sideways else size
        )
        return turn_upright(pixels, self.orientation)

    def upright(self) -> Picture:
        """The picture in the form that is quickest to get. It must not be written to."""
        if stored := colour.frame_to_yuv(self.picture):
            planes = [turn_upright(plane, self.orientation) for plane in stored.planes]
            return Yuv(planes, stored.colour_matrix)
        return self.rgb()

    def sample(self) -> Pixels:
        """A small, upright RGB picture of evenly spread pixels, not in proportion."""
        size = _SAMPLE_SIZE[::-1] if self.is_sideways else _SAMPLE_SIZE
        return turn_upright(colour.sample_frame(self.picture, size), self.orientation)


def check_picture(picture: av.VideoFrame, name: str) -> None:
    """Refuse an unsupported colour space, and settle how the colours are to be read."""
    if picture.colorspace in colour.UNSUPPORTED_MATRICES:
        matrix = colour.UNSUPPORTED_MATRICES[picture.colorspace]
        raise UnmurkError(f"{name}: video in the {matrix} colour space is not supported")
    colour.settle_colour_tags(picture)


def refuse_dolby_vision_5(picture: av.VideoFrame, stream: av.VideoStream, name: str) -> None:
    """Refuse the profile that has no ordinary picture beneath, and would come out purple and green.

    The other profiles state the colour matrix of their base layer.
    """
    decoder = stream.codec_context
    is_dolby_vision = (
        picture.side_data.get("DOVI_RPU_BUFFER") is not None
        or picture.side_data.get("DOVI_METADATA") is not None
        or "dovi_conf" in getattr(decoder, "coded_side_data", ())  # Since PyAV 19.
        or (decoder.name in ("hevc", "libdav1d") and decoder.codec_tag in ("dvh1", "dvhe", "dav1"))
    )
    if is_dolby_vision and picture.colorspace in (*colour.UNSTATED_MATRICES, colour.IPT):
        raise UnmurkError(f"{name}: Dolby Vision profile 5 (the IPT colour space) is not supported")


def stored_orientation(picture: av.VideoFrame) -> int:
    """The turn and mirroring that a phone recorded in the display matrix."""
    matrix = picture.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 1
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    if abs(a) >= abs(b):
        return {(True, True): 1, (False, True): 2, (False, False): 3}.get((a > 0, d > 0), 4)
    return {(True, True): 5, (True, False): 6, (False, False): 7}.get((b > 0, c > 0), 8)
