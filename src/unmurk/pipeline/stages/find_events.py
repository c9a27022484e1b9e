"""The stage that finds visits and crossings."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from unmurk.detection.event_finder import EventFinder
from unmurk.detection.events import Tally
from unmurk.detection.tracking import Tracker
from unmurk.frame import Frame
from unmurk.media.photo_pages import PhotoPage
from unmurk.pipeline.event_options import EventOptions
from unmurk.pipeline.stages.stage import Stage

log = logging.getLogger("unmurk")


class FindEvents(Stage):
    """Sets `events`, `closing_events` and `counts`. It must directly follow the tracker's stage."""

    def __init__(self, options: EventOptions, tracker: Tracker, class_names: Sequence[str]) -> None:
        self._options, self._tracker = options, tracker
        self._finder = EventFinder(options.zones, options.lines, class_names)
        self._counts: Counter[Tally] = Counter()
        self._size = (0, 0)

    def __call__(self, frame: Frame) -> Frame:
        self._check_regions(frame)
        is_viewed = self._options.snapshots is not None
        original = None if isinstance(frame.original, PhotoPage) else frame.original
        events = self._finder(self._tracker.tracks, original if is_viewed else None)
        if begun := [event.tally for event in events if event.end is None]:
            self._counts = self._counts + Counter(begun)  # A new one: earlier frames hold the old.
        closing = self._finder.closing_events()
        return replace(frame, events=events, closing_events=closing, counts=self._counts)

    def _check_regions(self, frame: Frame) -> None:
        if self._size != (size := (frame.width, frame.height)):
            self._size = size
            for region in (*self._options.zones, *self._options.lines):
                if region.misses(*size):
                    message = "%s: %s lies outside the picture, which is %d×%d pixels"
                    log.warning(message, frame.source, region.name, *size)
