"""The sink that completes a source's events and hands them on, and the one that writes them."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from unmurk.detection.events import Event
from unmurk.frame import Frame, Record
from unmurk.sinks.json_lines import JsonLinesSink
from unmurk.sinks.sink import Sink


@dataclass
class EventsSink(Sink):
    """Delivers each event with its source, snapshot and, if the source is live, wall-clock time.

    However the source ends, the visits that are still open end with it.
    """

    source: str
    receivers: Sequence[Callable[[Event], None]]
    is_live: bool
    save_snapshot: Callable[[Event], Path] | None = None
    _closing: Sequence[Event] = field(default=(), init=False)
    _epoch: float = field(default=0, init=False)

    def open(self, stack: ExitStack) -> None:
        stack.callback(lambda: self._send(self._closing))

    def write(self, frame: Frame) -> None:
        self._closing, self._epoch = frame.closing_events, time.time() - frame.time
        self._send(frame.events)

    def _send(self, events: Sequence[Event]) -> None:
        for event in events:
            if event.is_beginning and not self.is_live:
                continue
            wall_time = self._wall_time(event) if self.is_live else None
            snapshot = self.save_snapshot(event) if self.save_snapshot else None
            whole = replace(event, wall_time=wall_time, snapshot=snapshot)
            for receive in self.receivers:
                receive(replace(whole, source=self.source, view=None))

    def _wall_time(self, event: Event) -> datetime:
        return datetime.fromtimestamp(self._epoch + event.moment, UTC).astimezone()


class EventLinesSink(JsonLinesSink):
    """Writes a line of JSON for each event. A source without any leaves an empty file."""

    def write(self, frame: Record) -> None:
        self.write_line(None)

    def write_event(self, event: Event) -> None:
        self.write_line(event.json_line())
