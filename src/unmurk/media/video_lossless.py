"""Encoding frames without loss, at the source's depth, range and colour resolution."""

import av
import numpy as np
from av.video.reformatter import ColorRange
from av.video.reformatter import Interpolation as Sampling

from unmurk.errors import UnmurkError
from unmurk.image.conversion import to_rgb
from unmurk.image.formats import Picture, Yuv
from unmurk.image.pixels import turn_upright
from unmurk.media import colour
from unmurk.media.excerpt import Region
from unmurk.media.frame_parts import CroppedFrame
from unmurk.media.frames import DecodedFrame
from unmurk.media.video_encoding import VideoEncoder, fit
from unmurk.media.video_muxing import Reader

_OPTIONS = {
    "ffv1": {"level": "3", "g": "1"},  # As archives ask: each frame stands alone, with checksums.
    "libx264": {"qp": "0", "preset": "veryfast"},
    "libvpx-vp9": {"lossless": "1", "deadline": "realtime", "cpu-used": "7", "row-mt": "1"},
}
_MATRIX_NAMES = {colour.BT709: "itu709", colour.BT2020: "bt2020"}
_DEPTHS = (8, 9, 10, 12, 14, 16)
_RGB_MATRIX = 0


class LosslessEncoder(VideoEncoder):
    """Writes FFV1 in Matroska, VP9 in WebM, and in MP4 H.264 if that has the pixel format."""

    def _add_stream(self, reader: Reader, first: DecodedFrame) -> av.VideoStream:
        self._format = _pixel_format(first.picture.format, full_colour=_splits_colour(first))
        container = self._output.format.name
        codec = {"matroska": "ffv1", "webm": "libvpx-vp9"}.get(container, "libx264")
        held = {format.name for format in av.Codec(codec, "w").video_formats or ()}
        if not (self._format.startswith("yuv") and self._format in held):
            if container in ("webm", "mov"):
                raise UnmurkError(f"{self._name}: cannot hold {self._format} losslessly; use .mkv")
            codec = "ffv1"
        stream = self._output.add_stream(codec, reader.rate, _OPTIONS[codec])
        assert isinstance(stream, av.VideoStream)
        return stream

    def _set_pixel_format(self, first: DecodedFrame) -> None:
        encoder = self.stream.codec_context
        encoder.pix_fmt, (encoder.width, encoder.height) = self._format, first.size
        encoder.colorspace = colour.output_matrix(first.picture)
        encoder.color_range = first.picture.color_range
        if av.VideoFormat(self._format).is_rgb:
            encoder.colorspace, encoder.color_range = _RGB_MATRIX, ColorRange.JPEG

    def _to_encoder_frame(self, frame: DecodedFrame, changed: Picture | None) -> av.VideoFrame:
        encoder, picture = self.stream.codec_context, frame.picture
        is_alike = (
            frame.size == (encoder.width, encoder.height)
            and (picture.colorspace, picture.color_range)
            == (encoder.colorspace, encoder.color_range)
            and picture.color_trc not in colour.HDR_CURVES
            and _pixel_format(picture.format, full_colour=_splits_colour(frame)) == self._format
        )
        if changed is None and is_alike:
            return self._own_samples(frame)
        rgb = frame.rgb() if changed is None else changed
        rgb = fit(to_rgb(rgb) if isinstance(rgb, Yuv) else rgb, encoder.width, encoder.height)
        layout = "rgb24" if rgb.dtype == np.uint8 else "rgb48le"
        return av.VideoFrame.from_ndarray(rgb, layout).reformat(
            format=self._format,
            dst_colorspace=_MATRIX_NAMES.get(encoder.colorspace, "itu601"),
            dst_color_range=encoder.color_range,
            interpolation=Sampling.BILINEAR | Sampling.ACCURATE_RND | Sampling.FULL_CHR_H_INP,
        )

    def _own_samples(self, frame: DecodedFrame) -> av.VideoFrame:
        """The frame's stored values, turned upright and cropped, but never passed through RGB."""
        levels = frame.picture.color_range
        stored = frame.picture.reformat(
            format=_pixel_format(frame.picture.format, full_colour=False),
            src_color_range=levels,
            dst_color_range=levels,
            interpolation=Sampling.POINT,
        )
        region = frame.region if isinstance(frame, CroppedFrame) else Region(0, 0, *frame.size)
        result = av.VideoFrame(*frame.size, self._format)
        for source, target in zip(colour.planes_of(stored), colour.planes_of(result), strict=True):
            if target.shape[::-1] == frame.size and source.shape != (stored.height, stored.width):
                source = source.repeat(2, 1).repeat(1 + (len(source) < stored.height), 0)
                source = source[: stored.height, : stored.width]
            left = region.x * target.shape[1] // region.width
            top = region.y * target.shape[0] // region.height
            upright = turn_upright(source, frame.orientation)[top:, left:]
            target[:] = upright[: target.shape[0], : target.shape[1]]
        return result


def _pixel_format(format: av.VideoFormat, *, full_colour: bool) -> str:
    """The name of a format that encoders take, with the depth and components of `format`."""
    bits = next(depth for depth in _DEPTHS if depth >= min(format.components[0].bits, 16))
    depth = "" if bits == 8 else f"{bits}le"
    if format.is_rgb or format.has_palette:
        return f"gbrp{depth}" if depth else "bgr0"
    if len(format.components) < 3:
        return f"gray{depth}"
    chroma = {(2, 2): "420", (2, 4): "422"}.get((format.chroma_width(4), format.chroma_height(4)))
    return f"yuv{chroma if chroma and not full_colour else '444'}p{depth}"


def _splits_colour(frame: DecodedFrame) -> bool:
    """Whether an odd edge, or turning 4:2:2 on its side, would split a sample of colour."""
    picture = frame.picture
    edges = [
        picture.width,
        picture.height,
        *(frame.region if isinstance(frame, CroppedFrame) else ()),
    ]
    is_square = picture.format.chroma_width(4) == picture.format.chroma_height(4)
    return any(edge % 2 for edge in edges) or (frame.is_sideways and not is_square)
