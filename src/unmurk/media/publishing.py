"""Publishing frames to an RTSP server, with a new connection when the old one drops."""

import logging
import math
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from urllib.parse import urlsplit

import av
from av.container import OutputContainer

from unmurk.concurrency.waiting import AbandonedError, call_unless
from unmurk.errors import UnmurkError
from unmurk.image.formats import Picture
from unmurk.media.addresses import stream_name
from unmurk.media.certificates import untrusted
from unmurk.media.frames import DecodedFrame
from unmurk.media.live import FIRST_PAUSE_SECONDS, MAX_PAUSE_SECONDS
from unmurk.media.stream_encoding import WITHOUT_DELAY, StreamEncoder
from unmurk.media.urls import tls_options
from unmurk.media.video_muxing import Reader
from unmurk.media.video_reading import describe

DEFAULT_PORTS = {"rtsp": 554, "rtsps": 322}
MAX_WRITE_SECONDS = 5.0
_TIMEOUT_SECONDS = 3
_SOUND_INTERVAL_SECONDS = 0.02
_MAX_CARRIED_PACKETS = 100

log = logging.getLogger("unmurk")


@dataclass
class _Connection:
    output: OutputContainer
    encoder: StreamEncoder
    busy_since: float = math.inf
    is_given_up: bool = False

    def is_stuck(self) -> bool:
        """Whether a write has hung. FFmpeg's RTSP muxer ignores its own socket's timeouts."""
        return time.monotonic() > self.busy_since + MAX_WRITE_SECONDS


class Publisher:
    """Encodes and sends the newest frame in a thread of its own, so a slow server stalls nothing.

    The first connection is made at the first frame, and its failure is an error.
    """

    def __init__(self, url: str, reader: Reader) -> None:
        scheme, _, rest = url.partition("://")
        self._url, self._name, self._reader = f"{scheme.lower()}://{rest}", stream_name(url), reader
        self._newest: tuple[DecodedFrame, Picture | None] | None = None
        self._changed, self._closing = threading.Condition(), threading.Event()
        self._thread: threading.Thread | None = None
        self._failure: Exception | None = None

    def write(self, frame: DecodedFrame, changed: Picture | None) -> None:
        """Send `changed` in the place of `frame`, or else the frame itself."""
        if self._failure:
            raise self._failure
        if self._thread is None:
            self._thread = threading.Thread(
                target=self._run, args=(self._connect(frame),), daemon=True
            )
            self._thread.start()
        with self._changed:
            if self._newest:  # Its picture is dropped, but not its sound.
                carried = self._newest[0].packets[-_MAX_CARRIED_PACKETS:]
                frame = replace(frame, packets=carried + frame.packets)
            self._newest = frame, changed
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closing.set()
            self._changed.notify_all()
        if self._thread:
            self._thread.join()

    def _run(self, connection: _Connection | None) -> None:
        try:
            while connection:
                with suppress(AbandonedError):
                    call_unless(connection.is_stuck, partial(self._send, connection))
                connection.is_given_up = True
                connection = self._reconnect()
        except Exception as error:
            self._failure = error

    def _send(self, connection: _Connection) -> None:
        """Send until the connection is lost, or the publisher is closed."""
        interval = _SOUND_INTERVAL_SECONDS if self._reader.sound else None
        # An error that crossed threads would keep the encoder alive, in a reference cycle.
        with suppress(av.FFmpegError), connection.output:
            while self._newest or not self._closing.is_set():
                connection.busy_since = math.inf
                with self._changed:
                    self._changed.wait_for(lambda: self._newest or self._closing.is_set(), interval)
                    if connection.is_given_up:
                        return
                    newest, self._newest = self._newest, None
                connection.busy_since = time.monotonic()
                if newest:
                    connection.encoder.write(*newest)
                else:  # The muxer holds a picture back until the sound has caught up with it.
                    connection.encoder.write_live_sound()
            connection.encoder.flush()

    def _reconnect(self) -> _Connection | None:
        if not self._closing.is_set():
            log.warning("%s: publishing was cut off; trying again", self._name)
        pause = FIRST_PAUSE_SECONDS
        while not self._closing.wait(pause):
            pause = min(2 * pause, MAX_PAUSE_SECONDS)
            with suppress(UnmurkError, AbandonedError):
                if newest := self._newest:
                    connection = self._connect(newest[0])
                    log.info("%s: publishing again", self._name)
                    return connection
        return None

    def _connect(self, first: DecodedFrame) -> _Connection:
        try:
            call_unless(self._closing.is_set, partial(_await_answer, self._url))
        except OSError as error:
            cause = (error.strerror or "no answer in time").lower()
            raise UnmurkError(f"{self._name}: cannot publish: {cause}") from None
        options = WITHOUT_DELAY | tls_options()
        options |= {"rtsp_transport": "tcp", "timeout": str(_TIMEOUT_SECONDS * 10**6)}
        options |= {"avoid_negative_ts": "make_zero"}
        output = av.open(self._url, "w", "rtsp", container_options=options)
        try:
            encoder = StreamEncoder(output, self._reader, first, self._name)
            output.start_encoding()
            return _Connection(output, encoder)
        except av.FFmpegError as error:
            cause = describe(error)
        # Raised out here, unchained: FFmpeg's error holds the address, password and all.
        output.close()
        if self._url.startswith("rtsps") and cause == "input/output error":
            raise untrusted(self._name)
        raise UnmurkError(f"{self._name}: cannot publish: {cause}")


class Pacer:
    """Holds a file's frames back to the pace at which they were filmed."""

    def __init__(self) -> None:
        self._origin = -math.inf

    def wait_for(self, frame: DecodedFrame) -> None:
        now, seconds = time.monotonic(), float(frame.time)
        if now > self._origin + seconds + frame.duration:  # Time that was lost is not made up.
            self._origin = now - seconds
        time.sleep(max(0, self._origin + seconds - now))


def _await_answer(url: str) -> None:
    """Raise OSError unless the server responds.

    PyAV holds the GIL while it connects an output, so a silent server would stop every thread.
    """
    parts = urlsplit(url)
    address = parts.hostname, parts.port or DEFAULT_PORTS[parts.scheme]
    with socket.create_connection(address, _TIMEOUT_SECONDS) as probe:
        probe.sendall(b"OPTIONS * RTSP/1.0\r\nCSeq: 1\r\n\r\n")
        with suppress(ConnectionResetError):  # How a server that expects TLS may respond.
            probe.recv(4096)
