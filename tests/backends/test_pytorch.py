"""What runs on a GPU, run on one if there is one and on PyTorch's CPU otherwise."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from unmurk.backends.pytorch.batching import Batched
from unmurk.cli.demo import SAMPLES
from unmurk.errors import UsageError
from unmurk.image.formats import format_of
from unmurk.media.photos import read_rgb
from unmurk.models import devices
from unmurk.models.catalog import BUILT_IN, find_model
from unmurk.models.loader import choose_model, load_restorer
from unmurk.models.pytorch import open_restorer

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
NETWORKS = [name for name, m in BUILT_IN.items() if m.task != "detect" and not m.classical]


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize(
    ("dtype", "top", "strength", "smooth"),
    [
        (np.uint8, 255, 1, None),
        (np.uint16, 65535, 0.5, None),
        (np.float32, 1, 1, lambda values: 0.7 * values),
    ],
)
def test_it_agrees_with_the_cpu_engine(name, dtype, top, strength, smooth):
    sample = "hazy.jpg" if BUILT_IN[name].task == "dehaze" else "dark.jpg"
    pixels = (read_rgb(SAMPLES / sample)[:301:3, :451:3] * (top / 255)).astype(dtype)
    expected = load_restorer(choose_model(name)).restore(
        pixels, strength, smooth, format_of(pixels)
    )
    result = open_restorer(find_model(name), DEVICE).restore(
        pixels, strength, smooth, format_of(pixels)
    )
    assert (result.shape, result.dtype) == (pixels.shape, pixels.dtype)
    assert np.abs(result / top - expected / top).max() < 1.5 / 255
    assert np.abs(result / top - pixels / top).max() > 10 / 255


def test_only_the_maps_that_a_network_has_are_drawn():
    model, pixels = open_restorer(find_model("dehaze"), DEVICE), read_rgb(SAMPLES / "hazy.jpg")
    expected = load_restorer(choose_model("dehaze")).draw(pixels, "transmission")
    assert np.abs(model.draw(pixels, "transmission").astype(int) - expected).max() <= 1
    assert model.draw(pixels, "increment") is None


def test_waiting_threads_form_batches_and_each_gets_its_own_answer():
    sizes, together = [], threading.Barrier(8)

    def double(batch):
        sizes.append(len(batch))
        time.sleep(0.1)
        if batch.shape[1] == 3:
            raise ValueError("unlucky")
        return 2 * batch

    def ask(number):
        together.wait()
        return batched(np.full(3 if number == 0 else 2, number)).tolist()

    batched = Batched(double, torch.device("cpu"))
    with ThreadPoolExecutor(8) as pool:
        unlucky, *others = (pool.submit(ask, number) for number in range(8))
    assert [future.result() for future in others] == [[2 * n] * 2 for n in range(1, 8)]
    assert isinstance(unlucky.exception(), ValueError)
    assert sum(sizes) == 8 and max(sizes) > 1


@pytest.mark.parametrize(
    ("asked", "pictures", "has_gpu", "is_ours", "chosen"),
    [
        ("auto", 1, True, True, "cpu"),
        ("auto", 10_000, True, True, "cuda"),
        ("auto", 10_000, False, True, "cpu"),
        ("auto", 10_000, True, False, "cpu"),
        ("cpu", 10_000, True, True, "cpu"),
        ("cuda", 1, True, True, "cuda"),
        ("cuda", 1, False, True, UsageError),
        ("cuda", 1, True, False, UsageError),
        ("tpu", 1, True, True, UsageError),
    ],
)
def test_the_choice_of_device(
    monkeypatch, square_detector, asked, pictures, has_gpu, is_ours, chosen
):
    monkeypatch.setattr(devices, "_has_gpu", lambda: has_gpu)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_gpu)
    path = find_model("dehaze") if is_ours else square_detector
    try:
        result = devices.device_for_model(devices.device_for_work(asked, pictures), path)
    except UsageError:
        result = UsageError
    assert result == chosen
