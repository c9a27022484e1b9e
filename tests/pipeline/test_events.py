"""Events through the command and Python, with a detector of coloured squares."""

import json
import threading
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

import unmurk as library
from unmurk.detection.detector import Detector
from unmurk.media.photos import read_rgb, write_photo
from unmurk.media.video_reading import VideoReader
from unmurk.pipeline.batch import run_here, run_plan
from unmurk.pipeline.event_options import EventOptions
from unmurk.pipeline.options import Models, Options
from unmurk.pipeline.planning import plan_jobs

LINE, ZONE = "door=100,0,100,96", "yard=60,50,130,50,130,96,60,96"
VISIT = {"source": "a.mp4", "type": "visit", "name": "picture", "label": "red", "track_id": 1}


def scene(left=None):
    picture = np.full((96, 192, 3), 110, np.uint8)
    picture[:16] = 200
    if left is not None:
        picture[40:72, left : left + 32] = (255, 0, 0)
    return picture


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.fixture
def detect(unmurk, square_detector):
    return lambda *words: unmurk("detect", *words, "--model", square_detector, "--size", 192)


@pytest.fixture
def detector(square_detector):
    return Detector(square_detector, size=192, restore="off")


@pytest.fixture
def walk(unmurk, make_video):
    """A second of nothing, and then a square that goes right. Its feet reach x = 100 at 3 s."""
    return make_video("a.mp4", [scene()] * 10 + [scene(4 + 4 * n) for n in range(38)], rate=10)


@pytest.fixture
def looks(monkeypatch):
    """Gets an entry each time that the detector's network runs."""
    calls, finish = [], Detector.finish
    monkeypatch.setattr(Detector, "finish", lambda *given: calls.append(1) or finish(*given))
    return calls


def test_a_crossing_and_a_visit_that_lasts_to_the_end(detect, walk):
    done = detect(walk, "--line", LINE, "--events", "-")
    crossing, visit = lines(done.out)
    assert crossing == VISIT | {
        "type": "crossing",
        "name": "door",
        "time": pytest.approx(3, abs=0.03),
        "direction": "right",
    }
    assert visit == VISIT | {"start": 1.0, "end": 4.7}
    assert [line.split() for line in done.err.splitlines()[-4:]] == [
        ["source", "name", "event", "label", "count"],
        ["a.mp4", "picture", "visit", "red", "1"],
        ["a.mp4", "door", "crossing", "left", "0"],
        ["a.mp4", "door", "crossing", "right", "red", "1"],
    ]
    assert [path.name for path in Path().iterdir()] == ["a.mp4"]


def test_python_gives_the_same_events_as_the_command(detect, detector, walk):
    detect(walk, "--zone", ZONE, "--line", LINE, "--events", "all.jsonl")
    zone = {"yard": np.array([(60, 50), (130, 50), (130, 96), (60, 96)])}
    events = list(library.detect_events(walk, detector, zone=zone, line=LINE))
    assert [event.json_line() for event in events] == Path("all.jsonl").read_text().splitlines()
    assert (events[1].name, events[1].start, events[1].end) == ("yard", 2.0, 3.8)
    (outcome,) = library.detect_files(walk, detector=detector, zone=zone, line=[LINE])
    assert outcome.counts == {("yard", "visit", "red"): 1, ("door", "right", "red"): 1}


def test_events_come_back_from_a_cluster(detector, walk):
    models, stop = Models(None, detector), threading.Event()
    plan = plan_jobs([walk], Options(events=EventOptions.given(line=LINE, file="all.jsonl")))
    list(run_plan(plan, models, stop, cluster=lambda jobs: run_here(jobs, models, stop)))
    assert [line["type"] for line in lines(Path("all.jsonl").read_text())] == ["crossing", "visit"]


def test_a_live_source_announces_a_visit_and_tells_the_time(detector, walk, monkeypatch):
    monkeypatch.setattr(VideoReader, "is_live", True)
    begun, ended = [json.loads(e.json_line()) for e in library.detect_events(walk, detector)]
    for event in (begun, ended):
        assert abs(datetime.fromisoformat(event.pop("wall_time")) - datetime.now(UTC)).seconds < 600
    assert (begun, ended) == (VISIT | {"start": 1, "end": None}, VISIT | {"start": 1, "end": 4.7})


def test_no_events_leave_an_empty_file_and_no_earlier_ones(detect, make_video):
    make_video("a.mp4", [scene()] * 3)
    Path("all.jsonl").write_text("earlier")
    assert "already exists" in detect("a.mp4", "--events", "all.jsonl").err
    assert detect("a.mp4", "--events", "all.jsonl", "--overwrite").status == 0
    assert Path("all.jsonl").read_text() == ""


