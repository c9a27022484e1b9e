"""The sound of a live source, which is kept whole while its pictures may be dropped."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction

import av
from av.container import OutputContainer

from unmurk.media.video_sound import SoundEncoder

_MAX_WAITING_PIECES = 1000  # Twenty seconds or more.


class LiveSound:
    """Decoded sound that waits for its one writer, across all connections to the source."""

    def __init__(self, rate: int, channels: int) -> None:
        self.rate, self.channels = rate, channels
        self.is_wanted = False
        """Set by the writer. Until then, no sound is decoded."""
        self.origin = 0.0
        """The `time.monotonic()` from which the source's times count."""
        self._waiting: deque[tuple[av.AudioFrame, float]] = deque(maxlen=_MAX_WAITING_PIECES)

    def add(self, sound: av.AudioFrame, moment: float) -> None:
        self._waiting.append((sound, moment))

    def take(self) -> Iterator[tuple[av.AudioFrame, Fraction]]:
        """Each piece that waits, with its time in seconds from the start of the source."""
        with suppress(IndexError):
            while True:
                sound, moment = self._waiting.popleft()
                yield sound, Fraction(moment - self.origin)


class LiveSoundTrack:
    """Adds a track to `output` for a live source's sound, from the time `start` on."""

    def __init__(self, sound: LiveSound, output: OutputContainer, start: Fraction) -> None:
        self._sound, self._output, self._start = sound, output, start
        self._encoder = SoundEncoder(output, sound.rate, sound.channels)

    def write(self) -> None:
        """Encode the sound that has arrived."""
        for sound, time in self._sound.take():
            if time >= self._start:
                self._output.mux(list(self._encoder.encode(sound, time)))

    def flush(self) -> None:
        self._output.mux(list(self._encoder.flush()))
