"""Carrying a video's sound, subtitles and cover into a new file."""

import io
import logging
from collections.abc import Callable, Iterable
from fractions import Fraction

import av
from av.container import OutputContainer
from av.stream import AttachmentStream, Disposition, Stream
from av.subtitles.stream import SubtitleStream

from unmurk.media.video_clock import Packet, as_fraction
from unmurk.media.video_metadata import holds_cover, lasting_tags
from unmurk.media.video_reading import VideoReader
from unmurk.media.video_sound import SoundConverter, steady_sound_tracks

# MP4 could hold more, such as PCM and DTS, but few players would play them.
_MP4_CODECS = {"aac", "mp3", "opus", "flac", "ac3", "eac3", "alac", "mov_text"}
_TEXT_SUBTITLES = {"subrip", "srt", "ass", "ssa", "webvtt", "mov_text", "text"}
_SUBTITLE_CODECS = {"mp4": "mov_text", "mov": "mov_text", "matroska": "subrip", "webm": "webvtt"}

log = logging.getLogger("unmurk")


def codec_of(stream: Stream) -> str | None:
    return stream.codec_context.codec.canonical_name if stream.codec_context else None


def can_hold(container: str, stream: Stream) -> bool:
    """Whether the container takes a copy of the stream. Only its muxer knows, so it is tried."""
    try:
        with av.open(io.BytesIO(), "w", container) as trial:
            trial.add_stream_from_template(stream, opaque=True)
            trial.start_encoding()
    except (av.FFmpegError, ValueError):
        return False
    return True


class SideTracks:
    """Copies each track that the container can hold, and converts or reports the others.

    With `strip`, only sound is kept: drones and dashcams write their position as subtitles.
    """

    def __init__(
        self, reader: VideoReader, output: OutputContainer, name: str, *, strip: bool
    ) -> None:
        self._output, self._name = output, name
        self._steady = steady_sound_tracks(reader)
        self._routes: dict[int, Callable[[Packet], Iterable[Packet]]] = {}
        self._converters: list[SoundConverter] = []
        self._labels: dict[int, str] = {}
        self._last_stamps: dict[int, int] = {}
        self._damaged: set[int] = set()
        for source in reader.container.streams:
            if source is reader.stream:
                continue
            label = self._labels[source.index] = _label(source)
            if strip and source.type != "audio":
                log.info("%s: stripped of %s", name, label)
            elif (target := self._add(source)) is None:
                log.warning("%s: written without %s", name, label)
            else:
                target.metadata.update({} if strip else lasting_tags(source.metadata))
                target.disposition = source.disposition

    def _add(self, source: Stream) -> Stream | None:
        container = self._output.format.name
        if isinstance(source, AttachmentStream) and container == "matroska":
            return self._output.add_stream_from_template(source)
        if self._can_copy(source):
            target = self._output.add_stream_from_template(source, opaque=True)
            self._routes[source.index] = lambda packet: [self._retarget(packet, target)]
            return target
        converted: Stream
        if isinstance(source, av.AudioStream) and codec_of(source):
            converter = SoundConverter(source, self._output)
            self._converters.append(converter)
            self._routes[source.index], converted = converter.convert, converter.stream
        elif isinstance(source, SubtitleStream) and codec_of(source) in _TEXT_SUBTITLES:
            converted = self._add_subtitles(source, _SUBTITLE_CODECS[container])
        else:
            return None
        log.info("%s: %s is converted to %s", self._name, _label(source), codec_of(converted))
        return converted

    def _can_copy(self, source: Stream) -> bool:
        container, codec = self._output.format.name, codec_of(source)
        if source.disposition & Disposition.attached_pic:
            return holds_cover(self._output) and codec in ("mjpeg", "png")
        if source.type != "subtitle" and source.index not in self._steady:
            return False
        if container == "mp4" and codec not in _MP4_CODECS:
            return False
        if container == "mov" and codec in ("opus", "flac", "vorbis"):
            return False
        return can_hold(container, source)

    def _add_subtitles(self, source: SubtitleStream, codec: str) -> Stream:
        target = self._output.add_stream(codec, time_base=Fraction(1, 1000))
        assert isinstance(target, SubtitleStream)
        decoder, encoder = source.codec_context, target.codec_context
        decoder.open(strict=False)
        encoder.subtitle_header = decoder.subtitle_header

        def convert(packet: Packet) -> Iterable[Packet]:
            if subtitle := decoder.decode2(packet):
                line = encoder.encode_subtitle(subtitle)
                line.time_base, line.pts = packet.time_base, packet.pts
                line.duration = packet.duration
                yield self._retarget(line, target)

        self._routes[source.index] = convert
        return target

    def _retarget(self, packet: Packet, target: Stream) -> Packet:
        """Give the packet to `target`, later than the one before it, as muxers demand."""
        stamp = packet.pts or 0
        if (last := self._last_stamps.get(target.index)) is not None:
            tick = max(1, round(as_fraction(target.time_base or 0) / as_fraction(packet.time_base)))
            stamp = max(stamp, last + tick)
        packet.pts = packet.dts = self._last_stamps[target.index] = stamp
        packet.stream = target
        return packet

    def write(self, packet: Packet) -> None:
        if (route := self._routes.get(index := packet.stream_index)) is None:
            return
        self._output.start_encoding()
        try:
            for routed in route(packet):
                self._output.mux(routed)
        except (av.FFmpegError, ValueError) as error:
            if isinstance(error, OSError) and not isinstance(error, PermissionError):
                raise  # The disk's fault. Decoders' plain -1 reads as a PermissionError.
            if index not in self._damaged:
                self._damaged.add(index)
                log.warning(
                    "%s: written without damaged parts of %s", self._name, self._labels[index]
                )

    def flush(self) -> None:
        for converter in self._converters:
            self._output.mux(list(converter.flush()))


def _label(source: Stream) -> str:
    if source.disposition & Disposition.attached_pic:
        return "the cover art"
    kind, codec = "sound" if source.type == "audio" else source.type, codec_of(source)
    return f"{kind} track {source.index}" + (f" ({codec})" if codec else "")
