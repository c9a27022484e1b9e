"""The container of a new video: its options, tags and side tracks."""

from fractions import Fraction
from typing import Protocol

import av

from unmurk.media.live_sound import LiveSound, LiveSoundTrack
from unmurk.media.video_clock import Packet
from unmurk.media.video_metadata import KEYED_TAGS_FLAG, lasting_tags, needs_keyed_tags
from unmurk.media.video_reading import ANY_TAG_ENCODING, VideoReader
from unmurk.media.video_tracks import SideTracks

_FRAGMENTS = {"movflags": "frag_keyframe+empty_moov+default_base_moof", "frag_duration": "500000"}
# Half a second, so that sound which has stopped coming does not keep pictures from the disk.
_RECORDING = {"flush_packets": "1", "max_interleave_delta": "500000"}
_CLUSTERS = {"cluster_time_limit": "500"}


class Reader(Protocol):
    """What a writer needs to know of a file's or a live source's reader."""

    name: str
    is_live: bool
    rate: Fraction
    time_base: Fraction
    aspect: Fraction

    @property
    def sound(self) -> LiveSound | None:
        """The sound of a live source that has any."""


class Muxer:
    """An open container. Add the picture's stream to `output`, then call `add_side_tracks`."""

    def __init__(
        self, address: str, container: str, reader: Reader, name: str, *, strip: bool
    ) -> None:
        self._reader, self._name, self._strip = reader, name, strip
        self._tracks: SideTracks | None = None
        self._live_sound: LiveSoundTrack | None = None
        source = reader.container if isinstance(reader, VideoReader) and not strip else None
        tags = lasting_tags(source.metadata) if source else {}
        is_mp4 = container in ("mp4", "mov")
        if reader.is_live:
            options = _RECORDING | (_FRAGMENTS if is_mp4 else _CLUSTERS)
        elif is_mp4:
            keyed = f"+{KEYED_TAGS_FLAG}" if needs_keyed_tags(container, tags) else ""
            # "unofficial" lets a copy keep its Dolby Vision and 360° boxes.
            options = {"movflags": f"faststart{keyed}", "strict": "unofficial"}
        else:
            options = {}
        self.output = av.open(
            address, "w", container, container_options=options, **ANY_TAG_ENCODING
        )
        self.output.metadata.update(tags)
        if isinstance(reader, VideoReader) and not strip:
            self.output.set_chapters(reader.chapters())

    def add_side_tracks(self, start: Fraction = Fraction(0)) -> None:
        """Add the sound and subtitles. A live source's sound begins at the time `start`."""
        reader = self._reader
        if isinstance(reader, VideoReader):
            if not self._strip:
                self.output.streams.video[0].metadata.update(lasting_tags(reader.stream.metadata))
            self._tracks = SideTracks(reader, self.output, self._name, strip=self._strip)
        elif reader.sound:
            self._live_sound = LiveSoundTrack(reader.sound, self.output, start)

    def write_live_sound(self) -> None:
        if self._live_sound:
            self._live_sound.write()

    def write_side(self, packet: Packet) -> None:
        if self._tracks:
            self._tracks.write(packet)

    def close(self) -> None:
        try:
            if self._tracks:
                self._tracks.flush()
            if self._live_sound:
                self._live_sound.flush()
        finally:
            self.output.close()
