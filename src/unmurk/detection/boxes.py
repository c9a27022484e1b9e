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
