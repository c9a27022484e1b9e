"""The stage that cuts a region out of each frame."""

from dataclasses import dataclass, replace

from unmurk.frame import Frame
from unmurk.media.excerpt import Region
from unmurk.media.photo_pages import PhotoPage
from unmurk.pipeline.stages.stage import Stage


@dataclass
class Crop(Stage):
    """Replaces `original` with its `region`."""

    region: Region

    def __call__(self, frame: Frame) -> Frame:
        region, original = self.region, frame.original
        region.check_inside(frame.width, frame.height, frame.source)
        if isinstance(original, PhotoPage):
            original = replace(original, pixels=region.cut(original.pixels))
        else:
            from unmurk.media.frame_parts import CroppedFrame  # Loads FFmpeg.

            original = CroppedFrame(**vars(original), region=region)
        return replace(frame, original=original, width=region.width, height=region.height)
