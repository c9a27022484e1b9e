"""From a YOLO's raw output to detections: thresholding and non-maximum suppression."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from unmurk.detection.detections import Detections
from unmurk.detection.letterbox import Placement

MAX_DETECTIONS = 300
_MAX_CANDIDATES = 3000


class Selection(NamedTuple):
    """Which detections to keep; `decode` says what each means."""

    conf: float
    iou: float
    wanted: Sequence[int] | None
    every_class: bool


def decode(
    output: NDArray[np.float32],
    placement: Placement,
    class_names: Sequence[str],
    *,
    conf: float = 0.25,
    iou: float = 0.7,
    wanted: Sequence[int] | None = None,
    every_class: bool = False,
) -> Detections:
    """Decode one picture's `output` [4 + classes, anchors]: cx, cy, w, h, then probabilities.

    An anchor stands for its likeliest class, or with `every_class`, as mAP is usually measured,
    for each that passes `conf`. Only the class ids in `wanted` are kept.
    """
    scores = output[4:]
    anchor = np.flatnonzero(scores.max(axis=0) >= conf)
    if every_class:
        class_id, column = np.nonzero(scores[:, anchor] >= conf)
        anchor = anchor[column]
    else:
        class_id = scores[:, anchor].argmax(axis=0)
    if wanted is not None:
        keep = np.isin(class_id, wanted)
        anchor, class_id = anchor[keep], class_id[keep]
    best = np.argsort(-scores[class_id, anchor], kind="stable")[:_MAX_CANDIDATES]
    anchor, class_id = anchor[best], class_id[best]

    centre, half = output[:2, anchor].T, output[2:4, anchor].T / 2
    xyxy = placement.to_source(np.hstack([centre - half, centre + half]))
    found = Detections(xyxy, scores[class_id, anchor], class_id, class_names)
    return _suppress(found[_has_area(xyxy)], iou)


def select(found: Detections, selection: Selection) -> Detections:
    """Filter and sort what a detector that needs no suppression has found."""
    keep = (found.confidence >= selection.conf) & _has_area(found.xyxy)
    if selection.wanted is not None:
        keep &= np.isin(found.class_id, selection.wanted)
    return most_confident(found[keep])


def _suppress(found: Detections, iou: float) -> Detections:
    """Drop each box that overlaps a more confident one of its class by more than `iou`."""
    xywh = found.xyxy.astype(np.float64)
    xywh[:, 2:] -= xywh[:, :2]
    keep = np.zeros(len(found), bool)
    for class_id in set(found.class_id.tolist()):
        rows = np.flatnonzero(found.class_id == class_id)
        kept = cv2.dnn.NMSBoxes(xywh[rows].tolist(), found.confidence[rows].tolist(), 0.0, iou)
        keep[rows[list(kept)]] = True
    return most_confident(found[keep])


def _has_area(xyxy: NDArray[np.float32]) -> NDArray[np.bool_]:
    return np.asarray((xyxy[:, 2:] > xyxy[:, :2]).all(axis=1))


def most_confident(found: Detections, limit: int = MAX_DETECTIONS) -> Detections:
    return found[np.argsort(-found.confidence, kind="stable")[:limit]]
