"""Where JSON lines go: a file, or a pipe whose reader may stall or never come."""

import os
import stat
import sys
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from unmurk.concurrency.waiting import AbandonedError, call_unless


class LineOutput:
    """Writes lines to `path`, or to standard output for `-`. It opens the file at the first line.

    Once `stop` is set, it drops what a pipe does not take.
    """

    def __init__(self, path: Path, stop: threading.Event) -> None:
        self._path, self._stop, self._stdout = path, stop, sys.stdout
        self._is_stdout = str(path) == "-"
        self.is_file = not (self._is_stdout or path.is_fifo() or path.is_char_device())
        self._may_block = _is_stdout_a_pipe() if self._is_stdout else not self.is_file
        self._file: BinaryIO | None = None
        self._is_stalled = False

    def write(self, line: str) -> None:
        if self._is_stdout and not self._may_block:
            print(line, file=self._stdout, flush=True)
        elif not self._may_block:
            self._write(line)
        elif not self._is_stalled:
            try:
                call_unless(self._stop.is_set, partial(self._write, line))
            except (AbandonedError, KeyboardInterrupt) as error:
                self._is_stalled = True
                if isinstance(error, KeyboardInterrupt):
                    raise

    def close(self) -> None:
        if self._file and not self._is_stalled:
            with suppress(OSError):  # Each line was written at once, and any failure reported then.
                self._file.close()

    def open(self) -> None:
        # Unbuffered: a thread that is stuck inside a buffer's lock would abort Python at exit.
        if self._file is None and self._is_stdout:
            self._stdout.flush()
            self._file = os.fdopen(self._stdout.fileno(), "wb", buffering=0, closefd=False)
        elif self._file is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self._path.open("wb", buffering=0)

    def _write(self, line: str) -> None:
        self.open()
        assert self._file
        rest = f"{line}\n".encode()
        while rest:
            rest = rest[self._file.write(rest) :]


def _is_stdout_a_pipe() -> bool:
    try:
        mode = os.fstat(sys.stdout.fileno()).st_mode
    except (OSError, ValueError):  # Replaced by something that is no file, as in a notebook.
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
