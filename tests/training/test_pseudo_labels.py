from pathlib import Path

import numpy as np

from unmurk.datasets.labels import LabelledPhoto
from unmurk.detection.detections import Detections
from unmurk.training.detect.pseudo_labels import missing_objects

NAMES = ("person", "motorcycle", "car", "truck")


def test_labels_win_and_each_missing_object_is_added_once():
    xyxy = np.float32([[0, 0, 40, 80], [100, 0, 200, 60]])
    photo = LabelledPhoto(Path(), 400, 100, xyxy, np.array([0, 1]), np.zeros(2, bool), np.ones(2))
    guesses = {
        "the rider": ([0, 0, 40, 60], 0.9, "person"),
        "the motorbike without its rider": ([0, 45, 40, 80], 0.9, "motorcycle"),
        "the car, by another name": ([100, 0, 200, 62], 0.99, "truck"),
        "another car": ([300, 0, 350, 30], 0.8, "car"),
        "that car again": ([301, 0, 351, 30], 0.7, "truck"),
        "next to nothing": ([300, 50, 350, 90], 0.1, "car"),
    }
    boxes, confidence, labels = zip(*guesses.values(), strict=True)
    found = Detections(np.float32(boxes), confidence, list(map(NAMES.index, labels)), NAMES)
    added = missing_objects(photo, ("motorbike", "car"), found)
    assert added.xyxy.tolist() == [guesses["the rider"][0], guesses["another car"][0]]
