"""The sink that writes a video file, with its source's sound and subtitles."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from unmurk.frame import Frame
from unmurk.image.formats import Format
from unmurk.media.edit_record import EditRecord
from unmurk.media.frames import DecodedFrame
from unmurk.media.video_muxing import Reader
from unmurk.media.video_writing import write_video
from unmurk.sinks.outcome import Outcome
from unmurk.sinks.sink import Sink


@dataclass
class VideoSink(Sink):
    """Encodes the frames, or copies the source's streams if none changed and `convert` is off."""

    path: Path
    reader: Reader
    outcome: Outcome
    strip: bool
    convert: bool
    lossless: bool
    record: EditRecord | None
    uses_picture = True

    def open(self, stack: ExitStack) -> None:
        writing = write_video(
            self.path,
            self.reader,
            strip=self.strip,
            convert=self.convert,
            lossless=self.lossless,
            record=self.record,
        )
        self._writer = stack.enter_context(writing)

    def finish(self) -> None:
        self._stack.close()  # The writer decides whether to copy only as it closes.
        self.outcome.is_reencoded = not self._writer.is_copy

    def wanted_format(self, frame: Frame) -> Format | None:
        assert isinstance(frame.original, DecodedFrame)
        return None if self.lossless else frame.original.encoder_format

    def write(self, frame: Frame) -> None:
        assert isinstance(frame.original, DecodedFrame)
        self._writer.write(frame.original, frame.changed)
