import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, JpegImagePlugin

import unmurk as library
from unmurk.media.photos import Photo, read_photo, read_rgb, write_photo
from unmurk.pipeline.options import Options
from unmurk.pipeline.planning import plan_jobs


def files(folder="."):
    return sorted(p.relative_to(folder).as_posix() for p in Path(folder).rglob("*") if p.is_file())


def touch(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif", ".bmp", ".heic", ".avif"])
def test_a_dark_photo_is_brightened_in_its_own_format(unmurk, scenes, suffix):
    write_photo(f"夜 [b]{suffix}", scenes.night)
    done = unmurk("restore", f"夜 [b]{suffix}")
    assert (done.status, done.out) == (
        0,
        f"夜 [b]{suffix}: dark, restored -> 夜 [b]-restored{suffix}\n",
    )
    result = read_photo(f"夜 [b]-restored{suffix}")
    assert result.format == read_photo(f"夜 [b]{suffix}").format
    assert np.abs(result.pixels - library.restore(f"夜 [b]{suffix}").astype(int)).mean() < 3


@pytest.mark.parametrize(
    ("size", "orientation", "subsampling"),
    [((1802, 1206), 1, 2), ((1802, 1206), 6, 2), ((1801, 1206), 1, 2), ((1802, 1206), 1, 0)],
)
def test_a_large_jpeg_comes_out_as_from_python(unmurk, scenes, size, orientation, subsampling):
    exif = Image.Exif()
    exif.update({0x0112: orientation, 0x010F: "Maker"})
    Image.fromarray(scenes.night).resize(size).save("a.jpg", exif=exif, subsampling=subsampling)
    assert unmurk("restore", "a.jpg", "-o", "b.jpg").status == 0
    errors = read_rgb("b.jpg") - library.restore("a.jpg").astype(int)
    assert np.abs(errors).mean() < 1.5 and np.abs(errors.mean((0, 1))).max() < 0.3
    with Image.open("b.jpg") as result:
        assert dict(result.getexif()) == {0x010F: "Maker"}
        assert JpegImagePlugin.get_sampling(result) == subsampling


def test_a_good_photo_keeps_its_bytes(unmurk, scenes):
    Image.fromarray(scenes.day).save("day.jpeg", quality=70)
    assert "fine, left as it is" in unmurk("restore", "day.jpeg", "-o", "out.jpg").out
    assert Path("out.jpg").read_bytes() == Path("day.jpeg").read_bytes()
    assert unmurk("restore", "day.jpeg", "-o", "out.png").status == 0
    assert np.array_equal(read_rgb("out.png"), read_rgb("day.jpeg"))


def test_depth_alpha_and_pages_pass_through(unmurk, scenes):
    deep = np.dstack([scenes.night, scenes.day[..., 0]]).astype(np.uint16) * 257
    write_photo("a.tif", Photo([deep, scenes.day, scenes.night[:50, :, 1]]))
    assert unmurk("restore", "a.tif", "-o", "b.tif").status == 0
    first, second, third = read_photo("b.tif").pages
    assert first.dtype == np.uint16 and len(np.unique(first[..., 0])) > 256
    assert np.array_equal(first[..., 3], deep[..., 3])
    assert np.array_equal(second, scenes.day)
    assert third.shape == (50, 128) and third.mean() > 3 * scenes.night.mean()


def test_every_frame_of_an_animation_is_restored(unmurk, scenes):
    frames = [np.roll(scenes.night, 3 * shift, 1) for shift in range(3)]
    write_photo("a.webp", Photo(frames, durations=[40, 50, 60], loop=0))
    assert unmurk("restore", "a.webp", "-o", "b.webp").status == 0
    result = read_photo("b.webp")
    assert result.durations == [40, 50, 60]
    assert min(page.mean() for page in result.pages) > 3 * scenes.night.mean()


def test_maps_are_saved(unmurk, scenes):
    write_photo("a.png", scenes.night)
    assert unmurk("restore", "a.png", "--maps", "maps", "--model", "lowlight").status == 0
    assert files("maps") == ["a-increment.png", "a-transmission.png"]
    assert 0 < read_rgb("maps/a-transmission.png").mean() < 128


def test_a_folder_keeps_its_tree_and_one_bad_file_stops_nothing(unmurk, scenes, make_video):
    for name in ("in/a.JPG", "in/sub/ночь.png", "in/z.png"):
        write_photo(name, scenes.night)
    make_video("in/sub/clip.mov", [scenes.night] * 2)
    touch("in/._a.JPG", "in/Thumbs.db", "in/notes.txt", "in/bad.jpg")
    done = unmurk("restore", "in", "-o", "in/out")
    assert done.status == 1 and "error: in/bad.jpg: the file is empty" in done.err
    assert files("in/out") == ["a.JPG", "sub/clip.mp4", "sub/ночь.png", "z.png"]

    Path("in/bad.jpg").unlink()
    Path("in/out/z.png").unlink()
    Path("in/out/a.JPG").write_text("mine")
    done = unmurk("restore", "in", "-o", "in/out")
    assert (done.status, done.out) == (0, "in/z.png: dark, restored -> in/out/z.png\n")
    assert "there already: 3" in done.err and Path("in/out/a.JPG").read_text() == "mine"
    assert unmurk("restore", "in", "-o", "in/out", "--overwrite").status == 0
    assert len(files("in/out")) == 4 and read_photo("in/out/a.JPG").format == "JPEG"


@pytest.mark.parametrize(
    ("names", "sources", "output", "expected"),
    [
        ("a.jpg", "a.jpg", None, "a-restored.jpg"),
        ("a.jpg", "a.jpg", "out", "out/a.jpg"),
        ("a.jpg", "a.jpg", "v1.0/", "v1.0/a.jpg"),
        ("a.jpg", "a.jpg ./a.jpg", "b.png", "b.png"),
        ("d/a.jpg", "d", None, "d-restored/a.jpg"),
        ("a.jpg restored/a.jpg", ".", None, "restored/a.jpg"),
        ("a.jpg a-restored.jpg", "a-restored.jpg a.jpg", None, "a-restored.jpg"),
        ("d/a.jpg e/a.jpg", "d e", "o", "o/d/a.jpg o/e/a.jpg"),
        ("d/a.jpg e/a.jpg e/b.jpg", "d/a.jpg e/a.jpg e/b.jpg", "o", "o/d/a.jpg o/e/a.jpg o/b.jpg"),
        ("d/x/a.jpg e/x/a.jpg", "d/x e/x", "o", "o/d/x/a.jpg o/e/x/a.jpg"),
        ("d/a.avi d/a.mov d/a.mp4", "d", "o", "o/a.avi.mp4 o/a.mov.mp4 o/a.mp4"),
        ("d/a.avi d/a.avi.mp4 d/a.mp4", "d", "o", "o/a.avi-2.mp4 o/a.avi.mp4 o/a.mp4"),
    ],
)
def test_where_outputs_go(tmp_path, monkeypatch, names, sources, output, expected):
    monkeypatch.chdir(tmp_path)
    touch(*names.split())
    jobs = plan_jobs(sources.split(), Options(output=output)).jobs
    assert [job.picture.as_posix() for job in jobs] == expected.split()
    assert pickle.loads(pickle.dumps(jobs)) == jobs


def test_names_that_differ_in_case_alone_do_not_meet(tmp_path):
    jobs = plan_jobs([tmp_path / "a.jpg", tmp_path / "A.jpg"], Options(output=tmp_path / "o")).jobs
    assert [job.picture.name for job in jobs] == ["a.jpg", "A-2.jpg"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("restore missing.jpg", 1, "missing.jpg: no such file"),
        ("restore empty", 1, "empty: holds no photos"),
        ("restore d/a.png -o d/b.png", 1, "d/b.png: already exists"),
        ("restore d/a.png -o d/b.png/c.png", 1, "cannot write: d/b.png is not a folder"),
        ("restore d -o d/b.png/", 2, "must be a folder"),
        ("restore d/a.png -o d/a.png --overwrite", 2, "never overwritten"),
        ("restore d/a.png -o link/a.png --overwrite", 2, "never overwritten"),
        ("restore d -o d --overwrite", 2, "never overwritten"),
        ("restore d -o all.jpg", 2, "must be a folder"),
        ("restore d/a.png -o a.mp4", 2, "a.mp4"),
        ("restore d/a.png --strength 2", 2, "--strength must be a number from 0 to 1, not '2'"),
        (
            "restore d/a.png --duration nan",
            2,
            "--duration must be a number of 0 or more, not 'nan'",
        ),
        ("detect d/a.png --size 1.5", 2, "--size must be a whole number, not '1.5'"),
        ("restore d/a.png --mode bright", 2, "error: --mode must be one of auto, "),
        ("restore 0 1 --name a", 2, "one --name for each stream"),
        ("restore 0 1 --name a --name a", 2, "must differ"),
        ("restore", 2, "SRC"),
        ("restor d", 2, "Did you mean 'restore'"),
    ],
)
def test_mistakes_get_one_line_and_change_nothing(unmurk, scenes, arguments, status, message):
    write_photo("d/a.png", scenes.day)
    write_photo("d/b.png", scenes.other)
    Path("empty").mkdir()
    Path("link").symlink_to("d")
    before = {name: Path(name).read_bytes() for name in files()}
    done = unmurk(*arguments.split())
    assert (done.status, done.out) == (status, "")
    assert message in done.err and done.err.count("\n") == 1
    assert {name: Path(name).read_bytes() for name in files()} == before


