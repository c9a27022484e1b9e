import numpy as np
import pytest
from PIL import Image

from unmurk.cli.main import run


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in/deep").mkdir(parents=True)
    Image.new("RGBA", (30, 20), (200, 150, 100, 77)).save("in/a.png")
    Image.new("L", (9, 5), 180).save("in/deep/b.png")


def darkened(*options):
    assert run(["synth", "dark", "in/a.png", "-o", "out.png", "--overwrite", *options]) == 0
    return np.asarray(Image.open("out.png"))


def test_options():
    assert np.array_equal(darkened(), darkened())
    assert not np.array_equal(darkened(), darkened("--seed", "1"))
    assert darkened("--stops", "5")[..., 0].mean() < darkened("--stops", "2")[..., 0].mean() < 190
    assert darkened("--noise", "0")[..., 0].std() == 0 < darkened("--noise", "16")[..., 0].std()
    assert (darkened()[..., 3] == 77).all()


def test_a_folder_goes_on_past_a_damaged_photo(tmp_path, capsys):
    (tmp_path / "in/broken.jpg").write_bytes(b"\xff\xd8\xff")
    assert run(["synth", "dark", "in", "-o", "out"]) == 1
    assert "broken.jpg" in capsys.readouterr().err
    assert Image.open("out/deep/b.png").mode == "L"


def test_a_photo_needs_no_suffix_and_a_video_is_named(tmp_path, capsys):
    (tmp_path / "in/a.png").rename("in/a")
    (tmp_path / "in/clip.mp4").touch()
    assert run(["synth", "dark", "in", "-o", "out"]) == 0
    assert Image.open("out/a").format == "PNG"
    assert "clip.mp4: passed over" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "status"),
    [
        (["in", "-o", "in", "--overwrite"], 2),
        (["in/a.png", "-o", "in/a.png", "--overwrite"], 2),
        (["in/a.png", "-o", "in/deep/b.png"], 1),
        (["absent.png", "-o", "out.png"], 1),
    ],
)
def test_nothing_is_lost(tmp_path, words, status):
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.png")}
    assert run(["synth", "dark", *words]) == status
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.png")} == before
