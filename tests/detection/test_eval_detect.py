import json

import pytest
from PIL import Image

from unmurk.cli.main import run
from unmurk.detection.detections import Detections
from unmurk.sinks.coco import CocoResults


@pytest.fixture
def command(square_detector, patches, tmp_path):
    """Red is labelled where it is, green where it is not, and blue is unknown to the model."""
    names = ("green", "Red", "blue")
    labels = CocoResults(names)
    for number, size in enumerate([(320, 240), (200, 300)]):
        picture, (red, _) = patches(*size)
        Image.fromarray(picture).save(tmp_path / f"{number}.png")
        truth = Detections([red, red, red], [1] * 3, [0, 1, 2], names)
        labels.add(truth, file_name=f"{number}.png", width=size[0], height=size[1])
    labels.write(tmp_path / "val.json")
    return ["eval", "detect", "--data", str(tmp_path), "--model", str(square_detector)]


def test_table_json_and_pictures(command, tmp_path, capsys):
    report = tmp_path / "report"
    assert run([*command, "--json", str(report / "scores.json"), "--pictures", str(report)]) == 0
    out, err = capsys.readouterr()
    assert [line.split()[:5] for line in out.splitlines()[1:4]] == [
        ["green", "2", "0.0", "0.0", "0.0"],
        ["Red", "2", "100.0", "100.0", "100.0"],
        ["all", "4", "50.0", "50.0", "50.0"],
    ]
    assert "is not scored on: blue" in err
    scores = json.loads((report / "scores.json").read_text())
    assert scores["confusion"] == [[0, 0, 2], [0, 2, 0], [2, 0, 0]]
    for name in ("confusion.png", "pr-curves.png"):
        assert len(Image.open(report / name).getcolors(1 << 24)) > 100


def test_a_subset_of_classes(command, capsys):
    assert run([*command, "--classes", "red", "--restore", "off", "--json", "-"]) == 0
    assert json.loads(capsys.readouterr().out)["map50"] == pytest.approx(1)


def test_scores_never_replace_the_labels(command, tmp_path):
    labels = (tmp_path / "val.json").read_bytes()
    assert run([*command, "--json", str(tmp_path / "val.json")]) == 2
    assert (tmp_path / "val.json").read_bytes() == labels
    assert [run([*command, "--json", str(tmp_path / "out.json")]) for _ in range(2)] == [0, 0]
