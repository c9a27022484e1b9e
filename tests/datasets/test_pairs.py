import numpy as np
import pytest
from PIL import Image

from unmurk.datasets.pairs import Pair, find_pairs, hold_out, pairs_to_score, read_pair
from unmurk.errors import UnmurkError


def make_tree(root, names, size=(12, 12)):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size).save(root / name)


LAYOUTS = {
    "plain": [("low/a.png", "high/a.jpg", None), ("low/x/a.png", "high/x/a.png", None)],
    "split inside": [("dark/test/a.png", "gt/test/a.png", "test")],
    "LOL-v1": [
        ("eval15/low/1.png", "eval15/high/1.png", "test"),
        ("our485/low/2.png", "our485/high/2.png", "train"),
    ],
    "LOL-v2": [
        (
            "Real_captured/Test/Low/low00690.png",
            "Real_captured/Test/Normal/normal00690.png",
            "test",
        ),
        ("Synthetic/Train/Low/r000da54ft.png", "Synthetic/Train/Normal/r000da54ft.png", "train"),
    ],
    "FiveK": [
        ("input/a4500-kme_0204.jpg", "expertC_gt/a4500-kme_0204.jpg", "train"),
        ("input/a4501-DSC_0354.jpg", "expertC_gt/a4501-DSC_0354.jpg", "test"),
    ],
    "LCDP": [
        ("input/a.png", "gt/a.png", None),
        ("test-input/b.png", "test-gt/b.png", "test"),
        ("valid-input/c.png", "valid-gt/c.png", "val"),
    ],
    "SOTS": [
        ("indoor/hazy/1400_1.png", "indoor/gt/1400.png", None),
        ("outdoor/hazy/0001_0.8_0.2.jpg", "outdoor/gt/0001.png", None),
    ],
    "RESIDE OTS": [("haze/part1/0025_0.85_0.04.jpg", "clear/0025.jpg", None)],
    "O-HAZE": [("O-HAZE/hazy/01_outdoor_hazy.jpg", "O-HAZE/GT/01_outdoor_GT.jpg", None)],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(tmp_path, layout):
    expected = LAYOUTS[layout]
    make_tree(tmp_path, [name for entry in expected for name in entry[:2]] + ["trans/1400_1.png"])
    (tmp_path / expected[0][0]).with_name(".DS_Store").write_bytes(b"stray")
    assert set(find_pairs(tmp_path)) == {
        Pair(tmp_path / low, tmp_path / high, split) for low, high, split in expected
    }
    tested = {pair.degraded.name for pair in find_pairs(tmp_path) if pair.split == "test"}
    assert not tested or {pair.degraded.name for pair in pairs_to_score(tmp_path)} == tested
    assert not any(
        pair.split == "test" for part in hold_out(find_pairs(tmp_path), 0.5) for pair in part
    )


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a.png", "low/a.png"], "no pairs"),
        (["low/a.png", "high/b.png"], "a.png: no photo of that name"),
        (["low/a.png", "high/a.jpg", "high/a.bmp"], "could be its reference"),
        (["low/a.png", "high/a.png", "gt/a.png"], "both gt and high"),
    ],
)
def test_a_doubtful_tree_is_refused(tmp_path, names, message):
    make_tree(tmp_path, names)
    with pytest.raises(UnmurkError, match=message):
        pairs_to_score(tmp_path)


def test_sizes_must_agree_but_for_the_border_of_sots(tmp_path):
    make_tree(tmp_path, ["hazy/1.png", "hazy/2.png"])
    make_tree(tmp_path, ["gt/1.png"], (32, 32))
    make_tree(tmp_path, ["gt/2.png"], (13, 12))
    bordered, wrong = find_pairs(tmp_path)
    assert read_pair(bordered)[1].shape == (12, 12, 3)
    with pytest.raises(UnmurkError, match=r"2\.png: 12×12 pixels, but"):
        read_pair(wrong)


@pytest.mark.parametrize("seed", range(20))
def test_no_scene_is_on_both_sides(tmp_path, seed):
    generator = np.random.default_rng(seed)
    scene_of = generator.permutation(np.arange(300) % generator.integers(2, 200))
    share = generator.choice([0.01, 0.1, 0.5, 0.9, 1])
    lines = [f"our485, {name}.png,{scene}" for name, scene in enumerate(scene_of)]
    text = "\r\n".join(["split,Name,scene", *lines, "eval15,0.png,other", ""])
    (tmp_path / "scenes.csv").write_text(text, encoding="utf-8-sig")
    folder = tmp_path / "our485"
    pairs = [Pair(folder / f"low/{name}.png", folder / f"high/{name}.png") for name in range(300)]

    training, held = (
        {scene_of[int(p.degraded.stem)] for p in part} for part in hold_out(pairs, share)
    )
    assert training and held and not training & held
    assert training | held == set(scene_of)
    assert abs(len(held) - share * len(set(scene_of))) <= 4


def test_scenes_need_their_columns(tmp_path):
    (tmp_path / "scenes.csv").write_text("name;scene\na.png;1\n")
    with pytest.raises(UnmurkError, match="comma-separated columns"):
        hold_out([Pair(tmp_path / "low/a.png", tmp_path / "high/a.png")], 0.1)
