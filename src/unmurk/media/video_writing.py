"""Writing frames to a video file, or to a recording that is playable at any moment."""

import logging
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from fractions import Fraction
from pathlib import Path

import av

from unmurk.errors import UnmurkError
from unmurk.files import remove_unfinished, whole_file
from unmurk.image.formats import Picture
from unmurk.media.edit_record import EditRecord
from unmurk.media.excerpt import Excerpt
from unmurk.media.formats import VIDEO_CONTAINER_OF_SUFFIX, partial_name
from unmurk.media.frames import DecodedFrame
from unmurk.media.video_copying import (
    CannotCopyError,
    StreamCopier,
    can_copy_file,
    can_copy_stream,
    is_plain,
)
from unmurk.media.video_encoding import VideoEncoder
from unmurk.media.video_lossless import LosslessEncoder
from unmurk.media.video_muxing import Muxer, Reader
from unmurk.media.video_reading import DamagedVideoError, VideoReader

log = logging.getLogger("unmurk")


class WriteError(UnmurkError):
    """The output's own failure, such as a full disk."""


class VideoWriter:
    """Encodes a reader's frames into `file`, or copies its streams if no frame is changed.

    Unchanged frames at the start of a file are only counted. They are read again and encoded when
    the first changed frame arrives, so a video that is restored from its start pays nothing.
    """

    def __init__(
        self,
        path: Path,
        reader: Reader,
        file: Path,
        *,
        strip: bool,
        convert: bool,
        lossless: bool,
        record: EditRecord | None,
    ) -> None:
        self.frame_count = 0
        """The frames that are in the file."""
        self.is_copy = False
        """Whether the picture was copied, and not encoded again. Known once it is written."""
        self._name, self._reader, self._file = str(path), reader, file
        self._container = VIDEO_CONTAINER_OF_SUFFIX[path.suffix.lower()]
        self._strip, self._convert = strip, convert and not lossless
        self._encoder_type, self._record = LosslessEncoder if lossless else VideoEncoder, record
        self._muxer: Muxer | None = None
        self._encoder: VideoEncoder | None = None
        self._first: DecodedFrame | None = None
        self._deferred_frames = self._deferred_packets = 0
        self._deferred_end = Fraction(0)

    def write(self, frame: DecodedFrame, changed: Picture | None) -> None:
        """Write `changed` in the place of `frame`, or else the frame itself."""
        with self._own_errors():
            if changed is None and self._encoder is None and self._can_defer(frame):
                self._deferred_frames += 1
                self._deferred_packets += len(frame.packets)
                self._deferred_end = frame.time + frame.duration
            else:
                self._encode_deferred()
                self._encode(frame, changed)

    def complete(self) -> None:
        """Write the deferred frames, after the source's last."""
        reader = self._reader
        if not (self._deferred_frames and isinstance(reader, VideoReader) and reader.path):
            return
        with self._own_errors():
            if self._can_copy_file(reader):
                shutil.copyfile(reader.path, self._file)
                self.frame_count, self._deferred_frames = self._deferred_frames, 0
                self.is_copy = True
            elif not self._copy_deferred(reader):
                self._encode_deferred()

    def salvage(self) -> None:
        """Write the deferred frames of an unfinished video, if that is quick."""
        reader = self._reader
        if self._deferred_frames and isinstance(reader, VideoReader):
            with self._own_errors():
                self._copy_deferred(reader, self._deferred_end)

    def close(self) -> None:
        muxer, encoder, self._muxer, self._encoder = self._muxer, self._encoder, None, None
        if muxer:
            with self._own_errors(), closing(muxer):
                if encoder:
                    encoder.flush()

    def _can_copy_file(self, reader: VideoReader) -> bool:
        return not self._strip and can_copy_file(reader, self._container)

    def _can_defer(self, frame: DecodedFrame) -> bool:
        reader = self._reader
        if not (isinstance(reader, VideoReader) and reader.path and reader.excerpt == Excerpt()):
            return False
        if self._convert and not is_plain(reader, frame, self._container):
            return False
        if self._first is None:
            self._first = frame
            return self._can_copy_file(reader) or can_copy_stream(
                reader, self._container, strip=self._strip
            )
        # A new container states one size and format for all of its frames.
        is_alike = _appearance(frame) == _appearance(self._first)
        return is_alike or self._can_copy_file(reader)

    def _open(self) -> Muxer:
        self._muxer = Muxer(
            f"file:{self._file}", self._container, self._reader, self._name, strip=self._strip
        )
        return self._muxer

    def _copy_deferred(self, reader: VideoReader, end: Fraction | None = None) -> bool:
        if not can_copy_stream(reader, self._container, strip=self._strip):
            return False
        frames, self._deferred_frames = self._deferred_frames, 0
        muxer, copier = self._open(), None
        try:
            copier = StreamCopier(muxer, reader, strip=self._strip)
            muxer.add_side_tracks()
            copier.copy(frames, end)
            self.is_copy = True
        except (CannotCopyError, av.InvalidDataError):
            with suppress(UnmurkError):
                self.close()
            self._deferred_frames, copier = frames, None
        finally:
            self.frame_count = copier.frame_count if copier else 0
        return self.is_copy

    def _encode_deferred(self) -> None:
        frames, packets, reader = self._deferred_frames, self._deferred_packets, self._reader
        if not (frames and isinstance(reader, VideoReader)):
            return
        self._deferred_frames = 0
        with closing(reader.reopen()) as again, suppress(DamagedVideoError):
            # Counted apart: a decoder's delay, and so which frame a packet comes with, may vary.
            for frame in again:
                frame.packets = frame.packets[:packets]
                packets -= len(frame.packets)
                if frame.index < frames:
                    self._encode(frame, None)
                else:
                    self._write_side(frame)
                if frame.index + 1 >= frames and not packets:
                    return
        raise UnmurkError(f"{reader.name}: changed while it was being read")

    def _encode(self, frame: DecodedFrame, changed: Picture | None) -> None:
        if self._encoder is None:
            muxer = self._open()
            if self._record:
                muxer.output.metadata.update(self._record.with_comment(muxer.output.metadata))
            self._encoder = self._encoder_type(muxer.output, self._reader, frame, self._name)
            muxer.add_side_tracks(frame.time)
            if isinstance(self._reader, VideoReader) and self._reader.is_interlaced:
                log.info("%s: interlaced; the fields are merged into whole frames", self._name)
        self._encoder.encode(frame, changed)
        self.frame_count += 1
        self._write_side(frame)

    def _write_side(self, frame: DecodedFrame) -> None:
        assert self._muxer
        for packet in frame.packets:
            self._muxer.write_side(packet)
        self._muxer.write_live_sound()

    @contextmanager
    def _own_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise WriteError(f"{self._name}: cannot write: {error.strerror}") from error
        except av.FFmpegError as error:
            cause = f"cannot be encoded as {self._container}: {str(error.strerror).lower()}"
            raise UnmurkError(f"{self._reader.name}: {cause}") from error


