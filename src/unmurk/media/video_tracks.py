"""Carrying a video's sound and subtitles into a new file."""

import logging
from fractions import Fraction
from typing import Any

import av
from av.container import OutputContainer
from av.stream import Disposition, Stream

from unmurk.media.video_reading import Timeline, VideoReader

# MP4 could hold more, such as PCM and DTS, but few players would play them.
_MP4_CODECS = {"aac", "mp3", "opus", "flac", "ac3", "eac3", "alac", "mov_text"}
_TEXT_SUBTITLES = {"subrip", "srt", "ass", "ssa", "webvtt", "mov_text", "text"}
_CONVERT_TO = {
    "mp4": {"audio": "aac", "subtitle": "mov_text"},
    "mov": {"audio": "aac", "subtitle": "mov_text"},
    "matroska": {"audio": "aac", "subtitle": "subrip"},
    "webm": {"audio": "libopus", "subtitle": "webvtt"},
}

log = logging.getLogger("unmurk")


class Tracks:
    """Copies each track that the container can hold, and converts or reports the others."""

    def __init__(self, reader: VideoReader, output: OutputContainer, name: str) -> None:
        self._output, self._start = output, reader.start
        self._targets: dict[int, Any] = {}
        self._converted: dict[int, Any] = {}
        self._timelines: dict[int, Timeline] = {}
        for source in reader.container.streams:
            if source is reader.stream or source.disposition & Disposition.attached_pic:
                continue
            codec = source.codec_context.codec.canonical_name if source.codec_context else None
            kind = "sound" if source.type == "audio" else source.type
            label = f"{kind} track {source.index}" + (f" ({codec})" if codec else "")
            if source.type == "attachment" and output.format.name == "matroska":
                output.add_stream_from_template(source)
            elif codec and source in reader.tracks and (target := self._add(source, codec)):
                target.metadata.update(source.metadata)
                target.disposition = source.disposition
                self._targets[source.index] = target
                if source.index in self._converted:
                    converted = target.codec_context.codec.canonical_name
                    log.info("%s: %s is converted to %s", name, label, converted)
            else:
                log.warning("%s: written without %s", name, label)

    def _add(self, source: Any, codec: str) -> Stream | None:
        container = self._output.format.name
        if source.type == "audio":
            self._timelines[source.index] = Timeline(self._start, source.time_base)
        is_held = source.codec_context.name in self._output.supported_codecs
        if container == "mov":
            is_held &= codec not in ("opus", "flac", "vorbis")
        if codec in _MP4_CODECS if container == "mp4" else is_held:
            return self._output.add_stream_from_template(source)  # type: ignore[no-any-return]
        encoder = _CONVERT_TO[container][source.type]
        target: Any
        if source.type == "audio":
            layout = (
                source.codec_context.layout
                if source.codec_context.layout.name in ("5.1", "7.1")
                else None
            )
            channels = (
                min(source.codec_context.channels, 2)
                if layout is None
                else source.codec_context.channels
            )
            target = self._output.add_stream(
                encoder,
                rate=44100 if encoder == "aac" and source.codec_context.rate == 44100 else 48000,
                layout=layout or ("mono", "stereo")[channels - 1],
                bit_rate=96_000 * channels,
            )
        elif codec in _TEXT_SUBTITLES:
            source.codec_context.open(strict=False)
            target = self._output.add_stream(encoder, time_base=Fraction(1, 1000))
            target.codec_context.subtitle_header = source.codec_context.subtitle_header
        else:
            return None
        self._converted[source.index] = source
        return target  # type: ignore[no-any-return]

    def write(self, packet: "av.Packet[Any]") -> None:
        index, unit = packet.stream_index, packet.time_base
        if (target := self._targets.get(index)) is None:
            return
        time = None if packet.pts is None else packet.pts * unit
        if index in self._timelines:
            time = self._timelines[index].place(time, (packet.duration or 1) * unit)
        else:
            time = (time or 0) - self._start
        packet.pts = packet.dts = round(time / unit)
        if index not in self._converted:
            packet.stream = target
            self._output.mux(packet)
        elif target.type == "audio":
            self._convert_sound(packet, target)
        elif subtitle := self._converted[index].codec_context.decode2(packet):
            converted = target.codec_context.encode_subtitle(subtitle)
            converted.stream, converted.time_base = target, unit
            converted.pts, converted.dts = packet.pts, packet.dts
            converted.duration = packet.duration
            self._output.mux(converted)

    def _convert_sound(self, packet: "av.Packet[Any]", target: av.AudioStream) -> None:
        try:
            sounds = packet.decode()
        except av.InvalidDataError:
            return  # A player would skip it too.
        for sound in sounds:
            self._output.mux(target.encode(sound))

    def flush(self) -> None:
        for index in self._converted:
            if self._targets[index].type == "audio":
                self._output.mux(self._targets[index].encode(None))
