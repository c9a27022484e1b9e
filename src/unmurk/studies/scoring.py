"""Scoring one of a study's models: on pairs by PSNR and SSIM, on labelled photos by mAP."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import TypeAlias

import cv2
import numpy as np

from unmurk.datasets.labels import LabelledSet, is_labelled, list_splits, read_labelled
from unmurk.datasets.pairs import Pair, pairs_to_score
from unmurk.detection.detector import Detector
from unmurk.errors import UsageError
from unmurk.evaluation import cost
from unmurk.evaluation.detection_report import evaluate, scoring_detector
from unmurk.evaluation.restoration import score_pairs
from unmurk.evaluation.speed import murky_picture
from unmurk.image.pixels import Rgb8
from unmurk.models.devices import Device
from unmurk.models.loader import choose_model
from unmurk.restoration.restorer import Restorer
from unmurk.studies.study import Scoring, TaskName

Scores: TypeAlias = dict[str, float]

# The heights and widths at which the papers count operations.
_RESTORER_SIZE, _DETECTOR_SIZE = (400, 600), (640, 640)
_TIMED_CALLS = 9


def clahe(photo: Rgb8) -> Rgb8:
    """Contrast-limited histogram equalisation of the lightness, with the usual settings."""
    lab = cv2.cvtColor(photo, cv2.COLOR_RGB2LAB)
    lab[..., 0] = cv2.createCLAHE(clipLimit=2.0, tileGridSize=(8, 8)).apply(lab[..., 0].copy())
    return np.asarray(cv2.cvtColor(lab, cv2.COLOR_LAB2RGB), np.uint8)


# Yardsticks, which only a study can name as a model.
BASELINES: dict[str, Callable[[Rgb8], Rgb8]] = {"none": np.asarray, "clahe": clahe}


@dataclass(frozen=True)
class TestSet:
    path: Path
    content: list[Pair] | LabelledSet

    @classmethod
    def read(cls, path: Path, task: TaskName) -> "TestSet":
        is_boxes = task == "detect" or is_labelled(path)
        return cls(path, read_labelled(path) if is_boxes else pairs_to_score(path))

    def require_unseen(self) -> None:
        """Refuse a set that is also trained on, unless it has a split that training leaves out."""
        if isinstance(self.content, LabelledSet):
            is_split = len(list_splits(self.path)) > 1
        else:
            is_split = self.content[0].split in ("val", "test")
        if not is_split:
            raise UsageError(f"{self.path}: has no test or validation split; name one with --test")

    def __len__(self) -> int:
        return len(self.content.photos if isinstance(self.content, LabelledSet) else self.content)


def model_file(model: str) -> Path | None:
    return None if model in BASELINES else choose_model(model).path


def score(task: TaskName, model: str, test: TestSet, how: Scoring, device: Device) -> Scores:
    """`model` is the detector of a detection study, and otherwise the restorer in front of one."""
    detector_name, restorer = (model, how.restorer) if task == "detect" else (how.detector, model)
    restore = _restorer(restorer, device)
    if not isinstance(test.content, LabelledSet):
        fidelity = score_pairs(restore, test.content)
        return {"PSNR": fidelity.psnr, "SSIM": fidelity.ssim}
    detector = scoring_detector(
        detector_name, size=how.size, restore="off", device=device, arithmetic="f32"
    )
    overall = evaluate(detector, test.content, how.classes or None, restore=restore).overall
    scores = {"mAP50": overall.map50}
    if task == "detect":
        scores |= {"mAP50-95": overall.map50_95, "P": overall.precision, "R": overall.recall}
    return {name: 100 * value for name, value in scores.items()}


def costs(task: TaskName, model: str) -> Scores:
    """Parameters, billions of multiply-adds and milliseconds on the CPU, for one picture."""
    height, width = _DETECTOR_SIZE if task == "detect" else _RESTORER_SIZE
    found: Scores = {}
    if path := model_file(model):
        found["parameters"] = cost.parameter_count(path)
        if operations := cost.multiply_adds(path, height, width):
            found["G ops"] = operations / 1e9
    run = (
        Detector(model, restore="off", arithmetic="f32")
        if task == "detect"
        else _restorer(model, "cpu")
    )
    picture, seconds = murky_picture(width, height), []
    for _ in range(_TIMED_CALLS):
        started = time.perf_counter()
        run(picture)
        seconds.append(time.perf_counter() - started)
    return found | {"ms": 1000 * median(seconds)}


def _restorer(model: str, device: Device) -> Callable[[Rgb8], Rgb8]:
    if model == "auto":
        return Restorer(device=device)
    return BASELINES.get(model) or Restorer(model=model, device=device)
