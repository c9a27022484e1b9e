"""The stage that draws boxes, zones, lines and counts."""

from dataclasses import dataclass, replace

from unmurk.frame import Frame
from unmurk.pipeline.event_options import EventOptions
from unmurk.pipeline.stages.stage import Stage


@dataclass
class Draw(Stage):
    """Sets `changed` to the picture with its `detections` and `counts` on it, if it has any."""

    events: EventOptions | None = None
    uses_picture = True

    def __call__(self, frame: Frame) -> Frame:
        from unmurk.detection.drawing import draw  # These load OpenCV.
        from unmurk.detection.region_drawing import draw_regions

        if frame.detections is None or not (frame.detections or self.events):
            return frame
        canvas = draw(frame.image, frame.detections)
        if self.events:
            draw_regions(canvas, self.events.zones, self.events.lines, frame.counts)
        return replace(frame, changed=canvas)
