"""The shipped dehazer, the dark channel prior and the condition check, on scikit-image's photos."""

import cv2
import numpy as np
import pytest
from skimage import data

import unmurk
from unmurk.evaluation.fidelity import psnr
from unmurk.image.operations import resize
from unmurk.restoration import dcp
from unmurk.restoration.condition import Condition, assess
from unmurk.restoration.filters import guided_filter, window_max, window_min

PHOTOS = {"astronaut": data.astronaut(), "coffee": data.coffee(), "rocket": data.rocket()}
each_photo = pytest.mark.parametrize("clear", PHOTOS.values(), ids=PHOTOS)


def veil(clear, airlight=225):
    transmission = np.linspace(0.35, 0.65, len(clear))[:, None, None]
    return np.rint(clear * transmission + airlight * (1 - transmission)).astype(np.uint8)


def as_rgb(grey):
    return np.dstack([grey] * 3)


def terminal():
    screen = np.full((600, 900, 3), 24, np.uint8)
    for row in range(20, 600, 22):
        cv2.putText(screen, "$ unmurk restore a.jpg " * (row % 3 + 1), (8, row), 0, 0.6, (220,) * 3)
    return screen


@pytest.mark.parametrize("model", ["dehaze", "dehaze-gan", "dcp"])
@each_photo
def test_haze_is_removed(clear, model):
    hazy = veil(clear)
    assert psnr(unmurk.restore(hazy, model=model), clear) > psnr(hazy, clear) + 4


@pytest.mark.parametrize("name", ["astronaut", "coffee"])
def test_dehazing_a_clear_photo_changes_little(name):
    assert psnr(unmurk.restore(PHOTOS[name], mode="dehaze"), PHOTOS[name]) > 32


def test_dehazing_gives_the_same_picture_at_any_resolution():
    hazy = veil(PHOTOS["coffee"])
    large = unmurk.restore(resize(hazy, 2000, 3000), mode="dehaze")
    small = unmurk.restore(resize(hazy, 200, 300), mode="dehaze")
    assert psnr(resize(large, 200, 300), small) > 32


@pytest.mark.parametrize("value", [0, 128, 255])
@pytest.mark.parametrize("size", [(1, 1), (3, 700)])
def test_dcp_leaves_a_blank_picture(size, value):
    blank = np.full((*size, 3), value, np.uint8)
    assert np.array_equal(dcp.restore(blank).restored, blank)


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        (lambda clear: clear, "fine"),
        (lambda clear: clear // 6, "dark"),
        (veil, "hazy"),
    ],
)
@pytest.mark.parametrize("name", ["astronaut", "coffee"])
@pytest.mark.parametrize("size", [(240, 320), (1500, 2000)])
def test_condition_of_photos(size, name, change, verdict):
    assert str(assess(resize(change(PHOTOS[name]), *size))) == verdict


@pytest.mark.parametrize(
    "picture",
    [
        pytest.param(as_rgb(data.page()), id="photographed page"),
        pytest.param(as_rgb(data.text()), id="handwriting"),
        pytest.param(as_rgb(data.camera()), id="grey sky"),
        pytest.param(terminal(), id="dark terminal"),
        pytest.param(255 - terminal(), id="light terminal"),
        pytest.param(np.full((1, 1, 3), 200, np.uint8), id="one grey pixel"),
        pytest.param(np.full((90, 60, 3), 255, np.uint8), id="blank page"),
    ],
)
def test_auto_leaves_lookalikes_untouched(picture):
    assert str(assess(picture)) == "fine"
    assert np.array_equal(unmurk.restore(picture), picture)


def test_auto_dehazes_a_doubtful_case_less():
    hazy, auto = veil(PHOTOS["coffee"]), unmurk.Restorer()
    results = [auto.report(hazy, condition=Condition(0, score)).pixels for score in (0.5, 0.7, 1)]
    assert np.array_equal(results[0], hazy)
    assert psnr(results[1], hazy) > psnr(results[2], hazy) + 6
    assert psnr(results[2], unmurk.restore(hazy, mode="dehaze")) > 35


def test_dark_haze_keeps_its_colour():
    murky = veil(PHOTOS["astronaut"]) // 4
    restored = unmurk.restore(murky)
    assert str(assess(murky)) == "both"
    assert restored.mean() > 1.5 * murky.mean()
    clear = PHOTOS["astronaut"]
    balance = [picture.mean((0, 1)) / picture.mean() for picture in (murky, restored, clear)]
    assert (balance[1] > np.minimum(balance[0], balance[2]) - 0.05).all()
    assert (balance[1] < np.maximum(balance[0], balance[2]) + 0.05).all()


def test_window_filters_match_their_definition():
    values = np.random.default_rng(0).random((9, 11), np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(values, 2, "edge"), (5, 5))
    assert np.array_equal(window_min(values, 5), windows.min((2, 3)))
    assert np.array_equal(window_max(values, 5), windows.max((2, 3)))


@pytest.mark.parametrize("step", [1, 4])
def test_guided_filter_smooths_but_keeps_the_guides_edge(step):
    guide = np.zeros((64, 64), np.float32)
    guide[:, 32:] = 1
    noisy = 0.2 + 0.5 * guide + np.random.default_rng(0).normal(0, 0.05, guide.shape)
    filtered = guided_filter(guide, noisy[::step, ::step].astype(np.float32), 6, 1e-4)
    np.testing.assert_allclose(filtered, 0.2 + 0.5 * guide, atol=0.03)
