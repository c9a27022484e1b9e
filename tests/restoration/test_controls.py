"""Exposure, denoising, white balance, `best` and the mode `both`."""

import cv2
import numpy as np
import pytest
from skimage import data

import unmurk
from unmurk import Condition, Restorer, UsageError
from unmurk.datasets.darkness import darken_photo
from unmurk.evaluation.fidelity import psnr
from unmurk.image.conversion import convert
from unmurk.image.formats import JPEG_MATRIX, Format
from unmurk.restoration.temporal import SceneWatcher, VideoRestorer

DAY = data.astronaut()[::2, ::2].copy()
NIGHT = darken_photo(DAY, [0], stops=(4, 4), noise=0.2)


def noisy(photo, sigma=3):
    grain = np.random.default_rng(0).normal(0, sigma, photo.shape)
    return (photo + grain).clip(0, 255).round().astype(np.uint8)


@pytest.mark.parametrize("photo", [DAY, NIGHT], ids=["fine", "dark"])
@pytest.mark.parametrize("stops", [-2, -0.5, 1])
def test_exposure_adds_stops_of_light_to_the_automatic_choice(photo, stops):
    usual, changed = (unmurk.restore(photo / 255, exposure=each) for each in (0, stops))
    middle = (usual.max(2) > 0.15) & (usual.max(2) < 0.3)
    ratios = changed[middle].sum(0) / usual[middle].sum(0)
    assert 2.2 * np.log2(ratios) == pytest.approx([stops] * 3, abs=0.1)


def test_exposure_clips_nothing_and_keeps_the_order_of_tones():
    ramp = np.linspace(0, 1, 200, dtype=np.float32)[None, :, None].repeat(3, 2)
    result = Restorer(exposure=3).report(ramp, condition=Condition(0, 0))
    assert result.models == ("adjust",)
    assert (np.diff(result.pixels[0, :, 0]) > 0).all()


@pytest.mark.parametrize("light", [(1, 0.8, 0.55), (0.7, 0.85, 1)])
def test_white_balance_removes_a_cast(light):
    tinted = (DAY * light).astype(np.uint8)
    neutral, balanced = (unmurk.restore(each, white_balance=True) for each in (DAY, tinted))
    shares = [each.mean((0, 1)) / each.mean() for each in (tinted, balanced, neutral)]
    assert abs(shares[1] - shares[2]).max() < 0.05 < abs(shares[0] - shares[2]).max()


@pytest.mark.parametrize("level", [0, 90, 255])
def test_white_balance_leaves_grey_as_it_is(level):
    grey = np.full((20, 30, 3), level, np.uint8)
    result = Restorer(white_balance=True).report(grey, condition=Condition(0, 0)).pixels
    assert np.array_equal(result, grey)


@pytest.mark.parametrize("best", [False, True])
def test_denoise_runs_from_off_to_strong_and_leaves_the_exposure(best):
    night = NIGHT.copy()
    night[:128, :128] = 20
    results = [unmurk.restore(noisy(night), denoise=each, best=best) for each in (0, 0.5, 1, 2)]
    grain = [np.diff(result[16:96, 16:96] * 1.0, axis=1).std() for result in results]
    assert grain == sorted(grain, reverse=True) and grain[2] < 0.4 * grain[0]
    assert np.ptp([result.mean() for result in results]) < 3


def test_best_has_the_same_tones():
    fast, best = (unmurk.restore(NIGHT, denoise=0, best=each) for each in (False, True))
    assert abs(fast - best.astype(int)).max() <= 1


def test_best_removes_the_blotches_of_a_large_photo():
    blotches = noisy(np.full((32, 256, 3), 20, np.uint8), 2)
    night = noisy(cv2.resize(blotches, None, fx=8, fy=8), 1)
    fast, best = (unmurk.restore(night, "lowlight", best=each) for each in (False, True))
    assert best[64:-64, 64:-64].std() < 0.6 * fast[64:-64, 64:-64].std()


def test_both_brightens_and_then_dehazes_whatever_the_verdict():
    assert Restorer("both").report(DAY).models == ("lowlight", "dehaze")
    assert Restorer("both", "dcp").report(DAY).models == ("lowlight", "dcp")


def test_auto_clears_fog_without_darkening_the_foreground():
    fog = (data.coffee() * 0.6 * 0.55 + 45).astype(np.uint8)
    fog[:150] = fog[:150] * 0.4 + 120
    grey = fog.mean(2)
    darkest = grey < np.quantile(grey, 1 / 3)
    plain = unmurk.restore(fog, "dehaze")
    exposed = Restorer().report(fog, condition=Condition(0, 1)).pixels
    assert plain[darkest].mean() < 0.85 * fog[darkest].mean()
    assert 0.88 < exposed[darkest].mean() / fog[darkest].mean() < 1
    assert exposed[darkest].std() > 1.2 * fog[darkest].std()


@pytest.mark.parametrize("photo", [DAY, NIGHT], ids=["fine", "dark"])
def test_a_video_frame_takes_the_controls_as_a_photo_does(photo):
    photo = cv2.blur(photo, (3, 3))
    restorer = Restorer(exposure=-1, white_balance=True, denoise=0.5)
    frame = convert(photo, Format("uint8", JPEG_MATRIX))
    restored = VideoRestorer(restorer)(frame, SceneWatcher()(photo, 0), Format())
    assert psnr(restored, restorer(photo)) > 30


def test_strength_0_switches_the_controls_off():
    assert Restorer(strength=0, exposure=2, white_balance=True).report(DAY).pixels is DAY


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exposure": 5}, r"exposure must lie in -4\.\.4"),
        ({"exposure": float("nan")}, "exposure"),
        ({"denoise": -1}, r"denoise must lie in 0\.\.2"),
        ({"denoise": 0, "model": "lmcv"}, "lmcv has no denoise control"),
        ({"best": True, "model": "diie"}, "best is a low-light model"),
    ],
)
def test_wrong_controls_are_named(options, message):
    with pytest.raises(UsageError, match=message):
        Restorer(**options)
