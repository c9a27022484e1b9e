"""The sink that writes a line of JSON for each photo or frame."""

import threading
from contextlib import ExitStack

from unmurk.errors import UnmurkError
from unmurk.frame import Record
from unmurk.sinks.line_output import LineOutput
from unmurk.sinks.report_file import ReportFile
from unmurk.sinks.sink import Report


class JsonLinesSink(Report):
    """Writes each line as it comes, to a file, a pipe or standard output."""

    def __init__(self, file: ReportFile, stop: threading.Event) -> None:
        self._file, self._lines = file, LineOutput(file.path, stop)
        self._lock, self._is_marked = threading.Lock(), False

    def open(self, stack: ExitStack) -> None:
        if self._lines.is_file:
            self._file.reserve(stack)
        stack.callback(self._lines.close)

    def write(self, frame: Record) -> None:
        self.write_line(frame.json_line())

    def write_line(self, line: str | None) -> None:
        """Write a line, or for None, only make sure that the file has been begun."""
        with self._lock:
            try:
                # Not before the first result, so that a mistyped source costs no earlier file.
                if self._lines.is_file and not self._is_marked:
                    self._file.mark(is_whole=False)
                    self._lines.open()
                    self._is_marked = True
                if line is not None:
                    self._lines.write(line)
            except BrokenPipeError:
                raise SystemExit(1) from None  # The reader, such as `head`, has had enough.
            except OSError as error:
                raise UnmurkError(f"{self._file.path}: cannot write: {error.strerror}") from error

    def finish(self) -> None:
        if self._is_marked:
            self._file.mark(is_whole=self.is_whole)
