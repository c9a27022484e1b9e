"""The stages that find objects: one scales a frame for the detector, and one runs the network."""

from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from unmurk.concurrency import scheduler
from unmurk.frame import Frame
from unmurk.image.pixels import to_uint8
from unmurk.pipeline.stages.stage import Frames, Stage

if TYPE_CHECKING:
    from unmurk.detection.detector import Detector


@dataclass
class PrepareDetection(Stage):
    """Sets `detector_input`, unless the frame is static."""

    detector: "Detector"

    def __call__(self, frame: Frame) -> Frame:
        if frame.is_static:
            return frame
        size = frame.original.size
        small = to_uint8(frame.original.rgb(self.detector.input_size(*size)))
        return replace(frame, detector_input=self.detector.prepare(small, size))


@dataclass
class Detect(Stage):
    """Sets `detections` on each frame that has a `detector_input`."""

    detector: "Detector"
    overlaps: bool
    """Whether several frames may be worked on at once, which is faster but holds each back."""

    def __call__(self, frame: Frame) -> Frame:
        if frame.detector_input is None:
            return frame
        found = self.detector.finish(frame.detector_input)
        return replace(frame, detections=found, detector_input=None)

    @property
    def worker_count(self) -> int:
        """How many frames are worked on at once."""
        # On a GPU they run as one batch. On a CPU, no core waits for another after every layer.
        most = scheduler.MAX_AT_ONCE if self.overlaps else 1
        return most if self.detector.device == "cuda" else min(most, scheduler.usable_cores())

    def run(self, frames: Frames) -> Frames:
        count = self.worker_count
        with closing(frames):
            yield from (
                scheduler.in_parallel(self, frames, count) if self.overlaps else map(self, frames)
            )
