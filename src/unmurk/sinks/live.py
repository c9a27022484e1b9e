"""The sinks of a live output: to an RTSP server, and as MPEG-TS to standard output."""

import os
import sys
from contextlib import ExitStack, closing, suppress
from functools import partial
from types import SimpleNamespace

import av

from unmurk.concurrency.waiting import AbandonedError, call_unless
from unmurk.errors import UnmurkError
from unmurk.frame import Frame
from unmurk.image.formats import Format
from unmurk.media.frames import DecodedFrame
from unmurk.media.live import LiveReader
from unmurk.media.publishing import Pacer, Publisher
from unmurk.media.stream_encoding import WITHOUT_DELAY, StreamEncoder
from unmurk.media.video_muxing import Reader
from unmurk.sinks.outcome import Outcome
from unmurk.sinks.sink import Sink


class _StreamSink(Sink):
    uses_picture = True

    def __init__(self, reader: Reader, outcome: Outcome) -> None:
        self._reader, outcome.is_reencoded = reader, True
        if reader.sound:
            reader.sound.is_wanted = True

    def wanted_format(self, frame: Frame) -> Format | None:
        return _decoded(frame).encoder_format


class RtspSink(_StreamSink):
    """Publishes the frames at `url`. A file is played at its own pace."""

    def __init__(self, url: str, reader: Reader, outcome: Outcome) -> None:
        super().__init__(reader, outcome)
        self._publisher, self._pacer = Publisher(url, reader), Pacer()

    def open(self, stack: ExitStack) -> None:
        stack.enter_context(closing(self._publisher))

    def write(self, frame: Frame) -> None:
        if not self._reader.is_live:
            self._pacer.wait_for(_decoded(frame))
        self._publisher.write(_decoded(frame), frame.changed)


class StdoutSink(_StreamSink):
    """Writes MPEG-TS to standard output, and waits for its reader."""

    def open(self, stack: ExitStack) -> None:
        # FFmpeg only fills this list, as a wait inside its callback could not be interrupted.
        self._chunks: list[bytes] = []
        options = WITHOUT_DELAY if self._reader.is_live else {}
        file = SimpleNamespace(write=self._chunks.append)
        self._output = stack.enter_context(av.open(file, "w", "mpegts", container_options=options))
        self._encoder: StreamEncoder | None = None
        self._is_stalled = False

    def write(self, frame: Frame) -> None:
        original = _decoded(frame)
        if self._encoder is None:
            self._encoder = StreamEncoder(self._output, self._reader, original, "standard output")
        self._encoder.write(original, frame.changed)
        self._pass_on()

    def finish(self) -> None:
        if self._encoder:
            self._encoder.flush()
        self._output.close()
        self._pass_on()

    def _pass_on(self) -> None:
        content, reader = b"".join(self._chunks), self._reader
        self._chunks.clear()
        if not isinstance(reader, LiveReader):
            _write_to_stdout(content)
        elif not self._is_stalled:
            self._is_stalled = True
            with suppress(AbandonedError):
                call_unless(reader.until.is_set, partial(_write_to_stdout, content))
                self._is_stalled = False


def _decoded(frame: Frame) -> DecodedFrame:
    assert isinstance(frame.original, DecodedFrame)
    return frame.original


def _write_to_stdout(content: bytes) -> None:
    try:
        while content:
            content = content[os.write(sys.stdout.fileno(), content) :]
    except OSError as error:
        raise UnmurkError(f"standard output: cannot write: {error.strerror}") from error
