"""What a run does with the outputs of earlier runs, and of runs that are still going."""

import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

import unmurk as library
from unmurk.cli import running
from unmurk.media import video_writing
from unmurk.media.photos import read_rgb, write_photo
from unmurk.media.video_reading import VideoReader
from unmurk.pipeline import origins, sources


@pytest.fixture(params=["attributes", "database"])
def each_store(request, monkeypatch):
    if request.param == "database":
        monkeypatch.setattr(origins, "_write_attribute", lambda *_: False)


@pytest.fixture
def detect(unmurk, square_detector):
    return lambda *words: unmurk("detect", *words, "--model", square_detector, "--restore", "off")


def names(folder="."):
    return sorted(p.relative_to(folder).as_posix() for p in Path(folder).rglob("*") if p.is_file())


def with_square(left):
    picture = np.full((96, 160, 3), 110, np.uint8)
    picture[40:72, left : left + 32] = (255, 0, 0)
    return picture


def test_a_new_namesake_gets_its_own_output(unmurk, each_store, scenes, make_video, read_video):
    Path("in").mkdir()
    make_video("in/cam.avi", [scenes.night] * 2)
    unmurk("restore", "in", "-o", "out")
    make_video("in/cam.mp4", [scenes.night] * 5)
    assert unmurk("restore", "in", "-o", "out").status == 0
    lengths = {name: len(read_video(f"out/{name}").times) for name in names("out")}
    assert lengths == {"cam.avi.mp4": 2, "cam.mp4": 5}
    again = unmurk("restore", "in", "-o", "out")
    assert (again.status, again.out) == (0, "") and "warning" not in again.err


