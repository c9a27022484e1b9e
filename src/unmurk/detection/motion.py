"""Telling whether anything has moved in a video, at a small part of the cost of decoding it."""

import cv2
import numpy as np
from numpy.typing import NDArray

from unmurk.image.pixels import to_uint8
from unmurk.media.colour import frame_to_yuv
from unmurk.media.frames import DecodedFrame

CELL_PIXELS = 4
"""The side of a cell, in the detector's pixels, or in the frame's if those are larger."""
NOISE_SIGMAS = 5.5
MIN_CHANGE = 0.75
MIN_CHANGE_OF_LEVEL, MIN_CHANGE_OF_CONTRAST, MAX_NOISE_OF_CONTRAST = 0.04, 0.15, 0.75
_SIGMAS_PER_MEDIAN = 1.4826  # For the absolute values of Gaussian noise.

Cells = NDArray[np.float32]


class MotionDetector:
    """Compares each frame with the last one that moved, so that even slow movement adds up.

    A cell has changed if its brightness differs by more than the frame's noise explains.
    """

    def __init__(self) -> None:
        self._reference: Cells | None = None
        self._min_change: Cells = np.zeros(0, np.float32)
        self._max_noise = 0.0

    def __call__(self, frame: DecodedFrame, detector_size: tuple[int, int]) -> bool:
        """Whether anything has moved. The detector sees the frame at `detector_size`."""
        cells = _cells(frame, detector_size)
        if not self._differs(cells):
            return False
        contrast = float(cells[1:-1:4, 1:-1:4].std())
        # A few levels mean much in the shadows or in fog, and nothing in the sun.
        faint = np.minimum(MIN_CHANGE_OF_LEVEL * cells, MIN_CHANGE_OF_CONTRAST * contrast)
        self._reference, self._min_change = cells, np.maximum(faint, MIN_CHANGE)
        # When the camera moves, every cell changes, which must not pass for noise.
        self._max_noise = MAX_NOISE_OF_CONTRAST * contrast
        return True

    def _differs(self, cells: Cells) -> bool:
        if self._reference is None or self._reference.shape != cells.shape:
            return True
        change = np.abs(cells - self._reference)
        if not (changed := change[change > self._min_change]).size:
            return False
        sample = np.sort(change[1::3, 1::3], axis=None)
        noise = NOISE_SIGMAS * _SIGMAS_PER_MEDIAN * sample[len(sample) // 2]
        return bool(changed.max() > min(noise, self._max_noise))


def _cells(frame: DecodedFrame, detector_size: tuple[int, int]) -> Cells:
    """The brightness of each cell, smoothed. Sixteen pixels stand for one, to spare the memory."""
    width, height = (max(3, side // CELL_PIXELS) for side in min(detector_size, frame.size))
    if planes := frame_to_yuv(frame.picture):
        width, height = (height, width) if frame.is_sideways else (width, height)
        luma = cv2.resize(planes.planes[0], (2 * width, 2 * height), interpolation=cv2.INTER_LINEAR)
    else:
        luma = cv2.cvtColor(to_uint8(frame.rgb((2 * width, 2 * height))), cv2.COLOR_RGB2GRAY)
    cells = cv2.resize(luma.astype(np.float32), (width, height), interpolation=cv2.INTER_AREA)
    # Mirroring would count the outermost cells' neighbours twice, and so raise their noise.
    return np.asarray(cv2.GaussianBlur(cells, (3, 3), 0, borderType=cv2.BORDER_CONSTANT))
