"""Live sources: always the newest frame, and a new connection when the old one drops."""

import atexit
import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from functools import partial
from itertools import chain
from typing import Protocol

import av
from av.container import InputContainer

from unmurk.concurrency.scheduler import usable_cores
from unmurk.concurrency.waiting import POLL_SECONDS
from unmurk.errors import UnmurkError
from unmurk.media.frames import DecodedFrame, check_picture
from unmurk.media.live_sound import LiveSound
from unmurk.media.video_clock import Packet
from unmurk.media.video_reading import frame_rate, main_video_stream

TIMEOUT_SECONDS = 10.0
FIRST_PAUSE_SECONDS, MAX_PAUSE_SECONDS = 0.25, 2.0
_BACKLOG_SECONDS, _MAX_BACKLOG_SECONDS = 0.15, 3.0
_MAX_CLOCK_ERROR_SECONDS = 2
_MAX_SLICE_THREADS = 16

log = logging.getLogger("unmurk")


class Feed(Protocol):
    """One connection to a live source."""

    rate: Fraction
    sound: LiveSound | None
    """Where the connection's sound goes. The reader puts its own here for each later one."""

    def pictures(self, stop: threading.Event) -> Iterator[tuple[av.VideoFrame, float]]:
        """Each picture with the `time.monotonic()` it belongs at, until the connection ends."""