def test_a_replaced_source_is_done_again_and_no_picture_is_lost(detect, each_store):
    words = ("in", "-o", "out", "--yolo", "labels")
    write_photo("in/a.bmp", with_square(16))
    detect(*words)
    first, times = Path("out/a.bmp").read_bytes(), Path("in/a.bmp").stat()
    write_photo("in/a.bmp", with_square(96))
    os.utime("in/a.bmp", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert detect(*words).status == 0
    assert np.loadtxt("labels/a.txt")[1] == pytest.approx(112 / 160, abs=0.01)
    assert Path("out/a.unmurk-earlier.bmp").read_bytes() == first != Path("out/a.bmp").read_bytes()


def test_a_source_that_was_only_copied_keeps_its_output(unmurk, each_store, scenes):
    write_photo("in/a.png", scenes.night)
    unmurk("restore", "in", "-o", "out")
    shutil.copytree("in", "copy", copy_function=shutil.copyfile)
    done = unmurk("restore", "copy", "-o", "out")
    assert (done.status, done.out, names("out")) == (0, "", ["a.png"])


def test_corrected_labels_are_never_replaced_nor_passed_off_as_a_new_sources(detect, each_store):
    write_photo("in/a.png", with_square(16))
    detect("in", "--yolo", "labels")
    Path("labels/a.txt").write_text("corrected")
    assert detect("in", "--yolo", "labels").status == 0
    write_photo("in/a.png", with_square(96))
    done = detect("in", "--yolo", "labels")
    assert done.status == 1 and "labels/a.txt: was made from another source" in done.err
    assert Path("labels/a.txt").read_text() == "corrected"


@pytest.mark.parametrize("words", [[], ["--overwrite"]])
def test_no_labels_are_left_from_a_longer_clip(detect, make_video, words):
    for count in (5, 2):
        make_video("c.mp4", [with_square(16 * count)] * count)
        assert detect("c.mp4", "--yolo", "y", *words).status == 0
    assert names("y/c.frames") == ["000000.txt", "000001.txt"]
    assert np.loadtxt("y/c.frames/000000.txt")[1] == pytest.approx(48 / 160, abs=0.02)


@pytest.mark.parametrize(
    ("others", "age", "words", "status", "message"),
    [
        ([], -9, [], 0, "kept with no record of their source: 1, such as out/cam.mp4"),
        ([], 9, [], 1, "out/cam.mp4: is older than in/cam.mp4"),
        (["cam.avi"], -9, [], 1, "out/cam.mp4: may come from in/cam.avi"),
        ([], -9, ["--strip"], 1, "out/cam.mp4: may hold metadata"),
    ],
)
def test_an_output_with_no_record_is_neither_lost_nor_silently_trusted(
    unmurk, scenes, make_video, others, age, words, status, message
):
    for folder in ("in", "out"):
        Path(folder).mkdir()
    for name in ("cam.mp4", *others):
        make_video(f"in/{name}", [scenes.night] * 2)
    Path("out/cam.mp4").write_text("earlier")
    os.utime("out/cam.mp4", (time.time() - age,) * 2)
    done = unmurk("restore", "in", "-o", "out", *words)
    assert done.status == status and message in done.err
    assert Path("out/cam.mp4").read_text() == "earlier"


def test_earlier_results_in_a_folder_are_not_restored_again(unmurk, scenes):
    copies = "a-restored.png a-detected.jpg detected/a.png d-restored/b.png a.unmurk-earlier.png"
    for name in ("a.png", "d/b.png", "car-restored.png", *copies.split()):
        write_photo(f"in/{name}", scenes.night)
    assert "passed over: 5" in unmurk("restore", "in", "-o", "out").err
    assert names("out") == ["a.png", "car-restored.png", "d/b.png"]
    assert unmurk("restore", "in/d", "in/d-restored", "-o", "both").status == 0
    assert names("both") == ["d-restored/b.png", "d/b.png"]


def test_an_original_in_an_output_folder_inside_the_source_is_never_replaced(unmurk, scenes):
    write_photo("t/1.png", scenes.night)
    write_photo("t/night/1.png", scenes.other)
    done = unmurk("restore", "t", "-o", "t/night", "--overwrite")
    assert done.status == 2 and "may be an original" in done.err
    assert np.array_equal(read_rgb("t/night/1.png"), scenes.other)


def test_strip_leaves_no_metadata_in_changed_unchanged_or_kept_files(unmurk, scenes):
    exif = Image.Exif()
    exif[0x010F] = "Whereabouts"
    Path("in").mkdir()
    for name in ("day", "night"):
        Image.fromarray(getattr(scenes, name)).save(f"in/{name}.jpg", exif=exif)
        with av.open(f"in/{name}.mp4", "w") as clip:
            clip.metadata["title"] = "Whereabouts"
            stream = clip.add_stream("libx264", 25, width=128, height=96)
            clip.mux(stream.encode(av.VideoFrame.from_ndarray(getattr(scenes, name))))
            clip.mux(stream.encode(None))
    for strip in (False, True):
        library.restore_files("in", "out", strip=strip)
        holding = [b"Whereabouts" in Path("out", name).read_bytes() for name in names("out")]
        assert holding == [not strip] * 4
    assert unmurk("restore", "in/day.jpg", "--strip").status == 0
    assert b"Whereabouts" not in Path("in/day-restored.jpg").read_bytes()


def test_private_files_stay_private(unmurk, scenes):
    write_photo("a.png", scenes.night)
    Path("a.png").chmod(0o600)
    unmurk("restore", "a.png", "-o", "b.png")
    assert stat.S_IMODE(Path("b.png").stat().st_mode) == 0o600
    Path("b.png").chmod(0o640)
    unmurk("restore", "a.png", "-o", "b.png", "--overwrite")
    assert stat.S_IMODE(Path("b.png").stat().st_mode) == 0o640


def test_a_run_in_which_a_source_failed_can_be_run_again(detect):
    write_photo("in/a.png", with_square(16))
    Path("in/b.png").write_text("damaged")
    words = ("in", "--json", "a.jsonl", "--coco", "a.json")
    assert detect(*words).status == 1
    write_photo("in/b.png", with_square(16))
    assert detect(*words).status == 0
    assert names() == ["a.json", "a.jsonl", "in/a.png", "in/b.png"]
    assert len(json.loads(Path("a.json").read_text())["images"]) == 2


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("in/a.mp4 -o o.mp4", "b.mp4 -o o.mp4 --overwrite"),
        ("in/a.mp4 --json o.jsonl", "b.mp4 --json o.jsonl"),
        ("in/a.mp4 --coco o.json", "b.mp4 --coco o.json"),
        ("in/a.mp4 --yolo y", "in/a.mp4 --yolo y --overwrite"),
        ("in -o out", "in -o out"),
    ],
)
def test_a_second_run_on_an_output_is_refused(detect, make_video, monkeypatch, first, second):
    def start_second(_, frame):
        if frame.index == 1 and not refusals:
            refusals.append(None)
            refusals[0] = detect(*second.split())

    Path("in").mkdir()
    for name in ("in/a.mp4", "in/c.mp4", "b.mp4"):
        make_video(name, [with_square(16)] * 4)
    refusals = []
    monkeypatch.setattr(running._Progress, "write", start_second)
    done = detect(*first.split())
    assert (refusals[0].status, refusals[0].out) == (1, "")
    assert "another run is writing it" in refusals[0].err
    assert done.status == 0 and "4 frames" in done.out
    assert not list(Path().rglob(".*"))


