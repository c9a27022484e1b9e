"""Saving the best frame of an event."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np

from unmurk.detection.detections import Detections
from unmurk.detection.events import Event
from unmurk.image.pixels import to_uint8
from unmurk.media.photos import write_photo
from unmurk.restoration.restorer import Restorer

_MAX_WORD_LENGTH = 20


@dataclass
class SnapshotWriter:
    """Writes an event's view as a JPEG, restored and with the object's box, and gives its path."""

    stem: Path
    """How the paths of the source's snapshots begin."""
    restorer: Restorer | None
    class_names: tuple[str, ...]
    overwrite: bool
    on_written: Callable[[Path], None]

    def __call__(self, event: Event) -> Path:
        from unmurk.detection.drawing import draw  # Loads OpenCV.

        assert event.view
        frame, xyxy, confidence = event.view
        pixels = self.restorer(frame.rgb()) if self.restorer else frame.rgb()
        columns = [xyxy], [confidence], [self.class_names.index(event.label)]
        box, sure, class_id = map(np.array, columns)
        found = Detections(box, sure, class_id, self.class_names, np.array([event.track_id]))
        path = self._path(event)
        write_photo(path, draw(to_uint8(pixels), found))
        self.on_written(path)
        return path

    def _path(self, event: Event) -> Path:
        kind = "begin" if event.is_beginning else event.direction or "visit"
        place, label = (
            re.sub(r"\W+", "_", t)[:_MAX_WORD_LENGTH] for t in (event.name, event.label)
        )
        when = event.time if event.start is None else event.start
        stem = f"{self.stem}-{when:09.3f}-{place}-{kind}-{label}-{event.track_id}"
        paths = (Path(f"{stem}{f'-{number}' * (number > 1)}.jpg") for number in count(1))
        return next(path for path in paths if not self._is_taken(path))

    def _is_taken(self, path: Path) -> bool:
        return not self.overwrite and os.path.lexists(path)
