"""The geometry of boxes, each an array `[n, 4]` of left, top, right and bottom."""

import numpy as np
from numpy.typing import NDArray


def areas(xyxy: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray((xyxy[..., 2:] - xyxy[..., :2]).clip(0).prod(-1), np.float32)


def intersections(first: NDArray[np.float32], second: NDArray[np.float32]) -> NDArray[np.float32]:
    """The area `[len(first), len(second)]` that each pair of boxes has in common."""
    near = np.maximum(first[:, None, :2], second[:, :2])
    far = np.minimum(first[:, None, 2:], second[:, 2:])
    return areas(np.concatenate([near, far], axis=2))


def ious(first: NDArray[np.float32], second: NDArray[np.float32]) -> NDArray[np.float32]:
    """The intersection over union `[len(first), len(second)]` of each pair of boxes."""
    common = intersections(first, second)
    union = areas(first)[:, None] + areas(second) - common
    return np.asarray(common / np.maximum(union, 1e-6), np.float32)
