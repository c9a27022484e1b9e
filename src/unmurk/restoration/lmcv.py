"""The local maximum colour value prior (Dong et al., 2016), as the low-light paper states it.

In a well-exposed photo nearly every window holds a value near white. How far a window's greatest
value falls short of white is then its transmission.
"""

from collections.abc import Callable

import cv2
import numpy as np

from unmurk.image.operations import shrink
from unmurk.image.pixels import Pixels, full_scale
from unmurk.restoration.filters import Map, Recovered, guided_filter, recover, window_max

WINDOW = 15
WORKING_SIDE = 1024  # The window is meant for photos of about this size, or smaller.
DARKEST_SHARE = 0.001
MIN_TRANSMISSION = 0.1
GUIDE_RADIUS = 30
GUIDE_EPSILON = 1e-3


def restore(pixels: Pixels, smooth: Callable[[Map], Map] | None = None) -> Recovered:
    """Brighten [H,W,3] in uint8, uint16 or float32. `smooth` may replace the light A [3]."""
    white = full_scale(pixels)
    small = shrink(pixels, WORKING_SIDE) / np.float32(white)
    lmcv = window_max(small.max(2), WINDOW)  # eq. 3
    # The paper leaves A open. As in dehazing, it is the colour where the prior holds least.
    light = small[lmcv <= np.quantile(lmcv, DARKEST_SHARE)].mean(0)
    light = smooth(light) if smooth else light
    coarse = (lmcv - light.max()) / max(1 - light.max(), np.float32(1e-3))  # eq. 7
    guide = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) / np.float32(white)
    transmission = guided_filter(guide, coarse, GUIDE_RADIUS, GUIDE_EPSILON)
    transmission.clip(MIN_TRANSMISSION, 1, out=transmission)
    return recover(pixels, light, transmission)  # eq. 8
