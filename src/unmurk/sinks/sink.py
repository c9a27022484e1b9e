"""The base class of all sinks."""

from contextlib import ExitStack
from types import TracebackType
from typing import Self

from unmurk.detection.events import Event
from unmurk.frame import Consumer, Frame, Record


class Sink(Consumer):
    """A context manager that takes frames. A subclass overrides the methods that it needs."""

    def open(self, stack: ExitStack) -> None:
        """Get ready for the first frame, and leave on `stack` whatever must be closed."""

    def write(self, frame: Frame) -> None:
        """Take the next frame."""

    def write_event(self, event: Event) -> None:
        """Take an event. The sinks that write one source's own files are given none."""

    def finish(self) -> None:
        """Complete the output after the last frame. It is not called after an error."""

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.open(stack)
            self._stack = stack.pop_all()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        if error:
            self._stack.__exit__(kind, error, error.__traceback__)
        else:
            with self._stack:
                self.finish()


class Report(Sink):
    """A sink for the records of all the sources of a run. Several threads may write at once."""

    is_whole = True
    """Whether every source succeeded. It is set before `finish` is called."""

    def write(self, frame: Record) -> None:
        """Take the next record, which may have come from another machine."""
