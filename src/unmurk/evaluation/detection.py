"""Scoring detections against labels by COCO's rules."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster, mask
from numpy.typing import NDArray

from unmurk.datasets.labels import LabelledPhoto, LabelledSet
from unmurk.detection.class_names import choose_classes, find_class
from unmurk.detection.detections import Detections
from unmurk.errors import UnmurkError

SIZES = ("small", "medium", "large")
RECALL_STEPS = np.linspace(0, 1, 101)
CONFUSION_CONFIDENCE, CONFUSION_IOU = 0.25, 0.5


@dataclass(frozen=True)
class Accuracy:
    """Fractions from 0 to 1. A size with no labelled objects has None."""

    objects: int
    precision: float
    recall: float
    map50: float
    map75: float
    map50_95: float
    map50_by_size: dict[str, float | None]
    map50_95_by_size: dict[str, float | None]


@dataclass(frozen=True, eq=False)
class DetectionScores:
    overall: Accuracy
    by_class: dict[str, Accuracy]
    photos: int
    confidence: float
    """Precision and recall are given at this confidence, where the mean F1 is highest."""
    curves: NDArray[np.float64]
    """[classes, 101]: precision at each of RECALL_STEPS, at IoU 0.5."""
    confusion: NDArray[np.int64]
    """[labelled class, detected class]; the last row and column are the background."""
    unknown_classes: tuple[str, ...]
    """Labelled classes that the detector does not know, and which are not scored."""


def score(
    labelled: LabelledSet,
    found: Sequence[Detections],
    classes: str | Iterable[str] | None = None,
) -> DetectionScores:
    """Score one `Detections` for each photo, on the labelled classes that the detector knows."""
    names, known = labelled.class_names, found[0].class_names
    asked = range(len(names)) if classes is None else choose_classes(classes, names)
    counted = np.concatenate([photo.class_id[~photo.ignore] for photo in labelled.photos])
    present = [index for index in asked if index in counted]
    if not present:
        raise UnmurkError(f"the labels hold no objects{'' if classes is None else ' of that kind'}")
    detector_ids = {index: find_class(names[index], known) for index in present}
    scored = [index for index in present if detector_ids[index] is not None]
    if not scored:
        raise UnmurkError(f"the labels hold none of the detector's classes ({', '.join(known)})")

    # Both sides are renumbered by position in `scored`, with -1 for the rest.
    from_label, from_detector = np.full(len(names), -1), np.full(len(known), -1)
    for position, index in enumerate(scored):
        from_label[index] = from_detector[detector_ids[index]] = position
    pairs = [
        _Pair(photo, from_label[photo.class_id], guess, from_detector[guess.class_id])
        for photo, guess in zip(labelled.photos, found, strict=True)
    ]
    precision, thresholds = _coco_curves(pairs, len(scored))
    confidence, at_best = _best_operating_point(precision[0, :, :, 0].T, thresholds)
    objects = np.bincount(counted, minlength=len(names))[scored]

    def accuracy(chosen: slice) -> Accuracy:
        part = precision[:, :, chosen]
        return Accuracy(
            objects=int(objects[chosen].sum()),
            precision=float(at_best[0, chosen].mean()),
            recall=float(at_best[1, chosen].mean()),
            map50=float(part[0, ..., 0].mean()),
            map75=float(part[5, ..., 0].mean()),
            map50_95=float(part[..., 0].mean()),
            map50_by_size=_by_size(part[0]),
            map50_95_by_size=_by_size(part),
        )

    return DetectionScores(
        overall=accuracy(slice(None)),
        by_class={names[index]: accuracy(slice(i, i + 1)) for i, index in enumerate(scored)},
        photos=len(pairs),
        confidence=confidence,
        curves=precision[0, :, :, 0].T,
        confusion=_confusion(pairs, len(scored)),
        unknown_classes=tuple(names[index] for index in present if index not in scored),
    )


def require_scorable(
    labelled: LabelledSet, known: tuple[str, ...], classes: str | Iterable[str] | None = None
) -> None:
    """Raise now what `score` would raise after the long part."""
    score(labelled, [Detections.empty(known)] * len(labelled.photos), classes)


@dataclass(frozen=True, eq=False)
class _Pair:
    photo: LabelledPhoto
    true_class: NDArray[np.int64]
    found: Detections
    found_class: NDArray[np.int64]


def _xywh(xyxy: NDArray[np.float32]) -> NDArray[np.float64]:
    corners = xyxy.astype(np.float64)
    return np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])


def _coco_curves(
    pairs: Sequence[_Pair], class_count: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Precision [IoU, recall, class, size], and the confidence at each recall [class, recall]."""
    truths: list[dict[str, Any]] = []
    guesses: list[dict[str, Any]] = []
    for image, pair in enumerate(pairs):
        photo, found = pair.photo, pair.found
        truths += _entries(
            image, pair.true_class, photo.xyxy, iscrowd=photo.ignore, area=photo.area
        )
        guesses += _entries(image, pair.found_class, found.xyxy, score=found.confidence)
    truth = COCO(
        {
            "images": [{"id": image} for image in range(len(pairs))],
            "categories": [{"id": index} for index in range(class_count)],
            "annotations": [entry | {"id": index} for index, entry in enumerate(truths, 1)],
        }
    )
    evaluator = COCOeval_faster(truth, truth.loadRes(guesses), "bbox", print_function=lambda _: 0)
    evaluator.params.maxDets = [100]
    evaluator.evaluate()
    evaluator.accumulate()
    return evaluator.eval["precision"][..., 0], evaluator.eval["scores"][0, :, :, 0, 0].T