def test_a_damaged_video_still_ends_its_visits(detect, detector, make_video):
    clip = Path(make_video("a.mkv", [scene(4 * n) for n in range(38)], options={"g": "1"}))
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size // 2])
    done = detect(clip, "--events", "-")
    assert done.status == 1 and [line["type"] for line in lines(done.out)] == ["visit"]
    events = library.detect_events(clip, detector)
    assert next(events).type == "visit"
    with pytest.raises(library.UnmurkError, match="cut short"):
        next(events)


def test_snapshots_are_restored_private_and_never_replaced(detect, make_video, scenes):
    pictures = [scenes.night.copy() for _ in range(6)]
    for picture, side in zip(pictures, (20, 22, 26, 24, 22, 20), strict=True):
        picture[40 : 40 + side, 40 : 40 + side] = (255, 0, 0)
    Path(make_video("a.mp4", pictures)).chmod(0o600)
    words = "a.mp4", "--events", "-", "--snapshots", "seen", "--zone", "../x=0,0,200,0,0,200"
    paths = [Path(lines(detect(*words).out)[0]["snapshot"]) for _ in range(2)]
    assert sorted(Path("seen").iterdir()) == sorted(paths) and paths[0] != paths[1]
    assert paths[0].stat().st_mode & 0o077 == 0
    snapshot = read_rgb(paths[0]).astype(int)
    assert snapshot[70:].mean() > 2 * scenes.night[70:].mean()
    assert snapshot[60, 60, 0] > snapshot[60, 60, 1] + 100  # Red only in the largest square.


def test_zones_lines_and_running_counts_are_drawn(detect, walk, read_video):
    detect(walk, "-o", "b.mp4", "--zone", ZONE, "--line", LINE, "--restore", "off")
    pictures = np.array(read_video("b.mp4").pictures, int)
    assert pictures[0, 30, 100, 0] > 160 and pictures[0, 70, 130].min() > 160
    caption = np.abs(pictures[:, -12:] - pictures[0, -12:]).max(axis=(1, 2, 3))
    assert caption[5] < 50 < caption[-1]


def test_a_parked_object_is_one_visit_and_costs_few_looks(detect, make_video, looks):
    make_video("a.mp4", [scene(40)] * 50 + [scene()] * 10 + [scene(40)] * 40, rate=5)
    events = lines(detect("a.mp4", "--events", "-", "--json", "all.jsonl").out)
    assert events == [VISIT | {"start": 0, "end": 19.8}]
    assert len(looks) < 20
    looks.clear()
    assert events == lines(detect("a.mp4", "--events", "-", "--json", "b", "--every-frame").out)
    assert len(looks) == 100 and Path("b").read_text() == Path("all.jsonl").read_text()


@pytest.mark.parametrize("words", ["--coco a.json", "--yolo labels"])
def test_labels_come_from_every_frame(detect, make_video, looks, words):
    detect(make_video("a.mp4", [scene()] * 5), *words.split())
    assert len(looks) == 5


def test_what_is_too_faint_for_motion_is_found_and_then_followed(detect, make_video, monkeypatch):
    monkeypatch.setattr("unmurk.detection.motion.MotionDetector._differs", lambda *_: False)
    make_video("a.mp4", [scene()] * 20 + [scene(4 + 4 * n) for n in range(38)], rate=10)
    crossing, visit = lines(detect("a.mp4", "--line", LINE, "--events", "-").out)
    assert (crossing["direction"], visit["start"], visit["end"]) == ("right", 3, 5.7)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--line 0,0,5,5", "as NAME=X,Y,X,Y"),
        ("--line a=0,0,5", "as NAME=X,Y,X,Y"),
        ("--line a=0,0,nan,5", "as NAME=X,Y,X,Y"),
        ("--line a=5,5,5,5", "two different ends"),
        ("--line a=0,0.5,1,0.5", "not fractions"),
        ("--line a=0,0,5,5 --line a=0,0,9,5", "two lines are named a"),
        ("--zone a=0,0,50,50", "three or more corners"),
        ("--zone a=0,0,5,5,9,9", "not all in a row"),
        ("--webhook file:///secret", "http:// or https://"),
        ("--events - --json -", "two different outputs"),
        ("--events a.mp4 --overwrite", "is a source"),
    ],
)
def test_wrong_options_are_refused(detect, make_video, words, message):
    done = detect(make_video("a.mp4", [scene()]), *words.split())
    assert done.status == 2 and message in done.err and "secret" not in done.err


def test_options_that_can_give_no_events_get_a_warning(detect, detector, walk):
    assert "door lies outside the picture" in detect(walk, "--line", "door=0,500,900,500").err
    write_photo("a.png", scene(40))
    assert "no source is a video" in detect("a.png", "--events", "-").err
    with pytest.raises(library.UnmurkError, match="need a video"):
        next(library.detect_events("a.png", detector))
