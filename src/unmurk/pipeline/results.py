"""What goes into the pipeline beside the pictures, and what comes out of it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from unmurk.detection.detections import Detections
    from unmurk.detection.detector import Detector
    from unmurk.image.pixels import Pixels
    from unmurk.restoration.condition import Condition
    from unmurk.restoration.restorer import Restorer


@dataclass(frozen=True)
class Models:
    """The restorer makes the picture that is shown, and the detector finds what is drawn on it."""

    restorer: Restorer | None
    detector: Detector | None = None
    track: bool = False

    @classmethod
    def for_detecting(cls, detector: Detector, *, track: bool = False, draw: bool = True) -> Self:
        if track:
            from unmurk.detection.tracking import Tracker

            Tracker()  # Fails now, not at the first video, if the extra is missing.
        return cls(detector.restorer if draw else None, detector, track)

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.detector.class_names if self.detector else ()


@dataclass(frozen=True)
class Record:
    """What was found in one photo, page or frame. It holds no pixels."""

    source: str
    index: int
    """The frame's or page's number from 0. A live source skips the numbers that it drops."""
    time: float
    """Seconds from the start."""
    width: int
    height: int
    condition: Condition | None
    """What the restorer took the picture for; None if it was not restored."""
    detections: Detections | None

    def json_line(self) -> str:
        from unmurk.detection.results import json_line

        assert self.detections is not None
        size = {"width": self.width, "height": self.height}
        return json_line(
            self.detections, source=self.source, frame=self.index, time=self.time, **size
        )


@dataclass(frozen=True)
class Result(Record):
    """One photo, page or frame, with its picture."""

    changed: Any = field(repr=False, compare=False)
    """The picture if it was restored or drawn on, else None. Only an encoder is given YUV."""
    original: Callable[[], Pixels] = field(repr=False, compare=False)

    @cached_property
    def image(self) -> Pixels:
        """The upright picture: restored and drawn on where that was asked for."""
        pixels: Pixels = self.original() if self.changed is None else self.changed
        return pixels

    def record(self) -> Record:
        return Record(*(getattr(self, name) for name in Record.__dataclass_fields__))


@dataclass
class Outcome:
    """How one job went."""

    source: str
    key: str
    output: Path | None = None
    """The photo or video that was written."""
    kept: int = 0
    """How many outputs were there already, and left as they were."""
    frame_count: int = 0
    is_changed: bool = False
    is_reencoded: bool = field(default=False, kw_only=True)
    """A video's picture was encoded again, not copied."""
    conditions: list[str] = field(default_factory=list)
    """Each of dark, hazy, both and fine that occurred."""
    most_seen: dict[str, int] = field(default_factory=dict)
    """For each label, the most objects in any one picture."""
    records: list[Record] = field(default_factory=list)
    """Those that were not handed on as they came."""
    error: str | None = None
