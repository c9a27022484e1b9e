"""The stage that follows objects from frame to frame."""

from dataclasses import replace

from unmurk.detection.tracking import Tracker
from unmurk.frame import Frame
from unmurk.pipeline.stages.stage import Stage


class Track(Stage):
    """Sets the `track_id` of the frame's `detections`."""

    def __init__(self, frame_rate: float) -> None:
        self._tracker = Tracker(frame_rate)

    def __call__(self, frame: Frame) -> Frame:
        found = frame.detections
        return frame if found is None else replace(frame, detections=self._tracker(found))
