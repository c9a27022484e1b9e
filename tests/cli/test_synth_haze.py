from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from unmurk.cli.main import run
from unmurk.datasets.labels import read_labelled
from unmurk.media.photos import read_rgb

FAR_ON_THE_RIGHT = np.tile(np.linspace(0, 1, 48, dtype=np.float32), (32, 1))


@pytest.fixture(autouse=True)
def black_photo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("maps").mkdir()
    Image.new("RGB", (48, 32)).save("a.png")


def haze(*words, source="a.png", output="out.png"):
    return run(["synth", "haze", source, "-o", output, *words])


def test_the_seed_decides_the_weather():
    for name, seed in (("first.png", "1"), ("again.png", "1"), ("other.png", "2")):
        assert haze("--seed", seed, output=name) == 0
    assert np.array_equal(read_rgb("first.png"), read_rgb("again.png"))
    assert not np.array_equal(read_rgb("first.png"), read_rgb("other.png"))


def test_density_thickens_the_haze():
    for density in ("0.1", "0.8"):
        assert haze("--plain", "--density", density, output=f"{density}.png") == 0
    assert (read_rgb("0.8.png") > read_rgb("0.1.png")).all()


@pytest.mark.parametrize(
    ("name", "values", "words"),
    [
        ("a.png", (FAR_ON_THE_RIGHT * 255).astype(np.uint8), []),
        ("a.png", (FAR_ON_THE_RIGHT[::2, ::2] * 9000).astype(np.uint16), []),
        ("a.npy", np.where(FAR_ON_THE_RIGHT > 0.9, np.inf, FAR_ON_THE_RIGHT * 80), []),
        ("a.npy", 1 - FAR_ON_THE_RIGHT[None], ["--disparity"]),
    ],
)
def test_haze_follows_the_users_map(name, values, words):
    path = Path("maps", name)
    np.save(path, values) if path.suffix == ".npy" else Image.fromarray(values).save(path)
    assert haze("--depth", "maps", "--plain", "--density", "0.5", *words) == 0
    row = read_rgb("out.png")[16, :, 0].astype(int)
    assert (np.diff(row) >= 0).all()
    assert row[-1] > row[0] + 10


@pytest.mark.parametrize(
    ("name", "picture", "message"),
    [
        ("b.png", Image.new("L", (48, 32)), "no depth map of that name"),
        ("a.png", Image.new("L", (32, 48)), "is 32×48, but its photo is 48×32"),
        ("a.png", Image.new("RGB", (48, 32), "red"), "not colours"),
    ],
)
def test_an_unusable_map_is_named(name, picture, message, capsys):
    picture.save(Path("maps", name))
    assert haze("--depth", "maps") == 1
    assert message in capsys.readouterr().err
    assert not Path("out.png").exists()


def test_depth_from_a_transformers_model():
    transformers = pytest.importorskip("transformers")
    transformers.set_seed(0)
    config = transformers.GLPNConfig(
        hidden_sizes=[8] * 4, depths=[1] * 4, num_attention_heads=[1] * 4, decoder_hidden_size=8
    )
    config.initializer_range = 0.2
    transformers.GLPNForDepthEstimation(config).save_pretrained("tiny")
    Path("tiny/preprocessor_config.json").write_text(
        '{"image_processor_type": "GLPNImageProcessor"}'
    )
    assert haze("--depth", "hf:tiny", "--plain") == 0
    assert haze("--plain", output="estimated.png") == 0
    assert np.ptp(read_rgb("out.png")) > 0
    assert not np.array_equal(read_rgb("out.png"), read_rgb("estimated.png"))


def test_a_labelled_set_keeps_its_labels_and_points_at_the_hazed_photos(tmp_path):
    for split in ("train", "val"):
        for kind in ("images", "labels"):
            Path("set", kind, split).mkdir(parents=True)
        Image.new("RGB", (48, 32)).save(f"set/images/{split}/a.png")
        Path(f"set/labels/{split}/a.txt").write_text("1 0.5 0.5 0.25 0.5\n")
    Path("set/data.yaml").write_text(
        f"path: {tmp_path / 'set'}\ntrain: images/train\nval: images/val\nnames: [cat, dog]\n"
    )
    assert haze(source="set/data.yaml", output="hazed") == 0
    for split in ("train", "val"):
        hazed = read_labelled("hazed", split)
        (photo,) = hazed.photos
        assert hazed.class_names == ("cat", "dog")
        assert (photo.xyxy.tolist(), photo.class_id.tolist()) == ([[18, 8, 30, 24]], [1])
        assert read_rgb(photo.path).mean() > 10
    assert haze(source="set/data.yaml", output="hazed") == 1
    assert haze("--overwrite", source="hazed", output="hazed") == 2
    assert haze(source="set/data.yaml", output="set") == 2
