"""Messages and progress bars, which go to standard error, and results, which do not."""

import logging
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from pathlib import PurePath
from typing import TYPE_CHECKING, Self, TypeVar

from unmurk.media.addresses import is_address, stream_name

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

Item = TypeVar("Item")

_QUIET_SECONDS = 0.5
_LOG_INTERVAL_SECONDS = 30.0

log = logging.getLogger("unmurk")


def printable(text: str) -> str:
    """The text without the control characters and undecodable bytes that a file's name may hold."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], text)


class _StderrHandler(logging.Handler):
    def __init__(self, arguments: Iterable[str]) -> None:
        super().__init__()
        values = (word.partition("=")[2] if word.startswith("--") else word for word in arguments)
        addresses = sorted(filter(is_address, values), key=len, reverse=True)
        # An option that takes a path has lost a slash by the time that a message names it.
        self._shown_as = {
            form: stream_name(address)
            for address in addresses
            for form in (address, str(PurePath(address)))
        }

    def emit(self, record: logging.LogRecord) -> None:
        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        message = record.getMessage()
        for address, name in self._shown_as.items():
            message = message.replace(address, name)
        # Looked up each time: a progress bar swaps the stream to print above itself.
        sys.stderr.write(f"{level}{printable(message)}\n")


@contextmanager
def messages_to_stderr(arguments: Iterable[str] = ()) -> Iterator[None]:
    """Show the log. No message repeats a URL from `arguments`, even one given to a wrong option."""
    handler, level = _StderrHandler(arguments), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


class ProgressBar:
    """Shows the rate and the time left, once the work has lasted long enough to need it.

    Where standard error is not a terminal, it logs a plain line now and then.
    """

    def __init__(
        self, description: str, total: float | None = None, *, unit: str = "items", done: float = 0
    ) -> None:
        self._description, self._unit, self._note = description, unit, ""
        self._total, self._done, self._done_before = total, done, done
        self._started = self._logged = time.monotonic()
        self._shown: tuple[Progress, TaskID] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._shown:
            self._shown[0].stop()

    def advance(self, steps: float = 1, *, note: str | None = None) -> None:
        self.update(self._done + steps, note=note)

    def update(self, done: float, *, total: float | None = None, note: str | None = None) -> None:
        self._done, self._total = done, total or self._total
        self._note = self._note if note is None else note
        now = time.monotonic()
        if now - self._started < _QUIET_SECONDS:
            return
        if self._shown or sys.stderr.isatty():
            bar, task = self._shown = self._shown or self._show()
            bar.update(task, completed=done, total=self._total, status=self._status(now))
        elif now - self._logged >= _LOG_INTERVAL_SECONDS:
            self._logged = now
            log.info("%s: %s", self._description, self._status(now))

    def _status(self, now: float) -> str:
        rate = (self._done - self._done_before) / (now - self._started)
        count = f"{self._done:.0f}" + (f"/{self._total:.0f}" if self._total else "")
        parts = [f"{count} {self._unit}", f"{rate:.1f}/s"]
        if self._total and rate > 0:
            minutes, seconds = divmod(round(max(0, self._total - self._done) / rate), 60)
            parts.append(f"{minutes}:{seconds:02} left")
        return ", ".join([*parts, printable(self._note)] if self._note else parts)

    def _show(self) -> "tuple[Progress, TaskID]":
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.fields[status]}", markup=False),
            console=Console(stderr=True, markup=False, emoji=False, highlight=False),
            transient=True,
            refresh_per_second=4,
            redirect_stdout=sys.stdout.isatty(),  # Piped results must stay in their pipe.
        )
        task = bar.add_task(printable(self._description), total=self._total, status="")
        bar.start()
        return bar, task


def with_progress(
    items: Iterable[Item], description: str, *, unit: str = "photos", total: int | None = None
) -> Iterator[Item]:
    """Yield `items` under a progress bar."""
    total = len(items) if isinstance(items, Sized) else total
    with ProgressBar(description, total, unit=unit) as bar:
        for item in items:
            yield item
            bar.advance()
