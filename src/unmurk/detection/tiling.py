"""Finding small objects in a large picture: overlapping tiles, merged with the whole view."""

import itertools
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from unmurk.detection.boxes import areas, intersections
from unmurk.detection.decoding import most_confident
from unmurk.detection.detections import Detections
from unmurk.detection.letterbox import MAX_SIZE, Placement, place

OVERLAP = 0.2  # of a tile: an object smaller than this is whole in at least one
MIN_ZOOM = 1.8  # of the tiles over the whole view: two tiles along the long side
MAX_TILED_DETECTIONS = 3000
_EDGE = 3  # pixels from a seam, within which a box is taken to be cut by it
_SAME_OBJECT_IOU = 0.5
_PART_SHARE = 0.8


def tiled_placement(width: int, height: int, tile: int) -> Placement:
    """The size at which a picture is cut: its own, if that is within `MIN_ZOOM` and `MAX_SIZE`."""
    long_side = min(max(width, height, round(MIN_ZOOM * tile)), max(MAX_SIZE, tile))
    scaled = place(width, height, long_side).scaled
    return Placement((width, height), scaled, canvas=scaled)


def tile_boxes(width: int, height: int, tile: int) -> NDArray[np.int64]:
    """Evenly spaced tiles `[n, 4]` of one size that cover a picture."""

    def spans(length: int) -> list[tuple[int, int]]:
        count = max(1, math.ceil((length - tile) / (tile * (1 - OVERLAP))) + 1)
        starts = np.linspace(0, max(0, length - tile), count).round().astype(int).tolist()
        return [(start, min(start + tile, length)) for start in starts]

    grid = itertools.product(spans(height), spans(width))
    return np.array([(left, top, right, bottom) for (top, bottom), (left, right) in grid])


def find_in_tiles(
    rgb: NDArray[np.uint8], tile: int, find: Callable[[NDArray[np.uint8]], Detections]
) -> Detections:
    """What `find` sees in the whole of `rgb` and in each tile, with each object once."""
    height, width = rgb.shape[:2]
    whole = find(rgb)
    views, is_cut = [whole], [np.zeros(len(whole), bool)]
    for box in tile_boxes(width, height, tile):
        left, top, right, bottom = box.tolist()
        found = find(rgb[top:bottom, left:right])
        xyxy = found.xyxy + np.array([left, top, left, top], np.float32)
        is_seam = box != (0, 0, width, height)
        is_cut.append(((np.abs(xyxy - box) < _EDGE) & is_seam).any(axis=1))
        views.append(Detections(xyxy, found.confidence, found.class_id, found.class_names))
    return _merge([view[~cut] for view, cut in zip(views, is_cut, strict=True)])


def _merge(views: list[Detections]) -> Detections:
    """Drop each box that repeats a more confident one of its class from another view."""
    view = np.repeat(np.arange(len(views)), [len(found) for found in views])
    joined = Detections(
        np.concatenate([found.xyxy for found in views]),
        np.concatenate([found.confidence for found in views]),
        np.concatenate([found.class_id for found in views]),
        views[0].class_names,
    )
    area, is_kept = areas(joined.xyxy), np.ones(len(joined), bool)
    for row in np.argsort(-joined.confidence, kind="stable"):
        if is_kept[row]:
            overlap = intersections(joined.xyxy[row : row + 1], joined.xyxy)[0]
            is_same = overlap > _SAME_OBJECT_IOU * (area + area[row] - overlap)
            is_same |= overlap > _PART_SHARE * area
            is_rival = (view != view[row]) & (joined.class_id == joined.class_id[row])
            is_kept &= ~(is_same & is_rival & (joined.confidence <= joined.confidence[row]))
    return most_confident(joined[is_kept], MAX_TILED_DETECTIONS)
