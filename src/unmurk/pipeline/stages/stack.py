"""The stages that make one picture of a video's frames."""

import logging
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, cast

from unmurk.frame import Frame
from unmurk.image.conversion import convert, to_rgb
from unmurk.image.formats import Yuv
from unmurk.image.pixels import Pixels
from unmurk.media.excerpt import Excerpt, Region
from unmurk.pipeline.stages.crop import Crop
from unmurk.pipeline.stages.stage import Frames, Stage

if TYPE_CHECKING:
    from unmurk.media.frames import DecodedFrame

log = logging.getLogger("unmurk")


@dataclass
class Stack(Stage):
    """Gives only the frame at the excerpt's start, cropped, and merged with those around it."""

    excerpt: Excerpt

    def run(self, frames: Frames) -> Frames:
        with closing(frames):
            window = list(islice(frames, self.excerpt.stack or 1))
        if len(window) > 1:
            yield self._merged(window)
        elif window:
            yield Crop(self.excerpt.crop)(window[0]) if self.excerpt.crop else window[0]

    def _merged(self, window: list[Frame]) -> Frame:
        from unmurk.media.frame_parts import StackedFrame  # Loads FFmpeg.
        from unmurk.media.video_seeking import is_unfinished_at
        from unmurk.restoration.stacking import stack  # Loads OpenCV.

        originals = [cast("DecodedFrame", frame.original) for frame in window]
        shown = (i for i, o in enumerate(originals) if is_unfinished_at(o, self.excerpt.start))
        place = next(shown, 0)
        frame = window[place]
        region = self.excerpt.crop or Region(0, 0, frame.width, frame.height)
        region.check_inside(frame.width, frame.height, frame.source)
        pixels, count = stack([partial(_precise_rgb, o) for o in originals], place, region)
        if count < len(window):
            log.info("%s: %d of %d frames match, and are merged", frame.source, count, len(window))
        merged = StackedFrame(**vars(originals[place]), region=region, pixels=pixels)
        return replace(frame, original=merged, width=region.width, height=region.height)


class MatchDepth(Stage):
    """Rounds a stack, which is restored at 16 bits, to the depth of its source."""

    def __call__(self, frame: Frame) -> Frame:
        from unmurk.media.frame_parts import StackedFrame  # Loads FFmpeg.

        if frame.changed is None or not isinstance(frame.original, StackedFrame):
            return frame
        return replace(frame, changed=convert(frame.changed, frame.original.format))


def _precise_rgb(frame: "DecodedFrame") -> Pixels:
    picture = frame.upright()
    return to_rgb(picture, "float32") if isinstance(picture, Yuv) else picture
