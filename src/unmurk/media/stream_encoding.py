"""Encoding a source's frames and sound as a stream that can be joined at any moment."""

from contextlib import suppress

import av
from av.container import OutputContainer

from unmurk.image.formats import Picture
from unmurk.media.frames import DecodedFrame
from unmurk.media.live_sound import LiveSoundTrack
from unmurk.media.video_clock import Packet
from unmurk.media.video_encoding import VideoEncoder
from unmurk.media.video_muxing import Reader
from unmurk.media.video_reading import VideoReader
from unmurk.media.video_sound import SoundConverter

# A picture does not wait for sound that has stopped coming.
WITHOUT_DELAY = {"flush_packets": "1", "max_interleave_delta": "1"}


class StreamEncoder:
    """Writes H.264 and the first sound track, as AAC, to `output`. No metadata goes with them."""

    def __init__(
        self, output: OutputContainer, reader: Reader, first: DecodedFrame, name: str
    ) -> None:
        self._output = output
        self._video = VideoEncoder(output, reader, first, name)
        self._live_sound = reader.sound and LiveSoundTrack(reader.sound, output, first.time)
        self._converters: dict[int, SoundConverter] = {}
        if isinstance(reader, VideoReader):
            tracks = [track for track in reader.container.streams.audio if track.codec_context]
            self._converters = {t.index: SoundConverter(t, output) for t in tracks[:1]}

    def write(self, frame: DecodedFrame, changed: Picture | None) -> None:
        """Encode `changed` in the place of `frame`, or else the frame itself, and its sound."""
        sound: list[Packet] = []  # Before any write can hang, as the decoder outlives the output.
        for packet in frame.packets:
            if converter := self._converters.get(packet.stream_index):
                with suppress(av.FFmpegError):  # Damaged sound becomes silence.
                    sound += converter.convert(packet)
        self._video.encode(frame, changed)
        self._output.mux(sound)
        self.write_live_sound()

    def write_live_sound(self) -> None:
        if self._live_sound:
            self._live_sound.write()

    def flush(self) -> None:
        self._video.flush()
        if self._live_sound:
            self._live_sound.flush()
        for converter in self._converters.values():
            self._output.mux(list(converter.flush()))
