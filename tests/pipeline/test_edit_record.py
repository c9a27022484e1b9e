"""What an output, and the summary, say was done."""

import shutil
from xml.etree import ElementTree

import av
import numpy as np
import pytest
from PIL import Image

from unmurk import Restorer, __version__, restore_files
from unmurk.media.photos import Photo, read_photo, write_photo
from unmurk.models.loader import choose_model
from unmurk.sinks.condition_ranges import ConditionRange, describe

EVENT = "{http://ns.adobe.com/xap/1.0/sType/ResourceEvent#}"
AGENT = f"unmurk {__version__}"
CAMERA_XMP = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/">'
    b'<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    b'<rdf:Description rdf:about="uuid:7" xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="4"/>'
    b"</rdf:RDF></x:xmpmeta>"
)


def history(path):
    (events,) = ElementTree.fromstring(read_photo(path).xmp).findall(".//{*}History/{*}Seq")
    assert {event.get(f"{EVENT}softwareAgent") for event in events} == {AGENT}
    return [set(event.get(f"{EVENT}parameters").split()) for event in events]


def comment(path):
    with av.open(path) as file:
        return {name.lower(): text for name, text in file.metadata.items()}.get("comment")


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif", ".heic", ".avif"])
def test_each_edit_of_a_photo_joins_its_history(tmp_path, scenes, suffix):
    first, second, third = (tmp_path / f"{name}{suffix}" for name in "abc")
    write_photo(first, Photo([scenes.night], xmp=CAMERA_XMP))
    restore_files(first, second, Restorer(strength=0.9, exposure=-1))
    restore_files(second, third, Restorer("dehaze"), crop=(0, 0, 64, 64))
    one, two = history(third)
    assert one >= {"models=lowlight", "mode=auto", "strength=0.9", "exposure=-1"}
    assert two >= {"models=dehaze", "crop=0,0,64,64"}
    assert b'xmp:Rating="4"' in read_photo(third).xmp
    assert read_photo(third).xmp.count(b'rdf:about="uuid:7"') == 2


@pytest.mark.parametrize(("name", "xmp"), [("a.gif", None), ("a.jpg", CAMERA_XMP.ljust(65400))])
def test_a_photo_with_no_room_for_a_history_gets_a_comment(tmp_path, scenes, name, xmp):
    write_photo(tmp_path / name, Photo([scenes.night], xmp=xmp))
    (outcome,) = restore_files(tmp_path / name)
    with Image.open(outcome.output) as image:
        assert image.info.get("xmp") == xmp
        assert image.info["comment"].decode().startswith(f"Edited with {AGENT}: models=lowlight")


def test_a_model_file_is_named_without_its_folder(tmp_path, scenes):
    model = shutil.copy(choose_model("lowlight").path, tmp_path / 'a<&"é.onnx')
    write_photo(tmp_path / "a.png", scenes.night)
    (outcome,) = restore_files(tmp_path / "a.png", restorer=Restorer(model=model))
    assert f"models={model.name}" in history(outcome.output)[0]
    assert tmp_path.name.encode() not in outcome.output.read_bytes()


@pytest.mark.parametrize("name", ["b.mp4", "b.mov", "b.mkv", "b.webm"])
def test_a_video_says_so_after_its_own_comment(tmp_path, make_video, scenes, name):
    source = make_video(tmp_path / "a.mkv", [scenes.night] * 3, metadata={"comment": "Gate"})
    restore_files(source, tmp_path / name, start=0.04)
    own, record = comment(tmp_path / name).splitlines()
    assert own == "Gate"
    assert record.startswith(f"Edited with {AGENT}: models=lowlight")
    assert record.endswith("start=0.04")


def test_a_still_names_its_frame(tmp_path, make_video, scenes):
    source = make_video(tmp_path / "a.mp4", [scenes.day] * 5)
    (outcome,) = restore_files(source, start=0.1, stack=3)
    assert outcome.output.name == "a-restored.png"
    assert history(outcome.output)[0] >= {"models=none", "stack=3", "frame=2", "time=0.080"}


def test_there_is_no_record_in_a_copy_or_with_strip(tmp_path, make_video, scenes):
    write_photo(tmp_path / "night.jpg", scenes.night)
    night = make_video(tmp_path / "night.mp4", [scenes.night] * 3)
    day = make_video(tmp_path / "day.mp4", [scenes.day] * 3)
    outcomes = restore_files([night, tmp_path / "night.jpg"], strip=True) + restore_files(day)
    assert [b"unmurk" in outcome.output.read_bytes() for outcome in outcomes] == [False] * 3


@pytest.mark.parametrize("repeats", [1, 14])  # A large JPEG is restored straight into YUV.
def test_a_photo_that_came_out_the_same_is_copied(unmurk, tmp_path, scenes, repeats):
    Image.fromarray(np.tile(scenes.day, (repeats, repeats, 1))).save("a.jpg")
    result = unmurk("restore", "a.jpg", "--mode", "dehaze", "--strength", "0.0001", "-o", "b.jpg")
    assert "left as it is" in result.out
    assert (tmp_path / "a.jpg").read_bytes() == (tmp_path / "b.jpg").read_bytes()


def test_a_clips_summary_has_time_ranges(unmurk, tmp_path, make_video, scenes):
    source = make_video(tmp_path / "a.mp4", [scenes.night] * 15 + [scenes.day] * 10, rate=5)
    assert "25 frames, dark 0:00–0:03, fine after, restored" in unmurk("restore", source).out
    (outcome,) = restore_files(source, tmp_path / "b.mp4", start=1)
    assert outcome.ranges == [("dark", 1, 3), ("fine", 3, 5)]


@pytest.mark.parametrize(
    ("ranges", "text"),
    [
        ([("fine", 60, 3661)], "fine 1:00–1:01:01"),
        ([("dark", 0, 1), ("fine", 1, 60)], "dark 0:00–0:01, fine after"),
        ([("fine", 0, 17), ("dark", 17, 17.4)], "mostly fine, dark 0:17–0:17.4"),
        ([("hazy", 0, 5), ("dark", 5, 9), ("hazy", 9, 12)], "0:05, dark 0:05–0:09, hazy after"),
        ([(("dark", "fine")[i % 2], i, i + 1) for i in range(50)], "fine 0:05–0:06, and 44 more"),
    ],
)
def test_ranges_are_put_briefly(ranges, text):
    assert describe([ConditionRange(*each) for each in ranges]).endswith(text)
