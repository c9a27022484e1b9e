"""The summary of a job, and the sink that gathers it."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from unmurk.detection.events import Event, Tally
from unmurk.frame import Frame, Record
from unmurk.media.photo_pages import PhotoPage
from unmurk.sinks.condition_ranges import ConditionRange
from unmurk.sinks.sink import Sink


@dataclass
class Outcome:
    """How the work on one source went."""

    source: str
    key: str
    output: Path | None = None
    """The photo or video that was written."""
    kept: int = 0
    """How many outputs were there already, and were left as they were."""
    frame_count: int = 0
    is_changed: bool = False
    is_reencoded: bool = field(default=False, kw_only=True)
    """Whether a video's picture was encoded again, not copied."""
    conditions: list[str] = field(default_factory=list)
    """Each of dark, hazy, both and fine that occurred."""
    ranges: list[ConditionRange] = field(default_factory=list, kw_only=True)
    """When each condition held in a video, in order. A still has the time of its one frame."""
    most_seen: dict[str, int] = field(default_factory=dict)
    """For each label, the most objects in any one picture."""
    records: list[Record] = field(default_factory=list)
    """The records that still have to be written to the run's reports."""
    error: str | None = None
    counts: Counter[Tally] = field(default_factory=Counter)
    """The number of visits and crossings for each `(name, "visit" or direction, label)`."""
    events: list[Event] = field(default_factory=list)
    """The events that still have to be written to the run's reports."""


class OutcomeSink(Sink):
    """Sums up a source's frames in an `Outcome`."""

    def __init__(self, outcome: Outcome, *, keeps_records: bool) -> None:
        self._outcome, self._keeps_records = outcome, keeps_records

    def write(self, frame: Frame) -> None:
        outcome = self._outcome
        outcome.frame_count += 1
        outcome.is_changed |= frame.changed is not None
        if frame.condition and str(frame.condition) not in outcome.conditions:
            outcome.conditions.append(str(frame.condition))
        if frame.condition and not isinstance(frame.original, PhotoPage):
            end = float(frame.original.time + frame.original.duration)
            latest = ConditionRange(str(frame.condition), frame.time, end)
            if outcome.ranges and outcome.ranges[-1].condition == latest.condition:
                latest = latest._replace(start=outcome.ranges.pop().start)
            outcome.ranges.append(latest)
        if frame.detections is not None:
            outcome.most_seen = dict(Counter(outcome.most_seen) | Counter(frame.detections.labels))
        if self._keeps_records:
            outcome.records.append(frame.record())

    def write_event(self, event: Event) -> None:
        if not event.is_beginning:
            self._outcome.counts[event.tally] += 1
        if self._keeps_records:
            self._outcome.events.append(event)
