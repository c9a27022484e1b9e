import json

import numpy as np
import pytest
from PIL import Image

from unmurk import Detections, UsageError
from unmurk.datasets.labels import read_labelled
from unmurk.detection import results
from unmurk.detection.drawing import draw
from unmurk.detection.tracking import Tracker
from unmurk.sinks.coco import CocoResults

NAMES = ("person", "car", "bus")
FOUND = Detections([[10, 20, 110, 90], [120, 40, 200, 100]], [0.91, 0.5], [1, 0], NAMES)


def test_detections_can_be_filtered():
    assert FOUND[FOUND.confidence > 0.6].labels == FOUND[0].labels == ["car"]
    assert FOUND[::-1].xyxy[0].tolist() == [120, 40, 200, 100]
    assert [one.labels for one in FOUND] == [["car"], ["person"]]
    assert FOUND[[]].xyxy.shape == (0, 4)


@pytest.mark.parametrize(
    "fields", [([[0, 0, 1]], [1], [0]), ([[0, 0, 1, 1]], [1, 1], [0]), ([[0, 0, 1, 1]], [1], [3])]
)
def test_detections_are_validated(fields):
    with pytest.raises(UsageError, match="must"):
        Detections(*fields, NAMES)


@pytest.mark.parametrize("found", [FOUND, Tracker()(FOUND), Detections.empty(NAMES)])
def test_to_supervision_and_back(found):
    theirs = found.to_supervision()
    assert theirs.data["class_name"].tolist() == found.labels
    assert results.as_records(Detections.from_supervision(theirs)) == results.as_records(found)


def test_json_line_and_summary():
    line = results.json_line(FOUND[0], source="a.mp4", width=200, height=100, frame=12, time=0.4)
    assert json.loads(line) == {
        "source": "a.mp4",
        "frame": 12,
        "time": 0.4,
        "width": 200,
        "height": 100,
        "detections": [{"label": "car", "confidence": 0.91, "xyxy": [10.0, 20.0, 110.0, 90.0]}],
    }
    assert results.summary(FOUND[[1, 0, 0]]) == "2 car, 1 person"
    assert results.summary(FOUND[[]]) == "nothing"


@pytest.mark.parametrize("form", ["yolo", "coco"])
def test_written_labels_can_be_trained_on(tmp_path, form):
    Image.new("RGB", (200, 100)).save(tmp_path / "a.jpg")
    if form == "yolo":
        (tmp_path / "a.txt").write_text(results.yolo_text(FOUND, 200, 100))
        (tmp_path / "classes.txt").write_text("\n".join(NAMES))
    else:
        coco = CocoResults(NAMES)
        coco.add(FOUND, file_name="a.jpg", width=200, height=100)
        coco.write(tmp_path / "labels.json")
    labelled = read_labelled(tmp_path)
    assert (labelled.class_names, labelled.photos[0].class_id.tolist()) == (NAMES, [1, 0])
    np.testing.assert_allclose(labelled.photos[0].xyxy, FOUND.xyxy, atol=0.01)


def test_ids_last_through_reordering_doubt_and_a_gap():
    tracker, seen = Tracker(), {"car": set(), "person": set()}
    for frame in range(40):
        confidence = [0.3, 0.5] if 10 <= frame < 15 else [0.9, 0.5]
        moved = Detections(FOUND.xyxy + 3 * frame, confidence, FOUND.class_id, NAMES)
        tracked = tracker(moved[[0]] if 20 <= frame < 25 else moved[:: 1 - frame % 2 * 2])
        for record in results.as_records(tracked):
            seen[record["label"]].add(record["track_id"])
    assert seen == {"car": {1}, "person": {None, 2}}  # An unsure object waits for its id.


@pytest.mark.parametrize("width", [320, 1280, 6000])
def test_drawing_grows_with_the_picture(width):
    picture = np.zeros((width * 3 // 4, width, 3), np.uint8)
    side = width // 4
    painted = draw(picture, Detections([[side, side, 3 * side, 2 * side]], [1], [0], NAMES)).any(2)
    assert not picture.any()
    line = painted[side + side // 2, : 2 * side].sum()
    label = painted[:side, side].sum()
    assert line >= max(2, width / 700)
    assert max(13, width / 60) <= label <= width / 20
    assert not painted[side + line : 2 * side - line, side + line : 3 * side - line].any()


@pytest.mark.parametrize(
    ("shape", "dtype", "white"),
    [((100, 200), np.uint8, 255), ((100, 200, 2), np.uint16, 65535), ((100, 200, 4), "f4", 1)],
)
def test_drawing_keeps_depth_and_alpha(shape, dtype, white):
    drawn, expected = (
        draw(np.zeros(shape, dtype), FOUND),
        draw(np.zeros((100, 200, 3), "u1"), FOUND),
    )
    assert drawn.dtype == dtype
    np.testing.assert_allclose(drawn[..., :3] / white, expected / 255, atol=1e-4)
    if len(shape) == 3:
        assert (drawn[20, 10, 3], drawn[50, 50, 3]) == (white, 0)


@pytest.mark.parametrize("shape", [(1, 1), (8, 300), (300, 8)])
def test_a_label_fits_any_picture(shape):
    found = Detections([[0, 0, shape[1], shape[0]]], [1], [0], NAMES)
    assert draw(np.zeros(shape, np.uint8), found).any()
