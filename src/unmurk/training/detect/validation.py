"""Scoring a detector in training, as `eval detect` scores a model file."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from statistics import fmean

import numpy as np
import torch

from unmurk.datasets.labels import LabelledPhoto, LabelledSet
from unmurk.detection.decoding import decode
from unmurk.detection.detections import Detections
from unmurk.detection.drawing import draw
from unmurk.detection.letterbox import letterbox
from unmurk.evaluation.detection import score
from unmurk.media.photos import read_rgb, write_photo
from unmurk.networks.detector import DetectorNetwork

_BATCH = 16
_SAMPLES = 3  # from each set


def validate(
    network: DetectorNetwork, sets: Mapping[str, LabelledSet], size: int, pictures: Path
) -> dict[str, float]:
    """mAP50-95 and mAP50 averaged over the sets, then each one's mAP50 if there are several."""
    accuracies = {}
    for name, labelled in sets.items():
        found = [
            detections
            for start in range(0, len(labelled.photos), _BATCH)
            for detections in _detect(network, labelled.photos[start : start + _BATCH], size)
        ]
        accuracies[name] = score(labelled, found).overall
        for number, (photo, boxes) in enumerate(
            islice(zip(labelled.photos, found, strict=True), _SAMPLES)
        ):
            drawn = draw(read_rgb(photo.path), boxes[boxes.confidence >= 0.25])
            write_photo(pictures / f"{name}-{number}.jpg", drawn)
    scores = {
        "mAP50-95": fmean(accuracy.map50_95 for accuracy in accuracies.values()),
        "mAP50": fmean(accuracy.map50 for accuracy in accuracies.values()),
    }
    if len(sets) > 1:
        scores |= {f"mAP50 {name}": accuracy.map50 for name, accuracy in accuracies.items()}
    return scores


def _detect(
    network: DetectorNetwork, photos: Sequence[LabelledPhoto], size: int
) -> list[Detections]:
    with ThreadPoolExecutor() as pool:
        boxed = list(pool.map(lambda photo: letterbox(read_rgb(photo.path), (size, size)), photos))
    canvases = torch.from_numpy(np.stack([canvas for canvas, _ in boxed]))
    device = next(network.parameters()).device
    # Timing every convolution for these shapes would take longer than the validation.
    with torch.backends.cudnn.flags(enabled=True, benchmark=False):
        outputs = network(canvases.to(device).permute(0, 3, 1, 2) / 255).cpu().numpy()
    return [
        decode(output, placement, network.class_names, conf=0.001, every_class=True)
        for output, (_, placement) in zip(outputs, boxed, strict=True)
    ]
