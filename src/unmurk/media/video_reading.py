"""Reading every frame of a video, each with its own time."""

import copy
import logging
import math
from collections.abc import Generator, Iterator
from contextlib import closing
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import av
from av.container import InputContainer
from av.stream import Disposition

from unmurk.concurrency.cpu_quota import cpu_quota
from unmurk.concurrency.threads import core_count
from unmurk.errors import UnmurkError
from unmurk.media.excerpt import Excerpt
from unmurk.media.formats import first_bytes
from unmurk.media.frames import (
    MAX_FRAME_PIXELS,
    DecodedFrame,
    check_picture,
    refuse_dolby_vision_5,
    stored_orientation,
)
from unmurk.media.video_clock import Clock, Packet, as_fraction
from unmurk.media.video_deinterlacing import deinterlace
from unmurk.media.video_seeking import Span

if TYPE_CHECKING:
    from av.container import Chapter

# Tags need not be UTF-8. PyAV 19 passes such bytes through; 18, the last for Python 3.11, if asked.
ANY_TAG_ENCODING: dict[str, Any] = (
    {"metadata_errors": "surrogateescape"} if av.__version__.startswith("18.") else {}
)
# A playlist in disguise must not send FFmpeg to the network.
_LOCAL_ONLY = {"protocol_whitelist": "file"}
# Looks through a whole MPEG stream for tracks, holding none of it in memory.
_PROBE_ALL = {
    "probesize": str(2**60),
    "analyzeduration": str(2**60),
    "scan_all_pmts": "1",
    "fflags": "+nobuffer",
}
_EXTRA_LEAD_IN_SECONDS = (0, 4, 60)
_MPEG_STREAMS = ("mpegts", "mpeg")
_STREAMING_FORMATS = (*_MPEG_STREAMS, "flv", "live_flv", "dhav", "hls", "ogg")

log = logging.getLogger("unmurk")


class DamagedVideoError(UnmurkError):
    """Raised after the last frame that could be read."""


def open_container(address: str, name: str, **options: Any) -> InputContainer:
    try:
        container: InputContainer = av.open(address, "r", **ANY_TAG_ENCODING, **options)
        return container
    except av.FFmpegError as error:
        cause = describe(error)
    # Raised out here, unchained: FFmpeg's error holds the address, password and all.
    raise UnmurkError(f"{name}: {cause}")


def describe(error: av.FFmpegError) -> str:
    if isinstance(error, av.InvalidDataError | av.EOFError):
        return "damaged, cut short or not a video"
    return "no answer in time" if isinstance(error, av.ExitError) else str(error.strerror).lower()


def main_video_stream(container: InputContainer, name: str) -> av.VideoStream:
    streams = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    if not streams:
        raise UnmurkError(f"{name}: holds no video")
    if streams[0].codec_context is None:
        raise UnmurkError(f"{name}: its video codec is not supported")
    stream = streams[0]
    if stream.codec_context.width * stream.codec_context.height > MAX_FRAME_PIXELS:
        raise UnmurkError(f"{name}: its frames are larger than the limit of 8192×8192 pixels")
    stream.codec_context.options = {"max_pixels": str(2 * MAX_FRAME_PIXELS)}
    stream.codec_context.thread_count = codec_threads()
    return stream


def codec_threads() -> int:
    """The `thread_count` for a codec: 0 leaves it to FFmpeg, which knows nothing of CPU quotas."""
    return 0 if cpu_quota() is None else core_count()


def frame_rate(stream: av.VideoStream) -> Fraction:
    rates = (stream.guessed_rate, stream.average_rate)
    return next((as_fraction(rate) for rate in rates if rate and rate <= 500), Fraction(25))


