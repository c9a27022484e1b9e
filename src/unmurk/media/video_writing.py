"""Encoding frames into a video file, or into a recording that is playable at any moment."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, ColorTrc

from unmurk.errors import UnmurkError
from unmurk.files import remove_unfinished, whole_file
from unmurk.media import colour
from unmurk.media.arrays import Pixels
from unmurk.media.formats import VIDEO_CONTAINER_OF_SUFFIX, partial_name
from unmurk.media.frames import Frame
from unmurk.media.video_reading import ANY_TAG_ENCODING, VideoReader
from unmurk.media.video_tracks import Tracks
from unmurk.runtime.fused.engine import convert
from unmurk.runtime.fused.formats import Format, Picture

if TYPE_CHECKING:
    from unmurk.media.live import LiveReader

# Without cpu-independent, x264 with AVX-512 encodes the same frames differently from run to run.
H264_OPTIONS = {"preset": "veryfast", "crf": "20", "x264-params": "cpu-independent=1"}
_VP9_OPTIONS = {"deadline": "realtime", "cpu-used": "7", "row-mt": "1", "crf": "28"}
_LIVE_H264_OPTIONS = {"tune": "zerolatency", "preset": "superfast", "crf": "23"}
_FRAGMENTS = {"movflags": "frag_keyframe+empty_moov+default_base_moof", "frag_duration": "500000"}
_CLUSTERS = {"cluster_time_limit": "500"}
_STALE_TAGS = {"major_brand", "minor_version", "compatible_brands", "encoder", "duration"}

log = logging.getLogger("unmurk")


class VideoWriter:
    def __init__(
        self, path: Path, reader: "VideoReader | LiveReader", file: Path, strip: bool
    ) -> None:
        self.frame_count, self.is_copy, self._strip = 0, False, strip
        self._name, self._reader = str(path), reader
        container = VIDEO_CONTAINER_OF_SUFFIX[path.suffix.lower()]
        is_mp4 = container in ("mp4", "mov")
        if reader.is_live:
            options = {"flush_packets": "1"} | (_FRAGMENTS if is_mp4 else _CLUSTERS)
        else:
            options = {"movflags": "faststart"} if is_mp4 else {}
        self._output = av.open(
            f"file:{file}", "w", container, container_options=options, **ANY_TAG_ENCODING
        )
        self._tracks: Tracks | None = None
        # Fine enough for any source's times, and coarse enough for every container.
        self._unit = max(reader.time_base, Fraction(1, 240_000))
        self._durations: dict[int, int] = {}
        self._last_stamp: int | None = None

    def write(self, frame: Frame, changed: Picture | None) -> None:
        """Write `changed` in the place of `frame`, or else the frame itself."""
        if self.frame_count == 0:
            self._begin(frame)
        stream, upright = (
            self._stream.codec_context,
            frame.upright() if changed is None else changed,
        )
        if frame.size != (stream.width, stream.height):
            upright = _fit(convert(upright, Format()), stream.width, stream.height)
        picture = colour.to_encoder_frame(upright, stream.colorspace)
        stamp = round(frame.time / self._unit)
        stamp = stamp if self._last_stamp is None else max(stamp, self._last_stamp + 1)
        picture.pts = self._last_stamp = stamp
        picture.time_base = self._unit
        self._durations[stamp] = max(1, round(frame.duration / self._unit))
        self._encode(picture)
        self.frame_count += 1
        if self._tracks:
            for packet in frame.packets:
                self._tracks.write(packet)

    def _encode(self, picture: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(picture):
            packet.duration = self._durations.pop(packet.pts or 0, 0)
            self._output.mux(packet)

    def _begin(self, first: Frame) -> None:
        reader, picture = self._reader, first.picture
        if self._output.format.name == "webm":
            stream = self._output.add_stream("libvpx-vp9", reader.rate, _VP9_OPTIONS)
        else:
            options = H264_OPTIONS | (_LIVE_H264_OPTIONS if reader.is_live else {})
            stream = self._output.add_stream("libx264", reader.rate, options)
        assert isinstance(stream, av.VideoStream)
        self._stream = stream
        stream.time_base = stream.codec_context.time_base = self._unit
        encoder = stream.codec_context
        encoder.thread_type = "SLICE" if reader.is_live else "FRAME"
        encoder.width, encoder.height = (side + side % 2 for side in first.size)
        if (encoder.width, encoder.height) != first.size:
            log.info(
                "%s: padded to %d×%d, as players need", self._name, encoder.width, encoder.height
            )
        if reader.aspect != 1:
            aspect = 1 / reader.aspect if first.is_sideways else reader.aspect
            encoder.sample_aspect_ratio = aspect
        encoder.colorspace, encoder.color_range = colour.output_matrix(picture), ColorRange.MPEG
        encoder.color_primaries, encoder.color_trc = picture.color_primaries, picture.color_trc
        if curve := colour.HDR_CURVES.get(picture.color_trc):
            log.info("%s: HDR (%s) is tone-mapped to standard range", self._name, curve)
            encoder.color_primaries, encoder.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
        elif colour.is_deep(picture):
            log.info("%s: written with 8 bits, which browsers can play", self._name)
        if any(component.is_alpha for component in picture.format.components):
            log.warning("%s: written without its transparency", self._name)
        if isinstance(reader, VideoReader):
            tags = {} if self._strip else reader.container.metadata
            self._output.metadata.update({k: tags[k] for k in tags if k.lower() not in _STALE_TAGS})
            self._output.set_chapters([] if self._strip else reader.container.chapters())
            self._tracks = Tracks(reader, self._output, self._name)
        elif reader.has_sound:
            log.warning("%s: the sound of a live source is not recorded", self._name)

    def finish(self) -> None:
        try:
            if self.frame_count:
                self._encode(None)
                if self._tracks:
                    self._tracks.flush()
        finally:
            self._output.close()


@contextmanager
def write_video(
    path: Path, reader: "VideoReader | LiveReader", *, strip: bool = False, convert: bool = False
) -> Iterator[VideoWriter]:
    """Yield a writer whose work becomes `path`; if the block fails, a playable partial file.

    A live source is recorded straight into `path`, which stays however the block ends.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        remove_unfinished(path)
        with nullcontext(path) if reader.is_live else whole_file(path) as file:
            writer = VideoWriter(path, reader, file, strip)
            try:
                yield writer
            except (OSError, av.FFmpegError):
                with suppress(OSError, av.FFmpegError):
                    writer.finish()
                raise
            except BaseException:
                writer.finish()
                if writer.frame_count and not reader.is_live:
                    file.replace(partial_name(path))
                    log.info("%s: holds the %d frames done", partial_name(path), writer.frame_count)
                raise
            writer.finish()
        partial_name(path).unlink(missing_ok=True)
    except (OSError, av.FFmpegError) as error:
        raise UnmurkError(f"{path}: cannot write: {error.strerror}") from error


def _fit(pixels: Pixels, width: int, height: int) -> Pixels:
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