def _entries(
    image: int, classes: NDArray[np.int64], xyxy: NDArray[np.float32], **columns: NDArray[Any]
) -> Iterator[dict[str, Any]]:
    columns |= {"category_id": classes, "bbox": _xywh(xyxy)}
    for row in zip(*(column[classes >= 0].tolist() for column in columns.values()), strict=True):
        yield dict(zip(columns, row, strict=True), image_id=image)


def _by_size(precision: NDArray[np.float64]) -> dict[str, float | None]:
    # The evaluator gives -1 for a class with no objects of a size.
    defined = (values[values >= 0] for values in np.moveaxis(precision, -1, 0)[1:])
    return {
        size: float(values.mean()) if values.size else None
        for size, values in zip(SIZES, defined, strict=True)
    }


def _best_operating_point(
    curves: NDArray[np.float64], thresholds: NDArray[np.float64]
) -> tuple[float, NDArray[np.float64]]:
    """The confidence with the best mean F1, and each class's precision and recall there."""
    candidates = np.unique(thresholds[curves > 0])
    if not candidates.size:
        return 0.0, np.zeros((2, len(curves)))
    points = np.zeros((len(candidates), 2, len(curves)))
    for index, (curve, threshold) in enumerate(zip(curves, thresholds, strict=True)):
        steps = ((threshold >= candidates[:, None]) & (curve > 0)).sum(axis=1)
        points[:, 0, index] = np.where(steps > 0, curve[steps - 1], 0)
        points[:, 1, index] = RECALL_STEPS[np.maximum(steps - 1, 0)]
    f1 = 2 * points.prod(axis=1) / np.maximum(points.sum(axis=1), 1e-9)
    best = f1.mean(axis=1).argmax()
    return float(candidates[best]), points[best]


def _confusion(pairs: Sequence[_Pair], class_count: int) -> NDArray[np.int64]:
    """Each detection, the most confident first, takes the free object that it fits best."""
    matrix = np.zeros((class_count + 1, class_count + 1), np.int64)
    for pair in pairs:
        labelled = pair.true_class >= 0
        true_class, ignore = pair.true_class[labelled], pair.photo.ignore[labelled]
        order = np.argsort(-pair.found.confidence, kind="stable")
        confident = (pair.found.confidence >= CONFUSION_CONFIDENCE) & (pair.found_class >= 0)
        rows = order[confident[order]]
        overlaps = np.reshape(
            mask.iou(
                _xywh(pair.found.xyxy[rows]), _xywh(pair.photo.xyxy[labelled]), ignore.tolist()
            ),
            (len(rows), len(true_class)),
        )
        free = ~ignore
        for overlap, found_class in zip(overlaps, pair.found_class[rows], strict=True):
            if (overlap[free] >= CONFUSION_IOU).any():
                same_class = (true_class == found_class) & (overlap >= CONFUSION_IOU)
                taken = ((overlap + same_class) * free).argmax()
                free[taken] = False
                matrix[true_class[taken], found_class] += 1
            elif not (overlap[ignore] >= CONFUSION_IOU).any():
                matrix[-1, found_class] += 1
        np.add.at(matrix[:, -1], true_class[free], 1)
    return matrix
