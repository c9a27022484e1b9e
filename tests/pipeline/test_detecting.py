import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import unmurk as library
from unmurk.cli import running
from unmurk.media.photos import read_rgb, write_photo


def with_square(left=32):
    picture = np.full((96, 160, 3), 110, np.uint8)
    picture[40:72, left : left + 32] = (255, 0, 0)
    return picture


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.fixture
def detect(unmurk, square_detector):
    return lambda *arguments: unmurk(
        "detect", *arguments, "--model", square_detector, "--restore", "off"
    )


def test_a_photo_gets_boxes_and_a_summary(detect):
    write_photo("a.png", with_square())
    assert detect("a.png").out == "a.png: 1 red -> a-detected.png\n"
    changed = (read_rgb("a-detected.png") != with_square()).any(axis=2)
    assert changed[55, 32] and not changed[55, 48] and not changed[90].any()


def test_tiles_find_what_is_too_small_for_the_whole_picture(detect):
    picture = np.full((768, 768, 3), 110, np.uint8)
    picture[97:101, 97:101] = (255, 0, 0)
    write_photo("a.png", picture)
    arguments = ("a.png", "--json", "-", "--size", 96)
    assert "red" not in detect(*arguments).out and "red" in detect(*arguments, "--tile").out


def test_boxes_are_drawn_on_the_restored_picture(unmurk, square_detector, scenes):
    write_photo("a.png", scenes.night)
    assert unmurk("detect", "a.png", "--model", square_detector).status == 0
    assert read_rgb("a-detected.png").mean() > 3 * scenes.night.mean()


def test_json_alone_goes_to_standard_output_in_upright_pixels(detect):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(with_square())).save("a.png", exif=exif)
    (line,) = lines(detect("a.png", "--json", "-").out)
    (found,) = line.pop("detections")
    assert line == {"source": "a.png", "frame": 0, "time": 0, "width": 160, "height": 96}
    assert found["xyxy"] == pytest.approx([32, 40, 64, 72], abs=1)
    assert [path.name for path in Path().iterdir()] == ["a.png"]


def test_label_files_keep_the_tree_and_spare_existing_ones(detect):
    for name in ("a.png", "a.bmp", "classes.png", "sub/b.png", "sub/mine.png"):
        write_photo(f"in/{name}", with_square())
    Path("labels/sub").mkdir(parents=True)
    Path("labels/sub/mine.txt").write_text("mine")
    assert detect("in", "--yolo", "labels", "--coco", "all.json").status == 0
    names = sorted(path.name for path in Path("labels").rglob("*.txt"))
    assert names == [f"{n}.txt" for n in ("a.bmp", "a.png", "b", "classes.png", "classes", "mine")]
    assert Path("labels/sub/mine.txt").read_text() == "mine"
    assert Path("labels/classes.txt").read_text() == "red\ngreen\n"
    label = [0, 48 / 160, 56 / 96, 32 / 160, 32 / 96]
    assert np.loadtxt("labels/sub/b.txt") == pytest.approx(label, abs=0.01)
    coco = json.loads(Path("all.json").read_text())
    assert coco["images"][3]["file_name"] == "sub/b.png" and len(coco["annotations"]) == 5


def test_a_video_gets_boxes_lines_and_lasting_ids(detect, make_video, read_video):
    make_video("a.mp4", [np.rot90(with_square(4 * n)).copy() for n in range(12)], turn=(-90,))
    done = detect("a.mp4", "-o", "b.mp4", "--json", "b.jsonl", "--track", "--size", 96)
    assert done.out == "a.mp4: 12 frames, up to 1 red -> b.mp4\n"
    found = lines(Path("b.jsonl").read_text())
    assert [(line["frame"], line["time"]) for line in found] == [(n, n / 25) for n in range(12)]
    assert found[10]["detections"][0]["xyxy"] == pytest.approx([40, 40, 72, 72], abs=2.5)
    assert len({line["detections"][0]["track_id"] for line in found} - {None}) == 1
    assert read_video("b.mp4").pictures[10][55, 40, 1] > 100


def test_json_grows_as_it_goes_and_an_interrupted_run_can_be_finished(
    detect, make_video, monkeypatch
):
    def interrupt(_, frame):
        assert len(lines(Path("all.jsonl").read_text())) == 2 + frame.index
        if frame.index == 2:
            raise KeyboardInterrupt

    write_photo("in/a.png", with_square())
    make_video("in/b.mp4", [with_square()] * 6)
    arguments = ("in", "-o", "out", "--json", "all.jsonl")
    with monkeypatch.context() as patch:
        patch.setattr(running._Progress, "write", interrupt)
        assert detect(*arguments).status == 130
    assert Path("all.jsonl.unfinished").exists()
    assert detect(*arguments).status == 0
    assert len(lines(Path("all.jsonl").read_text())) == 7
    assert sorted(path.name for path in Path().iterdir()) == ["all.jsonl", "in", "out"]
    done = detect(*arguments)
    assert done.status == 1 and "all.jsonl: already exists" in done.err


def test_a_mistyped_source_costs_no_earlier_results(detect):
    for name in ("a.jsonl", "a.json"):
        Path(name).write_text("earlier")
    assert detect("typo.png", "--json", "a.jsonl", "--coco", "a.json", "--overwrite").status == 1
    assert [path.read_text() for path in Path().iterdir()] == ["earlier"] * 2


def test_python_iterates_over_results(tmp_path, make_video, square_detector):
    clip = make_video(tmp_path / "a.mp4", [with_square()] * 3)
    results = list(library.detect_frames(clip, library.Detector(square_detector, restore="off")))
    assert [(r.index, r.detections.labels) for r in results] == [(n, ["red"]) for n in range(3)]
    assert np.abs(results[2].image - with_square().astype(int)).mean() < 2


def test_the_demo_says_where_its_picture_is_and_replaces_nothing(unmurk):
    for name in ("unmurk-demo.jpg", "unmurk-demo-2.jpg"):
        done = unmurk("demo")
        assert done.status == 0 and done.out.endswith(f"{Path(name).absolute()}\n")
    assert "judged dark" in done.out and "judged hazy" in done.out and "person" in done.out
    before, after = np.hsplit(read_rgb("unmurk-demo.jpg")[:400], 2)
    assert after.mean() > 2 * before.mean()


@pytest.mark.parametrize(
    ("words", "message"),
    [("--yolo .", "lists other classes"), ("--coco -", "only JSON lines")],
)
def test_labels_that_would_be_misread_or_mislaid_are_refused(
    unmurk, square_detector, scenes, words, message
):
    write_photo("a.png", scenes.day)
    Path("classes.txt").write_text("zebra\n")
    before = set(Path().iterdir())
    done = unmurk("detect", "a.png", "--model", square_detector, *words.split())
    assert done.status == 2 and message in done.err
    assert set(Path().iterdir()) == before
