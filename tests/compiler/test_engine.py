"""The fused engine on our own architectures: sizes, pixel types, threads, processors, its cache."""

import functools
import logging
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

import unmurk
from unmurk.backends.engine import Engine, EngineOptions
from unmurk.backends.onnx_file import read_model
from unmurk.compiler import Roots, import_graph, machine
from unmurk.compiler.codegen import compile_planes
from unmurk.errors import UnmurkError
from unmurk.image.conversion import convert, read_colours, write_colours
from unmurk.image.formats import ColourMatrix, Format, Yuv
from unmurk.media.photos import read_rgb
from unmurk.models.catalog import find_model
from unmurk.models.metadata import read_info
from unmurk.networks.dehazer import Dehazer
from unmurk.networks.diie import Diie
from unmurk.networks.lowlight import Lowlight
from unmurk.networks.storage import save_network

ARCHITECTURES = {
    "diie": Diie,
    "lowlight": Lowlight,
    "dehazer": functools.partial(Dehazer, widths=(8, 8, 8, 8)),
}
WHITE = {"uint8": 255, "uint16": 65535, "float32": 1}


def engine_for(path, *output, **settings):
    info = read_info(path)
    return Engine(
        path, EngineOptions(info.size_multiple, info.tolerates_bfloat16), *output, **settings
    )


class Retrained:
    """An architecture with weights that the engine has never seen."""

    def __init__(self, name, folder):
        torch.manual_seed(0)
        self.network, self.path = ARCHITECTURES[name]().eval(), folder / f"{name}.onnx"
        with torch.no_grad():
            for weights in self.network.parameters():
                weights += 0.03 * torch.randn_like(weights)
        self.network.tolerates_bfloat16 = False
        save_network(self.network, self.path, training_data="")
        self.engine = engine_for(self.path, threads=3)

    @torch.no_grad()
    def outputs(self, pixels):
        image = torch.tensor(pixels / WHITE[pixels.dtype.name]).float().permute(2, 0, 1)[None]
        below, right = (-size % self.network.size_multiple for size in pixels.shape[:2])
        return self.network(F.pad(image, (0, right, 0, below), "replicate"))

    def expected(self, pixels, output="restored"):
        picture = getattr(self.outputs(pixels), output)[0].clamp(0, 1).permute(1, 2, 0)
        return picture[: pixels.shape[0], : pixels.shape[1]].numpy() * WHITE[pixels.dtype.name]


@pytest.fixture(scope="module")
def retrained(tmp_path_factory):
    return functools.cache(lambda name: Retrained(name, tmp_path_factory.mktemp(name)))


def dim_noise(height, width, dtype="uint8", seed=0):
    values = np.random.default_rng(seed).random((height, width, 3)) ** 6
    return (values * WHITE[dtype]).astype(dtype)


@pytest.mark.parametrize("name", ARCHITECTURES)
@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(height=st.integers(1, 150), width=st.integers(1, 150), dtype=st.sampled_from(list(WHITE)))
@example(height=1, width=1, dtype="uint8")
@example(height=2, width=2049, dtype="uint16")
@example(height=1201, width=67, dtype="uint8")
def test_within_rounding_of_pytorch_at_any_size(retrained, name, height, width, dtype):
    model, pixels = retrained(name), dim_noise(height, width, dtype)
    result = model.engine(pixels)
    assert (result.shape, result.dtype) == (pixels.shape, pixels.dtype)
    rounding = 0 if dtype == "float32" else 0.5
    assert abs(result - model.expected(pixels)).max() <= rounding + 2e-4 * WHITE[dtype]


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_threads_leave_no_seam(retrained, name):
    path, pixels = retrained(name).path, dim_noise(1003, 1100, "float32")
    alone = engine_for(path, threads=1)(pixels)
    for threads in (2, 7):
        assert np.array_equal(engine_for(path, threads=threads)(pixels), alone)


@pytest.mark.parametrize(
    ("name", "cpu", "features", "lanes"),
    [
        ("diie", "haswell", "+avx,+avx2,+fma", 8),
        ("lowlight", "haswell", "+avx,+avx2,+fma", 8),
        ("dehazer", "haswell", "+avx,+avx2,+fma", 8),
        ("lowlight", "x86-64", "+sse2", 4),
    ],
)
def test_narrower_vectors(retrained, name, cpu, features, lanes):
    if not set(features.split(",")) <= set(machine.host().features.split(",")):
        pytest.skip(f"this processor cannot run code for {cpu}")
    model, processor = retrained(name), machine.host()._replace(name=cpu, features=features)
    assert processor.lanes == lanes
    engine = engine_for(model.path, processor=processor)
    for pixels in (dim_noise(1, 1), dim_noise(45, 71), dim_noise(300, 203, "uint16")):
        tolerance = WHITE[pixels.dtype.name] * 2e-4 + 0.5
        assert abs(engine(pixels) - model.expected(pixels)).max() <= tolerance


