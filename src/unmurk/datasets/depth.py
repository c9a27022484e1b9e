"""A plausible depth map from a photo alone, good enough to hang synthetic haze on.

It assumes an upright photo: the ground recedes towards a horizon, a region of one colour lies at
one depth, and sky is farthest. It is no measurement.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from unmurk.image.operations import shrink
from unmurk.restoration.filters import Map, guided_filter

WORKING_SIDE = 128
HORIZON = 0.35  # as a share of the height, from the top
FARTHEST_GROUND = 0.75


def estimate_depth(rgb: NDArray[np.uint8]) -> Map:
    """Depth [H,W], from 0 (near) to 1 (far), whose steps lie on the edges of `rgb` [H,W,3]."""
    small = shrink(rgb, WORKING_SIDE).astype(np.float32) / 255
    height, width = small.shape[:2]
    below_horizon = (np.linspace(0, 1, height, dtype=np.float32) - HORIZON).clip(0) / (1 - HORIZON)
    ground = FARTHEST_GROUND * (1 - below_horizon) / (1 + 1.5 * below_horizon)
    depth = _share_within_regions(np.tile(ground[:, None], (1, width)), small)
    depth += (1 - depth) * _sky(small)

    grey = np.multiply(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), 1 / 255, dtype=np.float32)
    depth = guided_filter(grey, depth, radius=2, epsilon=2e-3)
    return depth.clip(0, 1, out=depth)


def _share_within_regions(depth: Map, colours: Map) -> Map:
    """Spread depth along rows and columns as far as the next edge.

    The first sweep goes upwards, so that what stands on the ground takes the depth of its foot.
    """
    colours = np.asarray(cv2.medianBlur(colours, 5))

    def sweep(values: Map, links: Map) -> None:
        for line, link in enumerate(links):
            values[line + 1] += link * (values[line] - values[line + 1])

    down, across = (
        0.97 * np.exp(-2.5 * np.abs(np.diff(colours, axis=axis)).sum(2)) for axis in (0, 1)
    )
    sweep(depth[::-1], down[::-1])
    sweep(depth.T, across.T)
    sweep(depth.T[::-1], across.T[::-1])
    sweep(depth[::-1], down[::-1] ** 4 * 0.9)
    return depth


def _sky(colours: Map) -> Map:
    """1 on smooth, bright or blue regions that reach the top of the photo, 0 elsewhere."""
    red, green, blue = colours.transpose(2, 0, 1)
    square = np.ones((3, 3), np.uint8)
    smooth = cv2.morphologyEx(blue, cv2.MORPH_GRADIENT, square) < 0.07
    skylike = (blue > 0.5) & (blue > red - 0.06) & (blue > green - 0.06)
    count, regions = cv2.connectedComponents((smooth & skylike).astype(np.uint8), connectivity=4)
    at_top = np.bincount(regions[0], minlength=count) > colours.shape[1] // 16
    at_top[0] = False
    # Grow back the rim that the smoothness test took.
    sky = cv2.dilate(at_top[regions].astype(np.float32), square) * skylike
    # A wall or a snow field that runs down to the camera is not far away at its foot.
    fade = np.linspace(3, 0, len(sky), dtype=np.float32).clip(0, 1) ** 2
    return np.asarray(sky * fade[:, None], np.float32)