class LiveReader:
    """Iterate it for the newest frame each time, until `until` is set. The others are dropped.

    `reconnect` gives None once the source has nothing new. The first picture must come by the
    `time.monotonic()` of `deadline`.
    """

    is_live = True
    frame_count = None
    time_base = Fraction(1, 90_000)
    aspect = Fraction(1)

    def __init__(
        self,
        feed: Feed,
        reconnect: Callable[[], Feed | None],
        name: str,
        until: threading.Event,
        deadline: float = math.inf,
    ) -> None:
        self.name, self.rate, self.sound, self.until = name, feed.rate, feed.sound, until
        self._reconnect, self._deadline = reconnect, deadline
        self._newest: DecodedFrame | Exception | None = None
        self._changed, self._stop = threading.Condition(), threading.Event()
        self._thread = threading.Thread(target=self._run, args=(feed,), daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def close(self) -> None:
        atexit.unregister(self.close)
        self._stop.set()
        self._thread.join(1)

    def __iter__(self) -> Iterator[DecodedFrame]:
        has_begun = False
        while not self.until.is_set() and (has_begun or time.monotonic() < self._deadline):
            is_over = not self._thread.is_alive()
            with self._changed:
                self._changed.wait_for(lambda: self._newest is not None, POLL_SECONDS)
                newest, self._newest = self._newest, None
            if isinstance(newest, Exception):
                raise newest
            if newest:
                has_begun = True
                yield newest
            elif is_over:
                break
        if not has_begun:
            raise no_picture(self.name)

    def _offer(self, item: DecodedFrame | Exception) -> None:
        with self._changed:
            self._newest = item
            self._changed.notify()

    def _run(self, feed: Feed) -> None:
        try:
            self._receive(feed)
        except Exception as error:
            self._offer(error)

    def _receive(self, feed: Feed | None) -> None:
        index, first, last, pause = 0, None, -self.time_base, FIRST_PAUSE_SECONDS
        while not self._stop.is_set():
            for picture, moment in feed.pictures(self._stop) if feed else ():
                check_picture(picture, self.name)
                if pause > FIRST_PAUSE_SECONDS:
                    log.info("%s: connected again", self.name)
                first, pause = moment if first is None else first, FIRST_PAUSE_SECONDS
                if self.sound:
                    self.sound.origin = first
                ticks = round((moment - first) / self.time_base)
                last = max(ticks * self.time_base, last + self.time_base)
                self._offer(DecodedFrame(index, last, 1 / self.rate, picture))
                index += 1
            if pause == FIRST_PAUSE_SECONDS and not self._stop.is_set():
                log.warning("%s: connection lost; trying again", self.name)
            if self._stop.wait(pause):
                return
            feed, pause = None, min(2 * pause, MAX_PAUSE_SECONDS)
            with suppress(UnmurkError):
                if (feed := self._reconnect()) is None:
                    log.warning("%s: starts over with the same frames, so it has ended", self.name)
                    return
                feed.sound = self.sound


class NetworkFeed:
    """Receives in one thread and decodes in another, so that no backlog hides in the socket."""

    def __init__(
        self,
        container: InputContainer,
        name: str,
        already_read: Iterable[Packet] = (),
    ) -> None:
        self._already_read = iter(already_read)
        self._container, self._stream = container, main_video_stream(container, name)
        # Frame threads would each hold a frame back.
        self._stream.codec_context.thread_type = "SLICE"
        self._stream.codec_context.thread_count = min(usable_cores(), _MAX_SLICE_THREADS)
        self.rate = frame_rate(self._stream)
        self._sound_tracks = [track for track in container.streams.audio if track.codec_context][:1]
        self.sound: LiveSound | None = None
        for track in self._sound_tracks:
            self.sound = LiveSound(track.codec_context.rate, track.codec_context.channels)
        self._clock, self._sound_clock = _ArrivalClock(), _ArrivalClock()
        self._backlog: deque[tuple[Packet, float] | None] = deque()
        self._needs_key_frame = False
        self._changed = threading.Condition()

    def pictures(self, stop: threading.Event) -> Iterator[tuple[av.VideoFrame, float]]:
        receiver = threading.Thread(target=self._receive, args=(stop,), daemon=True)
        receiver.start()
        # These carry no times of their own; FFmpeg makes some up.
        is_timed = "jpeg" not in self._container.format.name
        while item := self._next_packet():
            packet, arrival = item
            try:
                pictures = self._stream.decode(packet)
            except av.FFmpegError:
                continue  # The next key frame mends it.
            for picture in pictures:
                stated = picture.time if is_timed else None
                yield picture, arrival if stated is None else self._clock.moment(stated, arrival)
        receiver.join()
        self._container.close()

    def _next_packet(self) -> tuple[Packet, float] | None:
        with self._changed:
            self._changed.wait_for(lambda: self._backlog)
            return self._backlog.popleft()

    def _receive(self, stop: threading.Event) -> None:
        # HLS delivers seconds of video at once, which must be played out at their own pace.
        is_paced, due = self._container.format.name == "hls", 0.0
        try:
            # PyAV 18 raises IndexError at the end if a stream appeared midway.
            with suppress(av.FFmpegError, UnmurkError, IndexError):
                packets: Iterable[Packet] = self._container.demux(self._stream, *self._sound_tracks)
                for packet in chain(self._already_read, packets):
                    if packet.stream is not self._stream:
                        self._add_sound(packet)
                        if stop.is_set():
                            return
                        continue
                    if is_paced:
                        due = max(due, time.monotonic() - 0.5) + 0.98 / self.rate
                    if stop.wait(max(0, due - time.monotonic())):
                        return
                    self._add(packet)
        finally:
            with self._changed:
                self._backlog.append(None)
                self._changed.notify()

    def _add_sound(self, packet: Packet) -> None:
        if not (self.sound and self.sound.is_wanted and self._clock.offset is not None):
            return
        arrival = time.monotonic()
        with suppress(av.FFmpegError):
            for sound in self._sound_tracks[0].decode(packet):
                # It shares the pictures' clock, unless the camera gives it one of its own.
                stamp = sound.time
                moment = arrival if stamp is None else stamp + self._clock.offset
                if stamp is not None and abs(moment - arrival) > _MAX_CLOCK_ERROR_SECONDS:
                    moment = self._sound_clock.moment(stamp, arrival)
                self.sound.add(sound, moment)

    def _add(self, packet: Packet) -> None:
        now = time.monotonic()
        with self._changed:
            oldest = self._backlog[0] if self._backlog else None
            allowed = _BACKLOG_SECONDS if packet.is_keyframe else _MAX_BACKLOG_SECONDS
            if oldest and now - oldest[1] > allowed:
                self._backlog.clear()  # Decoding has fallen behind, and starts afresh.
                self._needs_key_frame = True
            self._needs_key_frame &= not packet.is_keyframe
            if not self._needs_key_frame:
                self._backlog.append((packet, now))
                self._changed.notify()


class _ArrivalClock:
    """Turns a camera's timestamps into `time.monotonic()`, starting afresh where they jump."""

    offset: float | None = None

    def moment(self, stamp: float, arrival: float) -> float:
        if self.offset is None or abs(stamp + self.offset - arrival) > _MAX_CLOCK_ERROR_SECONDS:
            self.offset = arrival - stamp
        return stamp + self.offset


class CameraFeed:
    """OpenCV opens a camera by its number on Linux, macOS and Windows alike."""

    sound: LiveSound | None = None

    def __init__(self, number: int, name: str) -> None:
        import cv2

        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        self._camera = cv2.VideoCapture(number)
        if not self._camera.isOpened():
            raise UnmurkError(f"{name}: no such camera, or it is in use or not permitted")
        rate = self._camera.get(cv2.CAP_PROP_FPS)
        self.rate = Fraction(rate if 0 < rate <= 500 else 30).limit_denominator(1001)

    def pictures(self, stop: threading.Event) -> Iterator[tuple[av.VideoFrame, float]]:
        try:
            while not stop.is_set():
                is_read, pixels = self._camera.read()
                if not is_read:
                    return
                yield av.VideoFrame.from_ndarray(pixels, "bgr24"), time.monotonic()  # type: ignore[arg-type]
        finally:
            self._camera.release()


def open_camera(
    number: int, name: str, until: threading.Event, patience: float = math.inf
) -> LiveReader:
    connect, deadline = partial(CameraFeed, number, name), time.monotonic() + patience
    return LiveReader(connect(), connect, name, until, deadline)


def no_picture(name: str) -> UnmurkError:
    return UnmurkError(f"{name}: no picture arrived that could be decoded")