def test_a_photo_comes_out_the_same_alone_and_among_others(tmp_path, scenes):
    for name in ("a.png", "b.png"):
        write_photo(tmp_path / "in" / name, np.tile(scenes.night, (6, 4, 1)))
    library.restore_files(tmp_path / "in", tmp_path / "out")
    assert np.array_equal(read_rgb(tmp_path / "out/a.png"), library.restore(tmp_path / "in/a.png"))


def test_python_does_the_rest_before_it_raises(tmp_path, scenes):
    write_photo(tmp_path / "b.png", scenes.night)
    with pytest.raises(library.UnmurkError, match=r"a\.png: no such file"):
        library.restore_files([tmp_path / "a.png", tmp_path / "b.png"], tmp_path / "out")
    assert files(tmp_path / "out") == ["b.png"]
    (result,) = library.restore_frames(tmp_path / "b.png")
    assert np.array_equal(result.image, read_rgb(tmp_path / "out/b.png"))


def test_one_photo_loads_no_heavy_library(unmurk, scenes):
    write_photo("a.jpg", scenes.night)
    assert unmurk("restore", "a.jpg").status == 0
    program = "import sys; from unmurk.cli.main import run; run(); print(*sys.modules)"
    command = [sys.executable, "-c", program, "restore", "a.jpg", "-o", "b.jpg"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert Path("b.jpg").exists()
    assert not {"av", "cv2", "onnx", "openvino", "rich", "torch"} & set(loaded)
