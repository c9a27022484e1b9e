"""Encoding frames as H.264 or VP9."""

import logging
from fractions import Fraction

import av
import numpy as np
from av.container import OutputContainer
from av.video.frame import PictureType
from av.video.reformatter import ColorPrimaries, ColorRange, ColorTrc

from unmurk.concurrency.scheduler import usable_cores
from unmurk.image.conversion import to_rgb
from unmurk.image.formats import Picture
from unmurk.image.pixels import Pixels
from unmurk.media import colour
from unmurk.media.frames import DecodedFrame
from unmurk.media.video_muxing import Reader
from unmurk.media.video_reading import codec_threads

# Without cpu-independent, x264 with AVX-512 encodes the same frames differently from run to run.
H264_OPTIONS = {"preset": "veryfast", "crf": "20", "x264-params": "cpu-independent=1"}
_VP9_OPTIONS = {"deadline": "realtime", "cpu-used": "7", "row-mt": "1", "crf": "28"}
_LIVE_H264_OPTIONS = {"tune": "zerolatency", "preset": "superfast", "crf": "23"}
_STREAM_KEY_FRAME_SECONDS = 1  # A viewer who joins waits for the next one.

log = logging.getLogger("unmurk")


class VideoEncoder:
    """Adds a video stream to `output`, with the size and colours of the `first` frame."""

    def __init__(
        self, output: OutputContainer, reader: Reader, first: DecodedFrame, name: str
    ) -> None:
        self._output, self._name = output, name
        # Fine enough for any source's times, and coarse enough for every container.
        self._unit = max(reader.time_base, Fraction(1, 240_000))
        self._durations: dict[int, int] = {}
        self._last_stamp: int | None = None
        self._is_live = reader.is_live or output.format.name == "rtsp"
        self._is_joinable = self._is_live and output.format.name in ("rtsp", "mpegts")
        self._key_frame_due = first.time
        self.stream = self._add_stream(reader, first)
        self.stream.time_base = self.stream.codec_context.time_base = self._unit
        self._configure(reader, first)

    def _add_stream(self, reader: Reader, first: DecodedFrame) -> av.VideoStream:
        if self._output.format.name == "webm":
            stream = self._output.add_stream("libvpx-vp9", reader.rate, _VP9_OPTIONS)
        else:
            options = H264_OPTIONS | (_LIVE_H264_OPTIONS if self._is_live else {})
            stream = self._output.add_stream("libx264", reader.rate, options)
        assert isinstance(stream, av.VideoStream)
        return stream

    def _configure(self, reader: Reader, first: DecodedFrame) -> None:
        encoder, picture = self.stream.codec_context, first.picture
        encoder.thread_count = usable_cores() if self._is_live else codec_threads()
        encoder.thread_type = "SLICE" if self._is_live else "FRAME"
        self._set_pixel_format(first)
        if reader.aspect != 1:
            aspect = 1 / reader.aspect if first.is_sideways else reader.aspect
            encoder.sample_aspect_ratio = aspect
        encoder.color_primaries, encoder.color_trc = picture.color_primaries, picture.color_trc
        if curve := colour.HDR_CURVES.get(picture.color_trc):
            log.info("%s: HDR (%s) is tone-mapped to standard range", self._name, curve)
            encoder.color_primaries, encoder.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
        if any(component.is_alpha for component in picture.format.components):
            log.warning("%s: written without its transparency", self._name)

    def _set_pixel_format(self, first: DecodedFrame) -> None:
        encoder, picture = self.stream.codec_context, first.picture
        encoder.width, encoder.height = (side + side % 2 for side in first.size)
        if (encoder.width, encoder.height) != first.size:
            log.info(
                "%s: padded to %d×%d, as players need", self._name, encoder.width, encoder.height
            )
        encoder.colorspace, encoder.color_range = colour.output_matrix(picture), ColorRange.MPEG
        if colour.is_deep(picture) and picture.color_trc not in colour.HDR_CURVES:
            log.info("%s: written with 8 bits, which browsers can play", self._name)

    def _to_encoder_frame(self, frame: DecodedFrame, changed: Picture | None) -> av.VideoFrame:
        encoder = self.stream.codec_context
        upright = frame.upright() if changed is None else changed
        if frame.size != (encoder.width, encoder.height):
            upright = fit(to_rgb(upright), encoder.width, encoder.height)
        return colour.to_encoder_frame(upright, encoder.colorspace)

    def encode(self, frame: DecodedFrame, changed: Picture | None) -> None:
        """Encode `changed` in the place of `frame`, or else the frame itself."""
        picture = self._to_encoder_frame(frame, changed)
        stamp = round((frame.time - frame.origin) / self._unit)
        stamp = stamp if self._last_stamp is None else max(stamp, self._last_stamp + 1)
        picture.pts = self._last_stamp = stamp
        picture.time_base = self._unit
        if self._is_joinable and frame.time >= self._key_frame_due:
            picture.pict_type = PictureType.I
            self._key_frame_due = frame.time + _STREAM_KEY_FRAME_SECONDS
        self._durations[stamp] = max(1, round(frame.duration / self._unit))
        self._mux(picture)

    def flush(self) -> None:
        self._mux(None)

    def _mux(self, picture: av.VideoFrame | None) -> None:
        for packet in self.stream.encode(picture):
            packet.duration = self._durations.pop(packet.pts or 0, 0)
            self._output.mux(packet)


def fit(pixels: Pixels, width: int, height: int) -> Pixels:
    """Repeat the edge of an odd side. Scale a frame of another size, and centre it on black."""
    spare_rows, spare_columns = height - pixels.shape[0], width - pixels.shape[1]
    if spare_rows == spare_columns == 0:
        return pixels
    import cv2

    if spare_rows in (0, 1) and spare_columns in (0, 1):
        return cv2.copyMakeBorder(pixels, 0, spare_rows, 0, spare_columns, cv2.BORDER_REPLICATE)
    scale = min(height / pixels.shape[0], width / pixels.shape[1])
    rows, columns = (max(1, round(side * scale)) for side in pixels.shape[:2])
    top, left = (height - rows) // 2, (width - columns) // 2
    fitted = np.zeros((height, width, 3), pixels.dtype)
    sampling = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    scaled = cv2.resize(pixels, (columns, rows), interpolation=sampling)
    fitted[top : top + rows, left : left + columns] = scaled
    return fitted
