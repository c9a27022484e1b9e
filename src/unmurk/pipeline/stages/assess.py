"""The stage that judges whether a frame is dark or hazy."""

from dataclasses import replace

from unmurk.frame import Frame
from unmurk.pipeline.stages.stage import Stage
from unmurk.restoration.condition import assess


class Assess(Stage):
    """Sets `condition`, and with `is_steady` also the `guidance` that keeps video from flicker."""

    def __init__(self, *, is_steady: bool) -> None:
        self._watch = None
        if is_steady:
            from unmurk.restoration.temporal import SceneWatcher  # Loads OpenCV.

            self._watch = SceneWatcher()

    def __call__(self, frame: Frame) -> Frame:
        if self._watch is None:
            return replace(frame, condition=assess(frame.original.sample()))
        guidance = self._watch(frame.original.sample(), frame.time)
        return replace(frame, condition=guidance.condition, guidance=guidance)