def test_what_a_killed_run_left_is_cleared_up(unmurk, scenes):
    program = (
        "import os, pathlib, unmurk; pathlib.Path.replace = lambda *_: os._exit(9);"
        "unmurk.restore_files('in', 'out', unmurk.Restorer(strength=0))"
    )
    write_photo("in/a.png", scenes.night)
    assert subprocess.run([sys.executable, "-c", program]).returncode == 9
    assert len(names("out")) == 3
    assert unmurk("restore", "in", "-o", "out").status == 0
    assert names("out") == ["a.png"]


def test_a_second_interruption_does_not_cost_the_partial_video(
    unmurk, scenes, make_video, read_video, monkeypatch
):
    def interrupt_and_close(writer, close=video_writing.VideoWriter.close):
        signal.raise_signal(signal.SIGINT)
        close(writer)

    def interrupt(_, frame):
        if frame.index == 3:
            signal.raise_signal(signal.SIGINT)

    make_video("a.mp4", [scenes.night] * 9)
    monkeypatch.setattr(running._Progress, "write", interrupt)
    monkeypatch.setattr(video_writing.VideoWriter, "close", interrupt_and_close)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert unmurk("restore", "a.mp4", "-o", "b.mp4").status == 130
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    assert len(read_video("b.unmurk-partial.mp4").times) == 3


@pytest.mark.parametrize("error", [KeyError("odd"), OSError(5, "Input/output error")])
def test_an_unexpected_error_names_its_source_and_stops_nothing(
    unmurk, scenes, make_video, monkeypatch, error
):
    def fail(*_):
        raise error
        yield

    def read(path, read=sources.read_photo):
        return next(fail()) if path.name == "a.png" else read(path)

    for name in ("in/a.png", "in/c.png"):
        write_photo(name, scenes.night)
    make_video("in/b.mp4", [scenes.night] * 2)
    monkeypatch.setattr(sources, "read_photo", read)
    monkeypatch.setattr(VideoReader, "__iter__", fail)
    done = unmurk("restore", "in", "-o", "out")
    assert (done.status, names("out")) == (1, ["c.png"])
    assert [line.split(": ")[1] for line in done.err.splitlines()] == ["in/a.png", "in/b.mp4"]


@pytest.mark.parametrize(
    "option", ["--duration 5", "--strip", "--overwrite", "--name gate", "--track"]
)
def test_an_option_that_does_not_apply_gets_a_warning(detect, option):
    if option == "--track":
        pytest.importorskip("trackforge")
    write_photo("in/a.png", with_square(16))
    done = detect("in", "--json", "-", *option.split())
    assert done.status == 0 and f"warning: {option.split()[0]} has no effect" in done.err


def test_a_file_can_be_given_a_name(detect, make_video, square_detector):
    make_video("a.mp4", [with_square(16)])
    assert json.loads(detect("a.mp4", "--json", "-", "--name", "gate").out)["source"] == "gate"
    (result,) = library.detect_frames("a.mp4", library.Detector(square_detector), name="gate")
    assert result.source == "gate"