class VideoReader:
    """A video that has an end. Iterate it once for the frames, or take its `packets` once."""

    is_live = False
    sound = None  # A file's sound comes with its frames.

    def __init__(self, container: InputContainer, name: str, path: Path | None = None) -> None:
        self.name, self.path = name, path
        self._use(container)
        self.rate = frame_rate(self.stream)
        self.time_base = as_fraction(self.stream.time_base or 1 / self.rate)
        self.aspect = as_fraction(self.stream.sample_aspect_ratio or 1)
        self.frame_count = self.stream.frames or round(self._stated_duration() * self.rate) or None
        self.is_streaming_format = container.format.name in _STREAMING_FORMATS
        """Whether the clock may jump, and a track may change its format midway."""
        self.is_interlaced = False
        """Whether any frame decoded so far was."""
        start = container.start_time or 0  # Negative in an MPEG stream that is about to wrap.
        self._start = Fraction(start if self.is_streaming_format else max(start, 0), av.time_base)
        self._options = _LOCAL_ONLY
        self._side_packets: list[Packet] = []
        self._faults: list[str] = []
        self._end_reached = Fraction(0)
        self._patched_count = 0
        self.excerpt, self._is_still = Excerpt(), False
        self._span: Span | None = None

    @classmethod
    def from_file(cls, path: Path) -> Self:
        if not first_bytes(path):
            raise UnmurkError(f"{path}: the file is empty")
        container = open_container(f"file:{path}", str(path), options=_LOCAL_ONLY)
        return cls(container, str(path), path if path.is_file() else None)

    def _use(self, container: InputContainer) -> None:
        try:
            self.stream = main_video_stream(container, self.name)
        except UnmurkError:
            container.close()
            raise
        self.container = container
        self.stream.codec_context.thread_type = "AUTO"

    def reopen(self) -> Self:
        """A second reader of the same `path`, from its start, with the same tracks and times."""
        twin = copy.copy(self)
        twin._side_packets, twin._faults, twin._span = [], [], None
        twin._use(open_container(f"file:{self.path}", self.name, options=self._options))
        return twin

    def find_late_tracks(self) -> None:
        """Look through an MPEG stream, which has no list of its tracks. Call it before reading."""
        if not (self.path and self.container.format.name in _MPEG_STREAMS):
            return
        options = _LOCAL_ONLY | _PROBE_ALL
        probed = open_container(f"file:{self.path}", self.name, options=options)
        if _known_tracks(probed) > _known_tracks(self.container):
            self.container.close()
            self._options = options
            self._use(probed)
        else:
            probed.close()

    def select(self, excerpt: Excerpt, *, is_still: bool) -> None:
        """Give only the excerpt's frames, or those that a still needs. Call it before reading."""
        self.excerpt, self._is_still = excerpt, is_still
        last = min(excerpt.end * self.rate, self.frame_count or math.inf)
        if is_still or last < math.inf:
            self.frame_count = 1 if is_still else max(1, round(last - excerpt.start * self.rate))

    def chapters(self) -> list["Chapter"]:
        """The chapters of what is being read, on the clock of its first frame."""
        chapters = self.container.chapters()
        return list(self._span.chapters(chapters)) if self._span else chapters

    def close(self) -> None:
        self.container.close()

    def packets(self) -> Iterator[Packet]:
        """The packets of the picture, sound, subtitles and cover, all on one clock."""
        may_jump = self.is_streaming_format
        clock = Clock(self.stream.index, self._start, 1 / self.rate, may_jump=may_jump)
        return clock.restamp(self._demux())

    def __iter__(self) -> Iterator[DecodedFrame]:
        is_whole = not (self._is_still or self.excerpt.is_trimmed)
        frames = self._frames() if is_whole else self._excerpt_frames()
        if self._is_still:  # The last moment of a recording that broke off may be what is wanted.
            window = list(frames)
            if self._faults or self._patched_count:
                log.warning("%s: damaged near that moment; the picture may be wrong", self.name)
            yield from window
            return
        yield from frames
        if self._faults:
            raise DamagedVideoError(f"{self.name}: {self._faults[-1]}")
        if patched := self._patched_count:
            log.warning("%s: %d damaged frames were patched up while decoding", self.name, patched)

    def _excerpt_frames(self) -> Iterator[DecodedFrame]:
        # After a key frame that only begins an intra refresh, the first pictures cannot be decoded.
        for extra in _EXTRA_LEAD_IN_SECONDS:
            span = self._span = Span(
                self.excerpt, self.stream, self.rate, self.name, extra, is_still=self._is_still
            )
            if self.path or "mp4" in self.container.format.name:  # Others' index is at their end.
                span.seek(self.container, self._start)
            with closing(self._frames()) as frames:
                first = list(islice(frames, 1))
                if (
                    span.is_early_enough(first)
                    or not self.path
                    or extra == _EXTRA_LEAD_IN_SECONDS[-1]
                ):
                    yield from span.trim(chain(first, frames))
                    return
            self.close()
            self._side_packets, self._faults = [], []
            self._use(open_container(f"file:{self.path}", self.name, options=self._options))

    def _frames(self) -> Generator[DecodedFrame, None, None]:
        held: DecodedFrame | None = None
        orientation = 0
        for picture, time, duration in self._timed_pictures():
            if held:
                index = held.index + 1
            else:
                index = self._span.first_index(time) if self._span else 0
                refuse_dolby_vision_5(picture, self.stream, self.name)
            check_picture(picture, self.name)
            if picture.side_data.get("DISPLAYMATRIX") is not None or not orientation:
                orientation = stored_orientation(picture)
            self._patched_count += picture.is_corrupt
            if held:  # One frame is held back, so that the last can carry the last of the sound.
                held.duration = time - held.time
                yield held
            held = DecodedFrame(index, time, duration, picture, orientation, self._side_packets)
            self._side_packets = []
        if held:
            held.packets += self._side_packets
            yield held
        elif not (self._span and self._span.skipped_count):
            raise UnmurkError(f"{self.name}: damaged: no frame can be decoded")

    def _timed_pictures(self) -> Iterator[tuple[av.VideoFrame, Fraction, Fraction]]:
        """Each picture with its time and duration. Times rise, also where they are missing."""
        # AVI stores no display times; what FFmpeg guesses for them is out of order.
        uses_dts = self.container.format.name == "avi"
        origin = Fraction(0)
        last: Fraction | None = None
        for picture in deinterlace(self._decode(), self.time_base):
            unit = as_fraction(picture.time_base or self.time_base)
            stamp = picture.dts if uses_dts else picture.pts
            first = self._span.first_time if self._span else Fraction(0)
            if uses_dts and last is None:
                origin = self._decoder_delay() if first else (stamp or 0) * unit
            duration = (0 if uses_dts else picture.duration or 0) * unit or 1 / self.rate
            if stamp is None:
                time = first if last is None else last + duration
            else:
                time = stamp * unit - origin
            last = time if last is None or time > last else last + self.time_base
            yield picture, last, duration

    def _decoder_delay(self) -> Fraction:
        """The decoding time at which the first picture of the file comes out."""
        if not self.path:
            return self.stream.codec_context.has_b_frames / self.rate
        with closing(self.reopen()) as twin:
            return next(
                ((picture.dts or 0) * self.time_base for picture in twin._decode()), Fraction(0)
            )

    def _stated_duration(self) -> Fraction:
        if self.container.format.name == "avi":  # FFmpeg shrinks it to fit a truncated file.
            return self.stream.frames * self.time_base
        return Fraction(self.container.duration or 0, av.time_base)

    def _decode(self) -> Iterator[av.VideoFrame]:
        has_begun, reached, is_cut = False, 0.0, False
        span = self._span
        for packet in span.packets(self.packets(), self._start) if span else self.packets():
            if packet.stream_index != self.stream.index:
                self._side_packets.append(packet)
                continue
            reached = max(reached, float(_end_of(packet)))
            is_cut = packet.is_corrupt
            try:
                pictures = self.stream.decode(packet)
            except av.FFmpegError:
                if has_begun:  # A recording may well begin between two key frames.
                    self._faults[:] = [f"damaged near {reached:.1f} s"]
                continue
            has_begun |= bool(pictures)
            yield from self._inspected(pictures)
        try:
            yield from self._inspected(self.stream.decode(None))
        except av.FFmpegError:
            is_cut = True
        if is_cut or (not (span and span.is_cut_off) and self._ends_early()):
            self._faults.append(f"cut short after {reached:.1f} s")

    def _inspected(self, pictures: list[av.VideoFrame]) -> Iterator[av.VideoFrame]:
        for picture in pictures:
            self.is_interlaced |= picture.interlaced_frame
            yield picture

    def _demux(self) -> Iterator[Packet]:
        streams = self.container.streams
        covers = [s for s in streams.video if s.disposition & Disposition.attached_pic]
        wanted = {s.index for s in (self.stream, *streams.audio, *streams.subtitles, *covers)}
        try:
            for packet in self.container.demux():
                if packet.size:
                    self._end_reached = max(self._end_reached, _end_of(packet))
                    if packet.stream_index in wanted:
                        yield packet
        except av.FFmpegError as error:
            self._faults.append(describe(error))
        except IndexError:
            pass  # PyAV 18, after the last packet, if a track began midway.

    def _ends_early(self) -> bool:
        name, size = self.container.format.name, self.container.size
        if "mp4" in name and size and len(index := self.stream.index_entries):
            return bool(index[len(index) - 1].pos + index[len(index) - 1].size > size > 0)
        # Other containers state no length, and FFmpeg's estimate of it proves nothing.
        is_stated = name in ("avi", "flv", "asf") or "matroska" in name
        slack = max(Fraction(1, 2), 3 / self.rate)
        return is_stated and self._end_reached < self._stated_duration() - slack


def _known_tracks(container: InputContainer) -> int:
    unheard = [s for s in container.streams.audio if not (s.codec_context and s.codec_context.rate)]
    return len(container.streams) - len(unheard)


def _end_of(packet: Packet) -> Fraction:
    stamp = packet.dts if packet.pts is None else packet.pts
    return ((stamp or 0) + (packet.duration or 0)) * as_fraction(packet.time_base)