def test_bfloat16_moves_no_pixel_by_more_than_a_level():
    if "+avx512bf16" not in machine.host().features:
        pytest.skip("this processor has no bfloat16")
    engine = engine_for(find_model("lowlight"), processor=machine.host()._replace(name="znver4"))
    night = read_rgb(Path(unmurk.__file__).with_name("samples") / "dark.jpg")
    for pixels in (night, night[:37, :51] // 4):
        exact = engine(pixels / np.float32(255)) * 255
        assert 0.5 < abs(engine(pixels) - exact).max() < 1.5


def test_compiles_for_arm(retrained):
    processor = machine.Processor("aarch64-unknown-linux-gnu", "cortex-a76", "+neon")
    colours, _ = import_graph(read_model(retrained("lowlight").path), read_colours(Format()), None)
    roots = Roots(write_colours(colours, Format()))
    elf_machine = compile_planes(roots, 8, processor).code[18]
    assert elf_machine == 183  # EM_AARCH64


def test_refuses_a_strip_too_long_for_its_rings(retrained):
    with pytest.raises(UnmurkError, match="at most 131,072 pixels"):
        retrained("diie").engine(np.zeros((1, 2**17 + 1, 3), np.uint8))


def test_callers_may_share_an_engine(retrained):
    engine = retrained("lowlight").engine
    photos = [dim_noise(200 + 31 * seed, 500, seed=seed) for seed in range(6)]
    expected = [engine(photo) for photo in photos]
    with ThreadPoolExecutor(6) as pool:
        assert all(map(np.array_equal, pool.map(engine, photos * 5), expected * 5))


@pytest.mark.parametrize("dtype", WHITE)
@pytest.mark.parametrize("strength", [0, 0.3])
def test_strength_blends_with_the_source(retrained, dtype, strength):
    model, pixels = retrained("diie"), dim_noise(21, 53, dtype)
    expected = pixels + strength * (model.expected(pixels) - pixels)
    tolerance = (strength and (dtype != "float32") / 2) + 1e-5 * WHITE[dtype]
    assert abs(model.engine(pixels, strength) - expected).max() <= tolerance


@pytest.mark.parametrize(
    "view",
    [
        lambda a: a[::-1],
        lambda a: a[3:20:2, 5:40],
        lambda a: a[..., ::-1],
        lambda a: a.swapaxes(0, 1),
        lambda a: np.broadcast_to(a[:1], a.shape),
    ],
)
def test_views_equal_their_copies(retrained, view):
    engine, pixels = retrained("diie").engine, view(dim_noise(30, 50))
    assert np.array_equal(engine(pixels), engine(pixels.copy()))


BT709, JPEG = (
    ColourMatrix(0.2126, 0.0722, full_range=False),
    ColourMatrix(0.299, 0.114, full_range=True),
)


def yuv_matrix(colour_matrix):
    """ITU-T H.273, from RGB in 0..1 to 8-bit levels: the matrix, and the levels of black."""
    luma = np.array(
        [colour_matrix.red, 1 - colour_matrix.red - colour_matrix.blue, colour_matrix.blue]
    )
    blue, red = ((np.eye(3)[c] - luma) / (1 - luma[c]) / 2 for c in (2, 0))
    if colour_matrix.full_range:
        return 255 * np.array([luma, blue, red]), np.array([0, 128, 128])
    return np.array([219 * luma, 224 * blue, 224 * red]), np.array([16, 128, 128])


def rgb_of(picture):
    matrix, black = yuv_matrix(picture.colour_matrix)
    luma, *chroma = (plane * (255 / WHITE[plane.dtype.name]) for plane in picture.planes)
    levels = np.dstack([luma, *(plane.repeat(2, 0).repeat(2, 1) for plane in chroma)])
    return ((levels - black) @ np.linalg.inv(matrix).T).clip(0, 1).astype(np.float32)


def assert_coded_as(picture, rgb):
    matrix, black = yuv_matrix(picture.colour_matrix)
    levels = rgb @ matrix.T + black
    chroma = levels.reshape(len(rgb) // 2, 2, -1, 2, 3).mean((1, 3)).clip(0, 255)
    for plane, exact in zip(picture.planes, [levels[..., 0], *chroma.T[1:].mT], strict=True):
        assert abs(plane - exact).max() < 0.56


def yuv_noise(height, width, dtype, colour_matrix):
    """Planes with padded rows, as a decoder gives them; some colours are beyond RGB's."""
    rng, sizes = np.random.default_rng(0), [(height, width), *[(height // 2, width // 2)] * 2]
    luma, *chroma = (rng.random((rows, columns + 5)) for rows, columns in sizes)
    planes = [luma**4, *(0.5 + 4 * (plane - 0.5) ** 3 for plane in chroma)]
    return Yuv([(plane * WHITE[dtype]).astype(dtype)[:, :-5] for plane in planes], colour_matrix)


@pytest.mark.parametrize(("dtype", "colour_matrix"), [("uint8", BT709), ("uint16", JPEG)])
@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(rows=st.integers(1, 40), columns=st.integers(1, 100))
def test_converts_to_and_from_yuv(dtype, colour_matrix, rows, columns):
    picture = yuv_noise(2 * rows, 2 * columns, dtype, colour_matrix)
    assert abs(convert(picture, Format()) - 255 * rgb_of(picture)).max() < 0.501
    vivid = (dim_noise(2 * rows, 2 * columns, dtype) > 0.02 * WHITE[dtype]).astype(np.float32)
    assert_coded_as(convert(vivid, Format("uint8", colour_matrix)), vivid)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_restores_yuv_as_it_does_rgb(retrained, name):
    model = retrained(name)
    for size in [(2, 2), (34, 70), (256, 1026)]:
        picture = yuv_noise(*size, "uint16", JPEG)
        result = model.engine(picture, result=Format("uint8", BT709))
        assert_coded_as(result, model.expected(rgb_of(picture)))


def test_refuses_planes_that_do_not_fit_together(retrained):
    luma, blue, red = yuv_noise(8, 8, "uint8", BT709).planes
    for planes in ([luma, blue, red[:3]], [luma[:7], blue, red], [luma, blue, red.astype("u2")]):
        with pytest.raises(ValueError, match="cannot restore"):
            retrained("diie").engine(Yuv(planes, BT709))


@pytest.mark.parametrize("name", ["lowlight", "dehazer"])
def test_global_parameters_can_be_read_and_replaced(retrained, name):
    model, pixels, seen = retrained(name), dim_noise(48, 64), []
    plain = model.engine(pixels, smooth=lambda values: seen.append(values) or values)
    np.testing.assert_allclose(seen[0], model.outputs(pixels).scene.flatten(), atol=1e-4)
    assert np.array_equal(plain, model.engine(pixels))

    smoothed = model.engine(pixels, smooth=lambda values: values * 0.5 + 0.2)
    with model.network.smoothing.register_forward_hook(lambda _, __, values: values * 0.5 + 0.2):
        assert abs(smoothed - model.expected(pixels)).max() < 0.6
    assert not np.array_equal(smoothed, plain)


@pytest.mark.parametrize(("name", "output"), [("diie", "increment"), ("dehazer", "transmission")])
def test_draws_other_outputs(retrained, name, output):
    model, pixels = retrained(name), dim_noise(33, 47)
    assert abs(engine_for(model.path, output)(pixels) - model.expected(pixels, output)).max() < 0.6


@pytest.fixture
def small_model(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("UNMURK_CACHE", str(tmp_path / "cache"))
    caplog.set_level(logging.INFO, "unmurk")
    save_network(Diie(correction=False), tmp_path / "small.onnx", training_data="")
    return tmp_path / "small.onnx"


def test_compiles_once_and_then_starts_light(small_model, caplog):
    engine_for(small_model)
    assert "Compiling small" in caplog.text
    script = f"""
import sys, numpy, unmurk
unmurk.restore(numpy.zeros((9, 9, 3), "uint8"), model={str(small_model)!r})
print(*{{"cv2", "onnx", "torch"}} & set(sys.modules), end="")
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == ""


def test_does_not_run_code_that_it_cannot_trust(small_model, caplog):
    expected = engine_for(small_model)(dim_noise(9, 9))
    (entry,) = small_model.parent.glob("cache/engine/*")
    spoilers = [lambda: entry.write_bytes(entry.read_bytes()[:-100])]
    if os.name == "posix":
        spoilers.append(lambda: entry.chmod(0o666))
    for spoil in spoilers:
        spoil()
        caplog.clear()
        assert np.array_equal(engine_for(small_model)(dim_noise(9, 9)), expected)
        assert "Compiling" in caplog.text


def test_runs_with_nowhere_to_write(small_model, caplog):
    shutil.copy(small_model, small_model.with_name("cache"))  # stops root as well
    assert engine_for(small_model)(dim_noise(9, 9)).any()
    assert "UNMURK_CACHE" in caplog.text
