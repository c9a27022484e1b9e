"""Copying a video's picture into a new container without encoding it again."""

from contextlib import closing
from fractions import Fraction

import av
from av.bitstream import BitStreamFilterContext

from unmurk.media import colour
from unmurk.media.frames import DecodedFrame
from unmurk.media.video_clock import Packet
from unmurk.media.video_muxing import Muxer
from unmurk.media.video_reading import VideoReader
from unmurk.media.video_tracks import can_hold, codec_of

# MP4 could hold more, such as Motion JPEG, but few players would play them.
_MP4_CODECS = {"h264", "hevc", "av1", "vp9", "mpeg4"}
# Cameras put their place and time among the picture's own units (SEI in H.264 and HEVC).
_STRIPPING_FILTERS = {
    "h264": "filter_units=pass_types=1-5|7-11|13",
    "hevc": "filter_units=pass_types=0-37|62-63",
    "av1": "filter_units=remove_types=5",
    "vp8": "null",
    "vp9": "null",
}
_WITHOUT_DISPLAY_TIMES = ("avi", "h264", "hevc")
_START_CODE = b"\0\0\1"
_HEVC_SEI_TYPES = (39, 40)
_MAX_MISSING_DTS = 16
_MUXERS_CHOICE = "\0" * 4


class CannotCopyError(Exception):
    """The container does not take the stream's packets as they are."""


def can_copy_file(reader: VideoReader, container: str) -> bool:
    """Whether the source is in that container already, so that its bytes will do."""
    name = reader.container.format.name
    if "mp4" in name:
        is_quicktime = reader.container.metadata.get("major_brand", "qt").startswith("qt")
        return container == ("mov" if is_quicktime else "mp4")
    suffix = {"matroska": ".mkv", "webm": ".webm"}.get(container)
    return "matroska" in name and reader.path is not None and reader.path.suffix.lower() == suffix


def can_copy_stream(reader: VideoReader, container: str, *, strip: bool) -> bool:
    codec = codec_of(reader.stream)
    if strip and (codec not in _STRIPPING_FILTERS or reader.is_interlaced):
        return False  # The order of the fields would go with the rest of the SEI.
    if container == "mp4" and codec not in _MP4_CODECS:
        return False
    is_untimed = reader.container.format.name in _WITHOUT_DISPLAY_TIMES
    if is_untimed and reader.stream.codec_context.has_b_frames:
        return False
    return can_hold(container, reader.stream)


def is_plain(reader: VideoReader, frame: DecodedFrame, container: str) -> bool:
    """Whether the video is already what the encoder makes: upright, progressive 8-bit 4:2:0."""
    return (
        codec_of(reader.stream) == ("vp9" if container == "webm" else "h264")
        and frame.orientation == 1
        and not reader.is_interlaced
        and colour.frame_to_yuv(frame.picture) is not None
    )


def _without_hevc_sei(header: bytes) -> bytes:
    """FFmpeg's filter leaves those in the header, which it writes with start codes."""
    lead, *units = header.split(_START_CODE)
    return _START_CODE.join([lead, *(u for u in units if u and u[0] >> 1 not in _HEVC_SEI_TYPES)])


class StreamCopier:
    """Adds a copy of the reader's video stream to a muxer."""

    def __init__(self, muxer: Muxer, reader: VideoReader, *, strip: bool) -> None:
        self._muxer, self._reader = muxer, reader
        self.frame_count = 0
        source, codec = reader.stream, codec_of(reader.stream) or ""
        self._stream = muxer.output.add_stream_from_template(source, opaque=True)
        self._stream.codec_context.framerate = reader.rate
        self._stream.codec_context.sample_aspect_ratio = reader.aspect
        self._filter = None
        if strip:
            self._filter = BitStreamFilterContext(_STRIPPING_FILTERS[codec], source, self._stream)
            if codec == "hevc" and (header := self._stream.codec_context.extradata):
                self._stream.codec_context.extradata = _without_hevc_sei(header)
        self._is_mp4 = muxer.output.format.name in ("mp4", "mov")
        # Apple's players want hvc1, which allows no parameters but those in the header.
        is_hvc1 = self._is_mp4 and codec == "hevc" and source.codec_context.codec_tag == "hvc1"
        self._stream.codec_context.codec_tag = "hvc1" if is_hvc1 else _MUXERS_CHOICE
        self._step = max(1, round(1 / reader.rate / reader.time_base))
        self._last_dts: int | None = None

    def copy(self, frames: int, end: Fraction | None = None) -> None:
        """Copy all tracks of a file of so many `frames`, or stop at `end` seconds."""
        is_untimed = self._reader.container.format.name in _WITHOUT_DISPLAY_TIMES
        held: list[Packet] = []
        with closing(self._reader.reopen()) as source:
            for packet in source.packets():
                if packet.stream_index != source.stream.index:
                    self._muxer.write_side(packet)
                    continue
                if not (self.frame_count or held or packet.is_keyframe):
                    continue
                if is_untimed:
                    counted = round(self.frame_count / source.rate / source.time_base)
                    is_avi = source.container.format.name == "avi"
                    packet.pts = packet.dts = packet.dts if is_avi else counted
                held.append(packet)
                if packet.is_discard:  # Cut out by an edit list; kept if a later frame needs it.
                    if not self._is_mp4:
                        raise CannotCopyError
                    continue
                if packet.dts is None:  # As Matroska's first packets are.
                    if len(held) > _MAX_MISSING_DTS:
                        raise CannotCopyError
                    continue
                if end is not None and packet.dts * source.time_base >= end:
                    return
                for before, waiting in enumerate(held, 1 - len(held)):
                    guess = packet.dts + before * self._step
                    self._write(waiting, guess if waiting.dts is None else waiting.dts)
                held.clear()
        if self.frame_count < frames:
            raise CannotCopyError

    def _write(self, packet: Packet, dts: int) -> None:
        packet.dts = dts if self._last_dts is None else max(dts, self._last_dts + 1)
        if packet.pts is None or packet.pts < packet.dts:
            raise CannotCopyError
        self._last_dts, packet.duration = packet.dts, packet.duration or self._step
        try:
            for filtered in self._filter.filter(packet) if self._filter else [packet]:
                filtered.stream, filtered.time_base = self._stream, self._reader.time_base
                self._muxer.output.mux(filtered)
        except av.FFmpegError as error:
            if isinstance(error, OSError):
                raise
            raise CannotCopyError from error
        self.frame_count += 1
