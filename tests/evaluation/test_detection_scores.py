from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from unmurk.datasets.labels import LabelledPhoto, LabelledSet
from unmurk.detection.detections import Detections
from unmurk.errors import UnmurkError, UsageError
from unmurk.evaluation.detection import score

NAMES = ("person", "car", "dog")


def photo(xyxy, class_id, ignore=None):
    xyxy = np.array(xyxy, np.float32).reshape(-1, 4)
    ignore = np.zeros(len(xyxy), bool) if ignore is None else np.array(ignore, bool)
    area = (xyxy[:, 2:] - xyxy[:, :2]).prod(axis=1)
    return LabelledPhoto(Path("a.jpg"), 640, 640, xyxy, np.array(class_id, int), ignore, area)


def random_case(seed):
    rng = np.random.default_rng(seed)
    photos, found = [], []
    for _ in range(40):
        count = rng.integers(0, 8)
        corner = rng.uniform(0, 400, (count, 2))
        xyxy = np.hstack([corner, corner + rng.uniform(3, 14, (count, 2)) ** 2])
        photos.append(photo(xyxy, rng.integers(0, 3, count), rng.random(count) < 0.15))
        rows = rng.integers(0, max(count, 1), 2 * count)
        sides = np.tile(xyxy[rows, 2:] - xyxy[rows, :2], 2)
        guessed = xyxy[rows] + rng.normal(0, 0.08, sides.shape) * sides
        wrong = rng.random(len(rows)) < 0.2
        class_id = (photos[-1].class_id[rows] + wrong) % 3
        found.append(Detections(guessed, rng.random(len(rows)), class_id, NAMES))
    return LabelledSet(NAMES, photos), found


def pycocotools_stats(labelled, found):
    def entry(image, box, class_id):
        left, top, right, bottom = box.tolist()
        bbox = [left, top, right - left, bottom - top]
        return {"image_id": image, "category_id": int(class_id), "bbox": bbox}

    truths = [
        entry(image, box, class_id) | {"iscrowd": int(crowd), "area": float(area)}
        for image, one in enumerate(labelled.photos)
        for box, class_id, crowd, area in zip(
            one.xyxy, one.class_id, one.ignore, one.area, strict=True
        )
    ]
    truth = COCO()
    truth.dataset = {
        "images": [{"id": image} for image in range(len(found))],
        "categories": [{"id": index} for index in range(3)],
        "annotations": [one | {"id": index} for index, one in enumerate(truths, 1)],
    }
    truth.createIndex()
    guesses = [
        entry(image, box, class_id) | {"score": float(confidence)}
        for image, one in enumerate(found)
        for box, class_id, confidence in zip(one.xyxy, one.class_id, one.confidence, strict=True)
    ]
    evaluator = COCOeval(truth, truth.loadRes(guesses), "bbox")
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    return evaluator.stats[:6]


@pytest.mark.parametrize("seed", range(3))
def test_agrees_with_pycocotools(seed):
    labelled, found = random_case(seed)
    ours = score(labelled, found).overall
    assert 0.1 < ours.map50 < 0.9
    np.testing.assert_allclose(
        [ours.map50_95, ours.map50, ours.map75, *ours.map50_95_by_size.values()],
        pycocotools_stats(labelled, found),
        atol=1e-9,
    )


def test_precision_recall_and_confusion_of_a_worked_example():
    boxes = [[100 * index, 0, 100 * index + 50, 50] for index in range(6)]
    labelled = LabelledSet(NAMES, [photo(boxes[:5], [0, 0, 0, 0, 1], [0, 0, 0, 0, 0])])
    # People: right, nothing there, right, right. One is missed, and the car is called a person.
    guesses = [boxes[0], boxes[5], boxes[1], boxes[2], boxes[4]]
    found = Detections(guesses, [0.9, 0.8, 0.7, 0.6, 0.3], [0] * 5, NAMES)
    scores = score(labelled, [found])
    person = scores.by_class["person"]
    assert (person.objects, person.precision, person.recall) == pytest.approx((4, 0.75, 0.75))
    assert scores.confidence == pytest.approx(0.6)
    assert person.map50 == pytest.approx((26 + 50 * 0.75) / 101)
    assert scores.by_class["car"].map50 == 0
    assert scores.confusion.tolist() == [[3, 0, 1], [1, 0, 0], [1, 0, 0]]


def test_classes_are_matched_by_name():
    boxes = [[0, 0, 50, 50], [100, 0, 150, 50], [200, 0, 250, 50]]
    labelled = LabelledSet(("Motorbike", "truck", "People"), [photo(boxes, [0, 1, 2])])
    found = [Detections(boxes[::2], [0.9, 0.9], [2, 0], ("person", "cat", "motorcycle"))]
    scores = score(labelled, found)
    assert scores.overall.map50 == pytest.approx(1)
    assert (list(scores.by_class), scores.unknown_classes) == (["Motorbike", "People"], ("truck",))
    assert list(score(labelled, found, "person").by_class) == ["People"]
    with pytest.raises(UsageError, match="no class named 'cat'"):
        score(labelled, found, "cat")
    with pytest.raises(UnmurkError, match="none of the detector's classes"):
        score(labelled, found, "truck")


def test_finding_nothing_scores_zero():
    labelled = LabelledSet(NAMES, [photo([0, 0, 9, 9], [1])])
    scores = score(labelled, [Detections([], [], [], NAMES)])
    assert (scores.overall.map50, scores.overall.recall) == (0, 0)
    assert scores.overall.map50_by_size == {"small": 0, "medium": None, "large": None}
