"""The stage that brightens and dehazes a frame."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from unmurk.concurrency import scheduler
from unmurk.frame import Frame
from unmurk.image.formats import Format, format_of
from unmurk.pipeline.stages.stage import Stage
from unmurk.restoration.restorer import Restorer

if TYPE_CHECKING:
    from unmurk.restoration.temporal import VideoRestorer


@dataclass
class Restore(Stage):
    """Sets `changed` if the frame's condition calls for it, and the `maps` that are named."""

    restorer: Restorer
    map_names: Sequence[str]
    overlaps: bool
    """Whether codecs work at the same time, and so take half of the stream's cores."""

    def __call__(self, frame: Frame) -> Frame:
        assert frame.condition
        picture = frame.original.rgb() if self.map_names else frame.original.upright()
        wanted = self.agreed_format(frame) or Format(format_of(picture).dtype)
        with scheduler.split(2 if self.overlaps else 1):
            if frame.guidance and not self.map_names:
                restored = self._steadily(picture, frame.guidance, wanted)
                return frame if restored is None else frame.with_colours(restored)
            condition = None if frame.guidance else frame.condition
            report = self.restorer.report(
                picture, self.map_names, condition=condition, result=wanted
            )
        frame = replace(frame, maps=report.maps)
        return frame.with_colours(report.pixels) if report.models else frame

    @cached_property
    def _steadily(self) -> "VideoRestorer":
        from unmurk.restoration.temporal import VideoRestorer  # Loads OpenCV.

        return VideoRestorer(self.restorer)
