"""The stage that draws boxes."""

from dataclasses import replace

from unmurk.frame import Frame
from unmurk.pipeline.stages.stage import Stage


class Draw(Stage):
    """Sets `changed` to the picture with its `detections` drawn on it, if there are any."""

    uses_picture = True

    def __call__(self, frame: Frame) -> Frame:
        from unmurk.detection.drawing import draw  # Loads OpenCV.

        found = frame.detections
        return replace(frame, changed=draw(frame.image, found)) if found else frame
