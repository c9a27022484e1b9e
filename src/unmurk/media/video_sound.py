"""Converting a sound track whose format may change, and finding out whether it does."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from fractions import Fraction

import av
import numpy as np
from av.container import OutputContainer

from unmurk.media.video_clock import MAX_GAP, Packet, as_fraction
from unmurk.media.video_reading import VideoReader

_MAX_DRIFT_SECONDS = 0.05
_SAMPLED_PACKETS = 8  # Every eighth: five or more a second.


def steady_sound_tracks(reader: VideoReader) -> set[int]:
    """The indices of the sound tracks that keep one codec, rate and layout, as a copy must."""
    if not reader.is_streaming_format:
        return {track.index for track in reader.container.streams.audio}
    if not (reader.path and reader.container.streams.audio):
        return set()
    formats: defaultdict[int, set[tuple[int, int]]] = defaultdict(set)
    counts: Counter[int] = Counter()
    failures: Counter[int] = Counter()
    with closing(reader.reopen()) as twin, suppress(av.FFmpegError, IndexError):
        tracks = {track.index: track for track in twin.container.streams.audio}
        for packet in twin.container.demux(*tracks.values()):
            if not packet.size:
                continue
            index = packet.stream_index
            if counts[index] % _SAMPLED_PACKETS == 0 or packet.has_sidedata("new_extradata"):
                try:
                    sounds = tracks[index].decode(packet)
                    formats[index] |= {(s.rate, s.layout.nb_channels) for s in sounds}
                except av.FFmpegError:
                    failures[index] += 1  # Damage, or another codec.
            counts[index] += 1
    return {i for i, seen in formats.items() if len(seen) == 1 and failures[i] <= 1}


class SoundEncoder:
    """Encodes sound of any rate and layout as one unbroken track, with silence in its gaps."""

    def __init__(self, output: OutputContainer, rate: int, channels: int) -> None:
        codec = "libopus" if output.format.name == "webm" else "aac"
        self._layout = {1: "mono", 6: "5.1", 8: "7.1"}.get(channels, "stereo")
        self._rate = 44100 if codec == "aac" and rate == 44100 else 48000
        stream = output.add_stream(codec, self._rate)
        assert isinstance(stream, av.AudioStream)
        self.stream = stream
        stream.codec_context.layout = self._layout
        stream.codec_context.bit_rate = 96_000 * stream.codec_context.channels
        self._resampler = av.AudioResampler()
        self._format: tuple[str, str, int] | None = None
        self._position: int | None = None  # In samples: the end of what has been encoded.

    def encode(self, sound: av.AudioFrame, time: Fraction | None) -> Iterator[Packet]:
        """Encode a piece that belongs at `time`, in seconds, or else after the one before."""
        if (format := (sound.format.name, sound.layout.name, sound.rate)) != self._format:
            yield from self._resample(None)
            self._format = format
            self._resampler = av.AudioResampler("fltp", self._layout, self._rate)
        due = round((time or 0) * self._rate)
        if self._position is None or due - self._position > MAX_GAP * self._rate:
            self._position = due
        gap = 0 if time is None else due - self._position
        if gap < -_MAX_DRIFT_SECONDS * self._rate:
            return
        if gap > _MAX_DRIFT_SECONDS * self._rate:
            samples = np.zeros((self.stream.codec_context.channels, gap), np.float32)
            silence = av.AudioFrame.from_ndarray(samples, "fltp", self._layout)
            silence.rate = self._rate
            yield from self._encode(silence)
        yield from self._resample(sound)

    def flush(self) -> Iterator[Packet]:
        yield from self._resample(None)
        yield from self.stream.encode(None)

    def _resample(self, sound: av.AudioFrame | None) -> Iterator[Packet]:
        for resampled in self._resampler.resample(sound):
            yield from self._encode(resampled)

    def _encode(self, sound: av.AudioFrame) -> list[Packet]:
        sound.pts, sound.time_base = self._position, Fraction(1, self._rate)
        self._position = (self._position or 0) + sound.samples
        return self.stream.encode(sound)


class SoundConverter(SoundEncoder):
    """Decodes the packets of a file's sound track, and encodes them again."""

    def __init__(self, source: av.AudioStream, output: OutputContainer) -> None:
        self._decoder = source.codec_context
        super().__init__(output, self._decoder.rate, self._decoder.channels)

    def convert(self, packet: Packet) -> Iterator[Packet]:
        for sound in self._decoder.decode(packet):
            time = None if sound.pts is None else sound.pts * as_fraction(packet.time_base)
            yield from self.encode(sound, time)
