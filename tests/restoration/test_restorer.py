import logging
import os

import numpy as np
import onnx
import pytest
from PIL import Image

import unmurk
from unmurk import Condition, Restorer, UnmurkError, UsageError
from unmurk.backends import session_restorer
from unmurk.restoration import restorer as restorer_module


def scene(height=70, width=90, low=0.02, high=0.2):
    """Smooth, coloured, and no two pixels alike, as float32."""
    coarse = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
    levels = np.asarray(Image.fromarray(coarse).resize((width, height)), np.float32) / 255
    return low + (high - low) * levels


DARK = (scene() * 255).astype(np.uint8)
HAZY = (scene(low=0.55, high=0.8) * 255).astype(np.uint8)


@pytest.fixture
def judged(monkeypatch):
    return lambda *scores: monkeypatch.setattr(
        restorer_module, "assess", lambda _: Condition(*scores)
    )


def foreign(path, body, size="H,W"):
    """An ONNX file as another project would write it, with no metadata."""
    header = '<ir_version: 9, opset_import: ["": 18]>'
    graph = f"g (float[1,3,{size}] x) => (float[?,?,?,?] y) {{ {body} }}"
    onnx.save(onnx.parser.parse_model(f"{header} {graph}"), path)
    return path


@pytest.mark.parametrize(
    ("scores", "models"),
    [
        ((0, 0), ()),
        ((1, 0), ("lowlight",)),
        ((0, 1), ("dehaze",)),
        ((0, 0, 1), ("lowlight",)),
        ((0, 1, 1), ("dehaze",)),
        ((1, 1), ("lowlight", "dehaze")),
    ],
)
def test_auto_runs_what_the_picture_needs(judged, scores, models):
    judged(*scores)
    pixels = DARK if "lowlight" in models else HAZY
    report = Restorer().report(pixels)
    assert (report.condition, report.models) == (Condition(*scores), models)
    assert np.array_equal(report.pixels, pixels) == (report.pixels is pixels) == (not models)
    assert np.array_equal(unmurk.restore(pixels), report.pixels)


def test_dehazing_a_dark_picture_shifts_no_colour(judged):
    judged(1, 1)
    night_fog = scene(low=0.12, high=0.2) * np.float32([1, 0.7, 0.4])
    brightened, both = unmurk.restore(night_fog, "lowlight"), unmurk.restore(night_fog)
    assert abs(both - brightened).max() > 0.01
    shares = [picture / picture.sum(2, keepdims=True) for picture in (brightened, both)]
    np.testing.assert_allclose(*shares, atol=1e-5)


def test_a_named_model_runs_on_every_picture(judged):
    judged(0, 0)
    assert Restorer(model="dcp").report(DARK).models == ("dcp",)
    assert Restorer(model="dcp").mode == "dehaze"


