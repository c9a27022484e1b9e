"""The stage that follows objects from frame to frame."""

from dataclasses import replace

from unmurk.detection.tracking import LABEL_SECONDS, Tracker
from unmurk.frame import Frame
from unmurk.pipeline.stages.stage import Stage

LIVE_LABEL_SECONDS = 0.7  # An alert must not wait long for a better label.


class Track(Stage):
    """Leaves one box on each object in the frame's `detections`, with its `track_id` and label."""

    def __init__(self, frame_rate: float, *, is_live: bool) -> None:
        label_seconds = LIVE_LABEL_SECONDS if is_live else LABEL_SECONDS
        self.tracker = Tracker(frame_rate, label_seconds=label_seconds)

    def __call__(self, frame: Frame) -> Frame:
        if frame.detections is None:
            return frame
        if frame.is_static:
            return replace(frame, detections=self.tracker.repeat(frame.time))
        found = self.tracker(frame.detections, frame.time, (frame.width, frame.height))
        return replace(frame, detections=found)
