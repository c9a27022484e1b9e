"""Reading every frame of a video, each with its own time."""

import logging
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, Self

import av
from av.container import InputContainer
from av.stream import Disposition

from unmurk.errors import UnmurkError
from unmurk.media.formats import first_bytes
from unmurk.media.frames import MAX_FRAME_PIXELS, Frame, check_picture, stored_orientation

# Tags need not be UTF-8. PyAV 19 passes such bytes through; 18, the last for Python 3.11, if asked.
ANY_TAG_ENCODING: dict[str, Any] = (
    {"metadata_errors": "surrogateescape"} if av.__version__.startswith("18.") else {}
)

log = logging.getLogger("unmurk")


class DamagedVideoError(UnmurkError):
    """Raised after the last frame that could be read."""


class Timeline:
    """Keeps one stream's times rising, also where they are missing or where clips were joined."""

    def __init__(self, start: Fraction, tick: Fraction) -> None:
        self._shift, self._tick = -start, tick
        self._last: Fraction | None = None

    def place(self, time: Fraction | None, step: Fraction) -> Fraction:
        """The time for an item that claims `time`, and should come `step` after the last."""
        expected = Fraction(0) if self._last is None else self._last + step
        placed = expected if time is None else time + self._shift
        if self._last is not None and placed <= self._last:
            if self._last - placed > max(2 * step, Fraction(1, 10)):
                self._shift += expected - placed
                placed = expected
            else:
                placed = self._last + self._tick
        self._last = placed
        return placed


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
    return stream


def frame_rate(stream: av.VideoStream) -> Fraction:
    rates = (stream.guessed_rate, stream.average_rate)
    return next((Fraction(rate) for rate in rates if rate and rate <= 500), Fraction(25))


class VideoReader:
    """Iterate it once for the frames. `tracks` are the streams whose packets come with them."""

    is_live = False

    def __init__(self, container: InputContainer, name: str) -> None:
        self.container, self.name = container, name
        try:
            self.stream = main_video_stream(container, name)
        except UnmurkError:
            container.close()
            raise
        self.stream.codec_context.thread_type = "AUTO"
        self.rate = frame_rate(self.stream)
        self.time_base = Fraction(self.stream.time_base or 1 / self.rate)
        self.aspect = Fraction(self.stream.sample_aspect_ratio or 1)
        self.start = Fraction(max(container.start_time or 0, 0), av.time_base)
        self.frame_count = self.stream.frames or round(self._stated_duration() * self.rate) or None
        self.tracks = [*container.streams.audio, *container.streams.subtitles]
        self._packets: list[av.Packet[Any]] = []
        self._faults: list[str] = []

    @classmethod
    def from_file(cls, path: Path) -> Self:
        if not first_bytes(path):
            raise UnmurkError(f"{path}: the file is empty")
        # A playlist in disguise must not send FFmpeg to the network.
        local_only = {"protocol_whitelist": "file"}
        return cls(open_container(f"file:{path}", str(path), options=local_only), str(path))

    def close(self) -> None:
        self.container.close()

    def __iter__(self) -> Iterator[Frame]:
        timeline = Timeline(self.start, self.time_base)
        # AVI stores no display times; what FFmpeg guesses for them is out of order.
        uses_dts = self.container.format.name == "avi"
        held: Frame | None = None
        orientation = patched = 0
        for index, picture in enumerate(self._progressive(self._decode())):
            check_picture(picture, self.name)
            if picture.side_data.get("DISPLAYMATRIX") is not None or not orientation:
                orientation = stored_orientation(picture)
            patched += picture.is_corrupt
            unit = picture.time_base or self.time_base
            stamp = None if uses_dts and index == 0 else picture.dts if uses_dts else picture.pts
            if uses_dts and index == 0:
                timeline = Timeline((picture.dts or 0) * unit, self.time_base)
            duration = (0 if uses_dts else picture.duration or 0) * unit or 1 / self.rate
            time = timeline.place(None if stamp is None else stamp * unit, duration)
            if held:  # One frame is held back, so that the last can carry the last of the sound.
                held.duration = time - held.time
                yield held
            held = Frame(index, time, duration, picture, orientation, self._packets)
            self._packets = []
        if held is None:
            raise UnmurkError(f"{self.name}: damaged: no frame can be decoded")
        held.packets += self._packets
        yield held
        if self._faults:
            raise DamagedVideoError(f"{self.name}: {self._faults[-1]}")
        if patched:
            log.warning("%s: %d damaged frames were patched up while decoding", self.name, patched)

    def _stated_duration(self) -> Fraction:
        if self.container.format.name == "avi":  # FFmpeg shrinks it to fit a truncated file.
            return self.stream.frames * self.time_base
        return Fraction(self.container.duration or 0, av.time_base)

    def _decode(self) -> Iterator[av.VideoFrame]:
        has_begun, reached, is_cut = False, Fraction(0), False
        for packet in self._demux():
            if packet.size and (stamp := packet.dts if packet.pts is None else packet.pts):
                reached = max(reached, (stamp + (packet.duration or 0)) * packet.time_base)
            if packet.stream_index != self.stream.index:
                if packet.stream in self.tracks:
                    self._packets.append(packet)
                continue
            is_cut = packet.is_corrupt
            try:
                pictures = self.stream.decode(packet)
            except av.FFmpegError:
                if has_begun:  # A recording may well begin between two key frames.
                    self._faults[:] = [f"damaged near {float(reached - self.start):.1f} s"]
                continue
            has_begun |= bool(pictures)
            yield from pictures
        try:
            yield from self.stream.decode(None)
        except av.FFmpegError:
            is_cut = True
        if is_cut or self._ends_early(reached):
            self._faults.append(f"cut short after {float(reached - self.start):.1f} s")

    def _demux(self) -> Iterator["av.Packet[Any]"]:
        try:
            for packet in self.container.demux():
                if packet.size:
                    yield packet
        except av.FFmpegError as error:
            self._faults.append(describe(error))

    def _ends_early(self, reached: Fraction) -> bool:
        name, size = self.container.format.name, self.container.size
        if "mp4" in name and size and len(index := self.stream.index_entries):
            return bool(index[len(index) - 1].pos + index[len(index) - 1].size > size > 0)
        # Other containers state no length, and FFmpeg's estimate of it proves nothing.
        is_stated = name in ("avi", "flv", "asf") or "matroska" in name
        return is_stated and reached < self._stated_duration() - max(Fraction(1, 2), 3 / self.rate)

    def _progressive(self, pictures: Iterator[av.VideoFrame]) -> Iterator[av.VideoFrame]:
        """Deinterlace from the first interlaced frame on, keeping the frame rate."""
        graph = None
        for picture in pictures:
            if graph is None and not picture.interlaced_frame:
                yield picture
                continue
            if graph is None:
                log.info("%s: interlaced; the fields are merged into whole frames", self.name)
                graph = av.filter.Graph()
                graph.link_nodes(
                    graph.add_buffer(template=self.stream, time_base=self.time_base),
                    graph.add("bwdif", "mode=send_frame:deint=interlaced"),
                    graph.add("buffersink"),
                ).configure()
            graph.vpush(picture)
            yield from _drain(graph)
        if graph:
            graph.vpush(None)
            yield from _drain(graph)


def _drain(graph: av.filter.Graph) -> Iterator[av.VideoFrame]:
    while True:
        try:
            yield graph.vpull()
        except (av.BlockingIOError, av.EOFError):
            return
