"""The stage that notices a photo which came out of the restorer as it went in."""

from dataclasses import replace

import numpy as np

from unmurk.frame import Frame
from unmurk.image.conversion import convert
from unmurk.image.formats import Yuv, arrays_of, format_of
from unmurk.image.pixels import Pixels
from unmurk.media.photo_pages import PhotoPage
from unmurk.pipeline.stages.stage import Stage

_GLANCE = np.s_[::37, ::37]


class KeepUnchanged(Stage):
    """Clears `changed` if only rounding tells it from the photo, which is then not compressed."""

    def __call__(self, frame: Frame) -> Frame:
        changed, page = frame.changed, frame.original
        if changed is None or not isinstance(page, PhotoPage):
            return frame
        if isinstance(changed, Yuv):
            red, blue, _ = changed.colour_matrix
            luma = page.pixels[_GLANCE] @ (red, 1 - red - blue, blue)
            if np.abs(luma - changed.planes[0][_GLANCE]).max() > 2:
                return frame  # The usual case, which needs no conversion.
        before = (
            convert(page.rgb(), format_of(changed)) if isinstance(changed, Yuv) else page.pixels
        )
        pairs = zip(arrays_of(before), arrays_of(changed), strict=True)
        is_same = all(_is_alike(a[_GLANCE], b[_GLANCE]) and _is_alike(a, b) for a, b in pairs)
        return replace(frame, changed=None) if is_same else frame


def _is_alike(first: Pixels, second: Pixels) -> bool:
    level = 1 / 65535 if first.dtype.kind == "f" else 1
    return bool((np.maximum(first, second) - np.minimum(first, second)).max() <= level)
