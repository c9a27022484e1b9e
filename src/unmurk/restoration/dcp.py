"""The dark channel prior (He, Sun and Tang, CVPR 2009).

In a clear outdoor photo nearly every window holds a value near black. How far a window's least
value has risen towards the airlight then tells how much haze lies in front of it.
"""

from collections.abc import Callable

import cv2
import numpy as np

from unmurk.image.operations import shrink
from unmurk.image.pixels import Pixels, full_scale
from unmurk.restoration.filters import Map, Recovered, guided_filter, recover, window_min

WINDOW = 15
WORKING_SIDE = 600  # The window is meant for photos of about this size, or smaller.
HAZIEST_SHARE = 0.001
REMOVED_SHARE = 0.95  # A trace of haze keeps the sense of distance.
MIN_TRANSMISSION = 0.1
GUIDE_RADIUS = 40
GUIDE_EPSILON = 1e-3


def restore(pixels: Pixels, smooth: Callable[[Map], Map] | None = None) -> Recovered:
    """Dehaze [H,W,3] in uint8, uint16 or float32. `smooth` may replace the airlight [3]."""
    white = np.float32(full_scale(pixels))
    small = shrink(pixels, WORKING_SIDE) / white
    dark_channel = window_min(small.min(2), WINDOW)
    haziest = small[dark_channel >= np.quantile(dark_channel, 1 - HAZIEST_SHARE)]
    airlight = haziest[haziest.sum(1).argmax()]
    airlight = (smooth(airlight) if smooth else airlight).clip(1 / 255)
    coarse = 1 - REMOVED_SHARE * window_min((small / airlight).min(2), WINDOW)
    guide = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) / white
    transmission = guided_filter(guide, coarse, GUIDE_RADIUS, GUIDE_EPSILON)
    transmission.clip(MIN_TRANSMISSION, 1, out=transmission)
    return recover(pixels, airlight, transmission)
