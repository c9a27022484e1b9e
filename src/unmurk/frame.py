"""The frame that passes from a source, through the stages, to the sinks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING

from unmurk.detection.detections import Detections
from unmurk.detection.results import json_line
from unmurk.image.conversion import to_rgb
from unmurk.image.formats import Format, Picture, Yuv
from unmurk.image.pixels import Pixels, with_colour
from unmurk.media.photo_pages import PhotoPage
from unmurk.restoration.condition import Condition

if TYPE_CHECKING:
    from unmurk.detection.detector import Prepared
    from unmurk.detection.events import Event, Tally
    from unmurk.media.frames import DecodedFrame
    from unmurk.restoration.temporal import Guidance


@dataclass(frozen=True, kw_only=True)
class Record:
    """What is known of one photo, page or frame. It holds no pixels, and can be pickled."""

    source: str
    key: str = field(repr=False)
    """The picture's name among all those of a run, as COCO JSON lists it."""
    index: int
    """The frame's or page's number from 0. A live source skips the numbers that it drops."""
    time: float
    """Seconds from the start of the source."""
    width: int
    height: int
    condition: Condition | None = None
    """What the picture was judged to be; None if it did not go to the restorer."""
    detections: Detections | None = None

    def json_line(self) -> str:
        assert self.detections is not None
        size = {"width": self.width, "height": self.height}
        return json_line(
            self.detections, source=self.source, frame=self.index, time=self.time, **size
        )

    def record(self) -> Record:
        return Record(**{part.name: getattr(self, part.name) for part in fields(Record)})


@dataclass(frozen=True, kw_only=True)
class Result(Record):
    """One photo, page or frame, with its picture."""

    original: PhotoPage | DecodedFrame = field(repr=False, compare=False)
    changed: Picture | None = field(default=None, repr=False, compare=False)
    """The picture if it was restored or drawn on. It is YUV only if every sink asked for that."""

    @cached_property
    def image(self) -> Pixels:
        """The upright picture, restored and drawn on where that was asked for."""
        if self.changed is not None:
            return to_rgb(self.changed) if isinstance(self.changed, Yuv) else self.changed
        return self.original.pixels if isinstance(self.original, PhotoPage) else self.original.rgb()


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Frame(Result):
    """A result in the making, with what one stage leaves for a later stage or a sink."""

    expected_count: int | None = None
    """How many frames the source should give, if that is known."""
    guidance: Guidance | None = None
    detector_input: Prepared | None = None
    maps: dict[str, Pixels] = field(default_factory=dict)
    is_static: bool = False
    """Whether nothing has moved, so that an earlier frame's detections stand for its own."""
    events: Sequence[Event] = ()
    closing_events: Sequence[Event] = ()
    """The events that remain to be told if this frame is the last, such as the ends of visits."""
    counts: Mapping[Tally, int] = field(default_factory=dict)
    """The visits that have begun and the crossings, so far."""

    def with_colours(self, picture: Picture) -> Frame:
        """The frame with new colours. A grey photo stays grey, and a photo keeps its alpha."""
        if isinstance(self.original, PhotoPage) and not isinstance(picture, Yuv):
            picture = with_colour(self.original.pixels, picture)
        return replace(self, changed=picture)


class Consumer:
    """A stage or a sink, which says what it wants of the picture that reaches it."""

    uses_picture = False
    """Whether it takes the restored picture. If no sink does, nothing is restored."""

    def wanted_format(self, frame: Frame) -> Format | None:
        """The pixel format that saves it a conversion, or None for RGB, which all must accept."""
        return None
