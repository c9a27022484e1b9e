"""Joining labelled sets under one list of classes, and turning their photos into bank rows."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unmurk.datasets.depth import estimate_depth
from unmurk.datasets.labels import UNSPLIT, LabelledPhoto, LabelledSet, list_splits, read_labelled
from unmurk.detection.class_names import choose_classes, find_class
from unmurk.detection.letterbox import place, resize
from unmurk.errors import UnmurkError, UsageError
from unmurk.evaluation.detection import require_scorable
from unmurk.media.photos import read_rgb
from unmurk.training.detect.recipe import DetectRecipe

_HOLD_OUT_EVERY = 10
_DAYLIGHT_MEAN = 70  # of 255; darker photos are not darkened further
_GREY_SPREAD = 1.5  # levels between the channels, which JPEG leaves in a grey picture

log = logging.getLogger("unmurk")


class _Source(NamedTuple):
    photo: LabelledPhoto
    renumbering: NDArray[np.int64]  # from its set's class ids to ours, or -1
    repeats: int


class DetectionData:
    """The training photos of several sets, and each set's validation part by name.

    If no set has a validation part, every tenth photo is held out.
    """

    def __init__(
        self, paths: Sequence[Path], recipe: DetectRecipe, kept_classes: Sequence[str] = ()
    ) -> None:
        training, validation = _read_parts(paths)
        self.validation = {
            name: _thinned(labelled, recipe.validation_photos)
            for name, labelled in validation.items()
        }
        learnt = _class_names(list(training.values()), recipe.classes)
        new = (name for name in learnt if find_class(name, kept_classes) is None)
        self.class_names = (*kept_classes, *new)
        self._rare_classes = choose_classes(recipe.rare_classes, self.class_names)
        self._size, self._with_depth = recipe.size, recipe.haze > 0
        repeats = recipe.repeats or (1,) * len(training)
        if len(repeats) != len(training):
            raise UsageError(f"repeats needs a number for each of {', '.join(training)}")
        self._sources = []
        for labelled, count in zip(training.values(), repeats, strict=True):
            found = (find_class(name, self.class_names) for name in labelled.class_names)
            renumbering = np.array([-1 if index is None else index for index in found])
            self._sources += [_Source(photo, renumbering, count) for photo in labelled.photos]
        self.epoch_length = sum(source.repeats for source in self._sources)
        self._max_objects = max(
            int((source.renumbering[source.photo.class_id] >= 0).sum()) for source in self._sources
        )
        if not self._max_objects:
            raise UnmurkError(f"{', '.join(map(str, paths))}: no training photo has a box")
        if not self.validation:
            raise UnmurkError(f"{paths[0]}: nothing to validate on; it needs at least two photos")
        for name, labelled in self.validation.items():
            try:
                require_scorable(labelled, self.class_names)
            except UnmurkError as error:
                raise UnmurkError(f"the validation photos of {name}: {error}") from error

    def __len__(self) -> int:
        return len(self._sources)

    def load(self, index: int) -> dict[str, NDArray[Any]]:
        """A photo at the top left of a square, with its depth in the fourth channel if wanted."""
        photo, renumbering, repeats = self._sources[index]
        width, height = place(photo.width, photo.height, self._size).scaled
        rgb = resize(read_rgb(photo.path), (width, height))
        pixels = np.zeros((self._size, self._size, 4), np.uint8)
        pixels[:height, :width, :3] = rgb
        if self._with_depth:
            pixels[:height, :width, 3] = estimate_depth(rgb) * 255

        class_id = renumbering[photo.class_id]
        scale = np.array([width / photo.width, height / photo.height] * 2, np.float32)

        def padded(values: NDArray[Any]) -> NDArray[Any]:
            rows = np.zeros((self._max_objects, *values.shape[1:]), values.dtype)
            rows[: (class_id >= 0).sum()] = values[class_id >= 0]
            return rows

        return {
            "pixels": pixels,
            "repeats": np.array(repeats),
            "size": np.array([width, height], np.float32),
            "is_daylight": np.array(rgb[::8, ::8].mean() > _DAYLIGHT_MEAN),
            "is_grey": np.array(np.ptp(rgb[::8, ::8], axis=2).mean() < _GREY_SPREAD),
            "is_labelled": np.isin(
                np.arange(len(self.class_names)), [*renumbering, *self._rare_classes]
            ),
            "xyxy": padded(photo.xyxy * scale),
            "class_id": padded(class_id),
            "is_real": padded(~photo.ignore),
        }


def _read_parts(paths: Sequence[Path]) -> tuple[dict[str, LabelledSet], dict[str, LabelledSet]]:
    training, validation = {}, {}
    names = [path.resolve().stem for path in paths]
    for number, (path, name) in enumerate(zip(paths, names, strict=True), start=1):
        name = name if names.count(name) == 1 else f"{name} {number}"
        splits = list_splits(path)
        for split in {"train", UNSPLIT}.intersection(splits):
            training[name] = read_labelled(path, split)
        if "val" in splits:
            validation[name] = read_labelled(path, "val")
    if not training:
        raise UsageError(f"{', '.join(map(str, paths))}: there is no 'train' split")
    if not validation:
        log.info("the data has no 'val' split, so every tenth photo is held out")
        for name, labelled in training.items():
            if len(labelled.photos) > 1:
                rest = list(labelled.photos)
                del rest[::_HOLD_OUT_EVERY]
                training[name] = LabelledSet(labelled.class_names, rest)
                held_out = labelled.photos[::_HOLD_OUT_EVERY]
                validation[name] = LabelledSet(labelled.class_names, held_out)
    return training, validation


def _thinned(labelled: LabelledSet, max_photos: int) -> LabelledSet:
    step = -(-len(labelled.photos) // max_photos) if max_photos else 1
    return LabelledSet(labelled.class_names, labelled.photos[::step])


def _class_names(sets: Sequence[LabelledSet], wanted: Sequence[str]) -> tuple[str, ...]:
    names = list(sets[0].class_names)
    for labelled in sets[1:]:
        names += [name for name in labelled.class_names if find_class(name, names) is None]
    for name in wanted:
        if find_class(name, names) is None:
            raise UsageError(f"the data has no class '{name}'; it has {', '.join(names)}")
    return tuple(wanted or names)
