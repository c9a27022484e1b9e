"""An event, which is a visit or a crossing, and its form as JSON."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from unmurk.detection.regions import Direction

if TYPE_CHECKING:
    from unmurk.media.frames import DecodedFrame

WHOLE_PICTURE = "picture"


class View(NamedTuple):
    """A frame, and an object's box in it."""

    frame: "DecodedFrame"
    xyxy: tuple[float, float, float, float]
    confidence: float


class Tally(NamedTuple):
    """What is counted together: the visits or crossings of one label, in one place."""

    name: str
    kind: Direction | Literal["visit"]
    label: str


@dataclass(frozen=True, kw_only=True)
class Event:
    """An object's visit to a zone or to the picture, or its crossing of a line.

    Times are seconds from the start of the source.
    """

    source: str = ""
    type: Literal["visit", "crossing"]
    name: str
    """The name of the zone or line, or `picture`."""
    label: str = ""
    track_id: int = -1
    start: float | None = None
    end: float | None = None
    """When a visit ended; None in the event that announces its beginning."""
    time: float | None = None
    """When a line was crossed."""
    direction: Direction | None = None
    wall_time: datetime | None = None
    """For a live source, `moment` by this machine's clock."""
    snapshot: Path | None = None
    view: View | None = field(default=None, repr=False, compare=False)
    """The best view of the object, held until its snapshot is saved."""

    @property
    def moment(self) -> float:
        """The time of what the event reports: the crossing, or the visit's beginning or end."""
        return next(value for value in (self.time, self.end, self.start) if value is not None)

    @property
    def is_beginning(self) -> bool:
        return self.type == "visit" and self.end is None

    @property
    def tally(self) -> Tally:
        return Tally(self.name, self.direction or "visit", self.label)

    def json_line(self) -> str:
        """The event as JSON, without the line's end."""
        own = ("start", "end") if self.type == "visit" else ("time", "direction")
        names = ("source", "type", "name", "label", "track_id", *own)
        fields: dict[str, object] = {name: getattr(self, name) for name in names}
        if self.wall_time:
            fields["wall_time"] = self.wall_time.isoformat(timespec="milliseconds")
        if self.snapshot:
            fields["snapshot"] = str(self.snapshot)
        return json.dumps(fields)
