"""Filling in the objects that a set's labels miss with a model's detections (pseudo-labels).

Otherwise training would teach each of those objects as background.
"""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unmurk.concurrency.scheduler import in_parallel
from unmurk.datasets.label_formats.coco import CocoWriter
from unmurk.datasets.label_formats.common import labelled_photo
from unmurk.datasets.labels import (
    UNSPLIT,
    LabelledPhoto,
    LabelledSet,
    is_labelled,
    list_splits,
    read_labelled,
)
from unmurk.detection.boxes import areas, intersections
from unmurk.detection.class_names import find_class
from unmurk.detection.detections import Detections
from unmurk.detection.detector import Detector
from unmurk.errors import UnmurkError, UsageError
from unmurk.evaluation.detection_report import Progress
from unmurk.files import require_new
from unmurk.media.photos import list_photos

MIN_CONFIDENCE = 0.3  # From here up to `sure`, a box is neither an object nor background.
_SAME_OBJECT_IOU = 0.5
_PART_SHARE = 0.8  # of a box that lies within another of its class, and so is a part of that one
_CARRIED = "person"  # A rider overlaps the vehicle's box without being the same object.


class FilledPhoto(NamedTuple):
    """A photo's own labels, and the detections that they lack."""

    photo: LabelledPhoto
    added: Detections


def fill_set(
    data: Path,
    folder: Path,
    detector: Detector,
    *,
    sure: float,
    overwrite: bool = False,
    progress: Progress = iter,
) -> tuple[int, int]:
    """Write `train.json`, and `val.json` if the set has that split, into `folder`.

    Returns how many boxes were added as objects, and how many to be ignored.
    """
    training_file, validation_file = folder / "train.json", folder / "val.json"
    splits = list_splits(data) if is_labelled(data) else []
    for file in (training_file, validation_file):
        require_new(file, overwrite)
    if splits and folder.resolve() == (data.parent if data.is_file() else data).resolve():
        raise UsageError(f"{folder}: holds the set's own labels; name another folder")
    if splits:
        labelled = read_labelled(data, UNSPLIT if UNSPLIT in splits else "train")
    else:
        labelled = LabelledSet((), [labelled_photo(path, [], None) for path in list_photos(data)])
    if not labelled.photos:
        raise UnmurkError(f"{data}: holds no photos")

    def fill(photo: LabelledPhoto) -> FilledPhoto:
        found = detector(photo.path)
        return FilledPhoto(photo, missing_objects(photo, labelled.class_names, found))

    filled = list(in_parallel(fill, progress(labelled.photos)))
    write_filled(training_file, filled, labelled.class_names, detector.wanted_classes, sure=sure)
    if "val" in splits:
        validation, nothing = read_labelled(data, "val"), Detections.empty(())
        unfilled = (FilledPhoto(photo, nothing) for photo in validation.photos)
        write_filled(validation_file, unfilled, validation.class_names, (), sure=sure)
    else:
        validation_file.unlink(missing_ok=True)
    is_sure = np.concatenate([photo.added.confidence >= sure for photo in filled])
    return int(is_sure.sum()), int((~is_sure).sum())


def missing_objects(
    photo: LabelledPhoto, class_names: Sequence[str], found: Detections
) -> Detections:
    """Those of `found` that neither a label nor a more confident detection accounts for."""
    found = found[np.argsort(-found.confidence, kind="stable")]
    found = found[found.confidence >= MIN_CONFIDENCE]
    names = _joined(class_names, found.class_names)
    class_id = np.concatenate([photo.class_id, _renumbered(found, names)])
    xyxy = np.concatenate([photo.xyxy, found.xyxy])
    overlap, area = intersections(xyxy, xyxy), areas(xyxy)
    is_carried = class_id == find_class(_CARRIED, names)
    is_same = (overlap > _SAME_OBJECT_IOU * (area[:, None] + area - overlap)) & (
        is_carried[:, None] == is_carried
    )
    is_part = (overlap > _PART_SHARE * area[:, None]) & (class_id[:, None] == class_id)
    is_kept = np.arange(len(xyxy)) < len(photo.xyxy)
    for row in range(len(photo.xyxy), len(xyxy)):
        is_kept[row] = not (is_kept & (is_same[row] | is_part[row])).any()
    return found[is_kept[len(photo.xyxy) :]]


def write_filled(
    path: Path,
    photos: Iterable[FilledPhoto],
    class_names: Sequence[str],
    added_classes: Sequence[str],
    *,
    sure: float,
) -> None:
    """Write COCO JSON that points at the photos where they are.

    Added boxes have `model_labelled` set, and those less confident than `sure` are crowds.
    """
    names = _joined(class_names, added_classes)
    writer = CocoWriter(names)
    for photo, added in photos:
        xyxy = np.concatenate([photo.xyxy, added.xyxy])
        writer.add_photo(
            Path(os.path.relpath(photo.path.resolve(), path.parent.resolve())).as_posix(),
            photo.width,
            photo.height,
            xyxy,
            np.concatenate([photo.class_id, _renumbered(added, names)]),
            area=np.concatenate([photo.area, areas(added.xyxy)]),
            iscrowd=np.concatenate([photo.ignore, added.confidence < sure]).astype(int),
            model_labelled=(np.arange(len(xyxy)) >= len(photo.xyxy)).astype(int),
        )
    writer.write(path)


def _joined(own: Sequence[str], others: Sequence[str]) -> list[str]:
    return [*own, *(name for name in others if find_class(name, own) is None)]


def _renumbered(found: Detections, names: Sequence[str]) -> NDArray[np.int64]:
    return np.array([find_class(label, names) for label in found.labels], np.int64)