def _appearance(frame: DecodedFrame) -> tuple[object, ...]:
    picture = frame.picture
    return frame.size, frame.orientation, picture.format.name, picture.color_range


@contextmanager
def write_video(
    path: Path,
    reader: Reader,
    *,
    strip: bool = False,
    convert: bool = False,
    lossless: bool = False,
    record: EditRecord | None = None,
) -> Iterator[VideoWriter]:
    """Yield a writer whose work becomes `path`; if the block fails, a playable partial file.

    A live source is recorded straight into `path`, which stays however the block ends. `strip`
    leaves out all metadata. `convert` encodes an unchanged video too, unless it is plain H.264.
    The `record` is written unless the picture is copied.
    """
    if isinstance(reader, VideoReader):
        reader.find_late_tracks()
    elif reader.sound:
        reader.sound.is_wanted = True
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        remove_unfinished(path)
    except OSError as error:
        raise WriteError(f"{path}: cannot write: {error.strerror}") from error
    failure: BaseException | None = None
    with ExitStack() as ending, suppress(_UnfinishedError):
        with nullcontext(path) if reader.is_live else whole_file(path) as file:
            writer = VideoWriter(
                path, reader, file, strip=strip, convert=convert, lossless=lossless, record=record
            )
            try:
                yield writer
                writer.complete()
            except BaseException as error:
                failure = error
            ending.enter_context(_signals_held())
            if failure:
                _save_partial(writer, file, None if reader.is_live else path, failure)
                # The failure itself is raised later, or `whole_file` would take it for its own.
                raise _UnfinishedError
            writer.close()
        with suppress(OSError):
            partial_name(path).unlink()
    if failure:
        raise failure


class _UnfinishedError(Exception):
    """Makes `whole_file` discard its file."""


def _save_partial(writer: VideoWriter, file: Path, path: Path | None, cause: BaseException) -> None:
    """Close the writer, and keep what it has under the partial name of `path`, if it can play."""
    with suppress(UnmurkError):  # `cause` is the error to report.
        is_writable = not isinstance(cause, WriteError)
        with closing(writer):
            if is_writable:
                writer.salvage()
        if is_writable and path and writer.frame_count:
            file.replace(partial_name(path))
            log.info("%s: holds the %d frames done", partial_name(path), writer.frame_count)


@contextmanager
def _signals_held() -> Iterator[None]:
    """Put off Ctrl-C and SIGTERM to the end of the block: an MP4 without its index is lost."""
    received: list[int] = []
    with ExitStack() as handlers:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if callable(previous := signal.getsignal(number)):
                    handlers.callback(signal.signal, number, previous)
                    signal.signal(number, lambda number, _: received.append(number))
        yield
    if received:
        signal.raise_signal(received[0])
