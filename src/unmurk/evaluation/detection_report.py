"""Running a detector over a labelled set, and presenting its scores as a table or JSON."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from unmurk.concurrency.scheduler import in_parallel
from unmurk.datasets.labels import LabelledPhoto, LabelledSet
from unmurk.detection.detector import Detector
from unmurk.evaluation.detection import SIZES, Accuracy, DetectionScores, require_scorable, score
from unmurk.image.pixels import Rgb8
from unmurk.media.photos import read_rgb

Progress = Callable[[Sequence[LabelledPhoto]], Iterable[LabelledPhoto]]

SCORING_CONFIDENCE = 0.001


def scoring_detector(model: str | Path, **options: Any) -> Detector:
    """A `Detector` that keeps every guess, as mAP needs."""
    return Detector(model, conf=SCORING_CONFIDENCE, every_class=True, **options)


def evaluate(
    detector: Detector,
    labelled: LabelledSet,
    classes: str | Iterable[str] | None = None,
    progress: Progress = iter,
    restore: Callable[[Rgb8], Rgb8] = np.asarray,
) -> DetectionScores:
    """`restore` is done to each whole photo before the detector sees it."""
    require_scorable(labelled, detector.class_names, classes)
    paths = (photo.path for photo in progress(labelled.photos))
    found = in_parallel(lambda path: detector(restore(read_rgb(path))), paths)
    return score(labelled, list(found), classes)


def as_rows(scores: DetectionScores) -> list[list[str]]:
    """A table in per cent, whose last three columns are mAP50-95 by object size."""
    heading = ["class", "objects", "P", "R", "mAP50", "mAP75", "mAP50-95", *SIZES]
    named = [*scores.by_class.items(), ("all", scores.overall)]
    return [heading, *([name, *_cells(accuracy)] for name, accuracy in named)]


def _cells(accuracy: Accuracy) -> list[str]:
    fractions = (
        *(accuracy.precision, accuracy.recall, accuracy.map50, accuracy.map75, accuracy.map50_95),
        *accuracy.map50_95_by_size.values(),
    )
    return [str(accuracy.objects), *("-" if f is None else f"{100 * f:.1f}" for f in fractions)]


def as_record(scores: DetectionScores) -> dict[str, Any]:
    return {
        "photos": scores.photos,
        "confidence": scores.confidence,
        **asdict(scores.overall),
        "classes": {name: asdict(accuracy) for name, accuracy in scores.by_class.items()},
        "unknown_classes": scores.unknown_classes,
        "confusion": scores.confusion.tolist(),
    }