@pytest.mark.parametrize("model", ["lowlight", "lmcv"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float16", "float32", "float64"])
@pytest.mark.parametrize("channels", [0, [0], [0, 2], [0, 1, 2], [0, 1, 2, 0]])
def test_every_kind_of_array_gives_the_same_picture(model, dtype, channels):
    white = np.iinfo(dtype).max if dtype.startswith("u") else 1
    pixels = (DARK[..., channels] * (white / 255) + (white > 1) * 0.5).astype(dtype)
    before = pixels.copy()
    result = unmurk.restore(pixels, model=model)
    assert (result.shape, result.dtype) == (pixels.shape, pixels.dtype)
    assert np.array_equal(pixels, before) and result.mean(dtype=float) > 1.3 * before.mean(
        dtype=float
    )
    reference = unmurk.restore(DARK[..., channels], model=model)
    assert abs(result * (255 / white) - reference).mean() < 1


def test_pil_images_and_paths(tmp_path):
    Image.fromarray(DARK).save(tmp_path / "dark.png")
    expected = unmurk.restore(DARK, "lowlight")
    assert np.array_equal(unmurk.restore(tmp_path / "dark.png", "lowlight"), expected)
    image = unmurk.restore(Image.fromarray(DARK), "lowlight")
    assert isinstance(image, Image.Image) and np.array_equal(image, expected)


@pytest.mark.parametrize("model", ["lowlight", "diie", "lmcv", "dehaze", "dcp"])
def test_strength_and_maps(model):
    pixels = HAZY if model in ("dehaze", "dcp") else DARK
    report = Restorer(model=model).report(pixels, ["transmission", "increment"])
    assert set(report.maps) - {"transmission"} == (
        {"increment"} if model in ("lowlight", "diie") else set()
    )
    assert report.maps["transmission"].shape == pixels.shape and report.maps["transmission"].any()
    half = unmurk.restore(pixels, model=model, strength=0.5)
    assert abs(half - (report.pixels / 2 + pixels / 2)).max() <= 1
    assert np.array_equal(unmurk.restore(pixels, model=model, strength=0), pixels)


@pytest.mark.parametrize("model", ["lowlight", "diie", "lmcv", "dehaze", "dcp"])
@pytest.mark.parametrize("level", [0, 1])
@pytest.mark.parametrize("size", [(1, 1), (3, 40)])
def test_flat_and_tiny_pictures_stay_in_range(model, level, size):
    result = unmurk.restore(np.full((*size, 3), level, np.float32), model=model)
    assert result.shape[:2] == size and ((result >= 0) & (result <= 1)).all()


@pytest.mark.parametrize(
    ("body", "size", "expected", "message"),
    [
        ("y = Sqrt(x)", "H,W", np.sqrt, ""),
        ("y = Sqrt(x)", "40,60", np.sqrt, ""),
        ("y = Cos(x)", "H,W", np.cos, "general runtime, because it uses Cos"),
        ("y = Cos(x)", "40,60", np.cos, "general runtime"),
        (
            "s = Constant<value_ints=[1,3,8,8]>() r = Reshape(x, s)"
            "c = Constant<value_float=0.25>() y = Add(r, c)",
            "8,8",
            lambda x: x + 0.25,
            "8×8 copy",
        ),
    ],
)
def test_foreign_models(tmp_path, caplog, body, size, expected, message):
    caplog.set_level(logging.WARNING, "unmurk")
    result = unmurk.restore(DARK, model=foreign(tmp_path / "theirs.onnx", body, size))
    assert abs(result - expected(DARK / 255) * 255).max() < 0.6
    assert message in caplog.text and bool(message) == bool(caplog.text)


def test_a_foreign_model_with_weights_beside_it(tmp_path):
    model = onnx.load(foreign(tmp_path / "split.onnx", "y = Mul(x, gain)", "8,8"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([3]), "gain"))
    onnx.save(model, tmp_path / "split.onnx", save_as_external_data=True, size_threshold=0)
    assert np.array_equal(unmurk.restore(DARK, model=tmp_path / "split.onnx"), DARK * 3)
    (tmp_path / "moved").mkdir()
    moved = (tmp_path / "split.onnx").rename(tmp_path / "moved" / "split.onnx")
    with pytest.raises(UnmurkError, match="weights is missing"):
        unmurk.restore(DARK, model=moved)


def test_a_wide_model_sees_a_smaller_copy_of_a_huge_photo(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(session_restorer, "MAX_PIXELS", 2000)
    result = unmurk.restore(DARK, model=foreign(tmp_path / "wide.onnx", "y = Sin(x)"))
    assert "50×39 copy" in caplog.text and abs(result - np.sin(DARK / 255) * 255).max() < 1


def test_a_model_is_loaded_once_until_its_file_changes(tmp_path, caplog):
    path = foreign(tmp_path / "model.onnx", "y = Cos(x)")
    first = [unmurk.restore(DARK, model=name) for name in (path, str(path))]
    assert caplog.text.count("general runtime") == 1 and np.array_equal(*first)
    os.utime(foreign(path, "y = Abs(x)"), (1, 1))
    assert np.array_equal(unmurk.restore(DARK, model=path), DARK)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"mode": "night"}, UsageError, "mode must be one of"),
        ({"strength": 1.5}, UsageError, "strength"),
        ({"strength": float("nan")}, UsageError, "strength"),
        ({"device": "tpu"}, UsageError, "device"),
        ({"model": "lowlihgt"}, UsageError, "built-in model .*lowlight"),
        ({"model": "missing.onnx"}, UnmurkError, "missing.onnx: no such"),
        ({"model": __file__}, UnmurkError, "not an ONNX model"),
        ({"model": "detect"}, UsageError, "not one for restoring"),
        ({"model": "dcp", "mode": "lowlight"}, UsageError, "dcp is a dehaze model"),
    ],
)
def test_wrong_options_are_named(options, error, message):
    with pytest.raises(error, match=message):
        Restorer(**options)


@pytest.mark.parametrize("body", ["y = Concat<axis=1>(x, x)", "y = NoSuchOperator(x)"])
def test_a_graph_that_is_no_restorer_is_named(tmp_path, body):
    with pytest.raises(UnmurkError, match=r"other\.onnx: "):
        unmurk.restore(DARK, model=foreign(tmp_path / "other.onnx", body))
