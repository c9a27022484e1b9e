"""The stages that spare the detector the frames in which nothing moves."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from unmurk.concurrency import scheduler
from unmurk.detection.boxes import ious
from unmurk.detection.detections import Detections
from unmurk.frame import Frame
from unmurk.media.photo_pages import PhotoPage
from unmurk.pipeline.stages.detect import Detect, PrepareDetection
from unmurk.pipeline.stages.stage import Stage

if TYPE_CHECKING:
    from unmurk.detection.detector import Detector

LOOK_SECONDS = 3.0
FOLLOW_SECONDS = 0.5
_MIN_CONFIDENCE = 0.4
_SAME_IOU = 0.6


class MarkStatic(Stage):
    """Sets `is_static` on a video's frames in which no pixels have moved."""

    def __init__(self, detector: "Detector") -> None:
        from unmurk.detection.motion import MotionDetector  # Loads FFmpeg.

        self._detector, self._has_moved = detector, MotionDetector()

    def __call__(self, frame: Frame) -> Frame:
        assert not isinstance(frame.original, PhotoPage)
        size = self._detector.input_size(frame.width, frame.height)
        return frame if self._has_moved(frame.original, size) else replace(frame, is_static=True)


class FillStatic(Stage):
    """Gives a static frame the last `detections`, unless it is time to look all the same.

    That is every few seconds, and for as long as boxes come, go or move, since the detector may see
    what is too faint to count as motion.
    """

    def __init__(self, detector: "Detector", overlaps: bool) -> None:
        self._prepare, self._detect = PrepareDetection(detector), Detect(detector, overlaps)
        self._last = self._at_change = Detections.empty(detector.class_names)
        self._looked = self._changed = -math.inf

    def __call__(self, frame: Frame) -> Frame:
        if frame.is_static:
            is_following = frame.time - self._changed < FOLLOW_SECONDS
            if not is_following and frame.time - self._looked < LOOK_SECONDS:
                return replace(frame, detections=self._last)
            # With as many threads as in `Detect`, or the runtime would load the model again.
            with scheduler.split(self._detect.worker_count):
                frame = self._detect(self._prepare(replace(frame, is_static=False)))
        assert frame.detections is not None
        self._last, self._looked = frame.detections, frame.time
        if _has_new(self._last, self._at_change) or _has_new(self._at_change, self._last):
            self._at_change, self._changed = self._last, frame.time
        return frame


def _has_new(found: Detections, other: Detections) -> bool:
    """Whether `found` has a confident box where `other` has none."""
    overlaps = ious(found.xyxy[found.confidence >= _MIN_CONFIDENCE], other.xyxy)
    return bool((overlaps.max(axis=1, initial=0) < _SAME_IOU).any())
