"""Turning tracks into events: visits to zones, and crossings of lines."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from unmurk.detection.events import WHOLE_PICTURE, Event, View
from unmurk.detection.regions import Line, Zone
from unmurk.detection.tracks import Sighting, TrackedObject

if TYPE_CHECKING:
    from unmurk.media.frames import DecodedFrame

MARGIN_WIDTHS, MARGIN_HEIGHTS = 0.15, 0.08
"""How far feet must be past a line or an outline to be clearly so, as shares of the box."""
MIN_MARGIN_PIXELS = 4
CROSSING_SECONDS = 0.25
ENTERING_SECONDS, LEAVING_SECONDS = 0.3, 1.0
MIN_SIGHTINGS = 2
_OUTLINE_PIXELS = 2  # So that a zone drawn to the last row holds feet that the edge cuts off.


class EventFinder:
    """Finds the events of one source. Without zones, the whole picture is what is visited.

    An object's events are held back until its label is settled, and dropped if it was never real.
    """

    def __init__(
        self, zones: Sequence[Zone], lines: Sequence[Line], class_names: Sequence[str]
    ) -> None:
        self._class_names = class_names
        self._zones: Sequence[Zone | None] = zones or [None]
        self._lines = lines
        self._objects: dict[TrackedObject, _Object] = {}

    def __call__(
        self, tracks: Sequence[TrackedObject], frame: "DecodedFrame | None" = None
    ) -> list[Event]:
        """The new events, given the tracks after each frame. With `frame`, they keep a view."""
        events = []
        for track in tracks:
            if track not in self._objects:
                visits = [_Visits(zone) for zone in self._zones]
                self._objects[track] = _Object([*visits, *map(_Crossings, self._lines)])
            followed = self._objects[track]
            if not track.lost_seconds:
                followed.see(track.last, frame)
            if followed.waiting and track.is_settled and followed.is_countable:
                events += self._named(followed.waiting, track)
                followed.waiting = []
        if len(self._objects) > len(tracks):
            present = set(tracks)
            for track in [track for track in self._objects if track not in present]:
                events += self._closing(track)
                del self._objects[track]
        return events

    def closing_events(self) -> list[Event]:
        """The events that would remain to be told if the source ended now."""
        return [event for track in self._objects for event in self._closing(track)]

    def _closing(self, track: TrackedObject) -> list[Event]:
        followed = self._objects[track]
        if track.id is None or not followed.is_countable:
            return []
        last = [event for watcher in followed.watchers for event in watcher.closing()]
        return self._named([*followed.waiting, *last], track)

    def _named(self, events: list[Event], track: TrackedObject) -> list[Event]:
        assert track.id is not None
        label = self._class_names[track.class_id]
        return [replace(e, label=label, track_id=track.id) for e in events]


@dataclass
class _Object:
    watchers: list["_Visits | _Crossings"]
    waiting: list[Event] = field(default_factory=list)
    frame_count: int = 0

    @property
    def is_countable(self) -> bool:
        return self.frame_count >= MIN_SIGHTINGS

    def see(self, seen: Sighting, frame: "DecodedFrame | None") -> None:
        self.frame_count += 1
        view = View(frame, seen.xyxy, seen.confidence) if frame else None
        for watcher in self.watchers:
            self.waiting += watcher.see(seen, view)


class _Visits:
    """One object's visits to one zone. Hovering about the outline neither ends nor begins one."""

    def __init__(self, zone: Zone | None) -> None:
        self._zone = zone
        self._start: float | None = None
        self._end, self._has_begun = 0.0, False
        self._view: View | None = None
        self._quality = 0.0

    def see(self, seen: Sighting, view: View | None) -> list[Event]:
        depth = self._zone.depth(seen.feet) + _OUTLINE_PIXELS if self._zone else math.inf
        margin = max(MARGIN_WIDTHS * seen.size[0], MARGIN_HEIGHTS * seen.size[1])
        if depth < 0:
            has_left = depth < -margin and seen.time - self._end >= LEAVING_SECONDS
            if self._has_begun and not has_left:
                return []
            events = self.closing()
            self._start, self._has_begun, self._view, self._quality = None, False, None, 0.0
            return events
        self._start, self._end = seen.time if self._start is None else self._start, seen.time
        # The best view is sure, large and whole.
        quality = seen.confidence * math.prod(seen.size) ** 0.25 * (0.5 if seen.is_at_edge else 1)
        if quality > self._quality:
            self._view, self._quality = view, quality
        if self._has_begun or (depth < margin and self._end - self._start < ENTERING_SECONDS):
            return []
        self._has_begun = True
        return [self._event(end=None)]

    def closing(self) -> list[Event]:
        return [self._event(end=round(self._end, 3))] if self._has_begun else []

    def _event(self, end: float | None) -> Event:
        assert self._start is not None
        name = self._zone.name if self._zone else WHOLE_PICTURE
        return Event(type="visit", name=name, start=round(self._start, 3), end=end, view=self._view)


class _Crossings:
    """One object's crossings of one line. Each counts once the feet are clearly on the far side."""

    def __init__(self, line: Line) -> None:
        self._line = line
        self._last: Sighting | None = None
        self._is_past = False
        """Whether it is counted as being on the side of positive offsets."""
        self._farthest = 0.0
        """How far from the line it has been on that side."""
        self._since = 0.0
        """When the feet came to the side that they are on."""
        self._crossing: Event | None = None
        """The crossing in doubt: None if it went round an end of the line."""

    def see(self, seen: Sighting, view: View | None) -> list[Event]:
        line, last, self._last = self._line, self._last, seen
        offset = line.offset(seen.feet)
        if last is None:
            self._is_past, self._farthest = offset > 0, abs(offset)
            return []
        if (offset > 0) == self._is_past:
            self._crossing, self._farthest = None, max(self._farthest, abs(offset))
            return []
        if ((before := line.offset(last.feet)) > 0) == self._is_past:
            share = before / (before - offset)
            (x0, y0), (x1, y1) = last.feet, seen.feet
            self._since = last.time + share * (seen.time - last.time)
            if line.spans((x0 + share * (x1 - x0), y0 + share * (y1 - y0))):
                self._crossing = Event(
                    type="crossing",
                    name=line.name,
                    time=round(self._since, 3),
                    direction=line.directions[offset > 0],
                    view=view,
                )
        # One stray box is no crossing, so two in a row must be clear of the line.
        is_clear = self._is_across(last) and self._is_across(seen)
        if not is_clear or seen.time - self._since < CROSSING_SECONDS:
            return []
        events = self.closing()
        self._is_past, self._crossing, self._farthest = offset > 0, None, abs(offset)
        return events

    def closing(self) -> list[Event]:
        is_clear = self._last and self._is_across(self._last)
        return [self._crossing] if self._crossing and is_clear else []

    def _is_across(self, seen: Sighting) -> bool:
        (x, y), (width, height) = self._line.normal, seen.size
        margin = math.hypot(x * width * MARGIN_WIDTHS, y * height * MARGIN_HEIGHTS)
        # An object that turned up on the line has yet to move by more than a wobble.
        margin = max(margin, 2 * margin - self._farthest, MIN_MARGIN_PIXELS)
        return self._line.offset(seen.feet) * (-1 if self._is_past else 1) > margin
