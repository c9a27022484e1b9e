"""What the shipped low-light models promise, on photos that they were not trained on."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from skimage import data

import unmurk
from unmurk.backends.onnx_file import read_model
from unmurk.datasets.darkness import darken_photo
from unmurk.evaluation.cost import multiply_adds, parameter_count
from unmurk.evaluation.fidelity import psnr
from unmurk.models.catalog import find_model
from unmurk.models.metadata import read_info, write_model
from unmurk.networks.lowlight import Lowlight
from unmurk.networks.storage import load_network, save_network
from unmurk.restoration import lmcv
from unmurk.training.paired_validation import restore_with


def brighten(photo):
    return unmurk.restore(photo, model="lowlight")


def dark(photo, stops=4.0, noise=1.0):
    return darken_photo(photo, [0], stops=(stops, stops), noise=noise)


@pytest.mark.parametrize("model", ["lowlight", "lowlight-lol", "diie", "lmcv"])
def test_every_model_brings_a_dark_photo_much_closer(model):
    photo = data.astronaut()
    night = dark(photo, 5)
    assert psnr(unmurk.restore(night, model=model), photo) > psnr(night, photo) + 5


def test_sizes():
    assert parameter_count(find_model("lowlight")) <= 5000
    assert parameter_count(find_model("diie")) == pytest.approx(4700, abs=50)
    assert multiply_adds(find_model("diie"), 400, 600) == pytest.approx(0.5e9, rel=0.1)
    assert multiply_adds(find_model("diie"), 33, 35) is None


@pytest.mark.parametrize("name", ["astronaut", "chelsea", "coffee", "immunohistochemistry"])
def test_a_well_exposed_photo_is_not_changed(name):
    photo = getattr(data, name)()
    assert np.array_equal(brighten(photo), photo)


def test_any_exposure_comes_out_about_as_bright_and_without_a_jump():
    photo = data.coffee()[::2, ::2]
    means = [brighten(dark(photo, stops, 0.2)).mean() / 255 for stops in np.arange(0, 6.1, 0.25)]
    assert 0.27 < min(means) <= max(means) < 0.55
    assert np.abs(np.diff(means)).max() < 0.08


def test_a_lit_window_keeps_its_detail():
    night = dark(data.chelsea())
    night[40:100, 40:100] = 170
    night[40:100, 70:100] = 230
    result = brighten(night).astype(float)
    assert result[50:90, 80:95].mean() - result[50:90, 45:60].mean() > 3


def backlit(photo):
    """The lower two thirds in deep shadow, under a bright sky."""
    shot = dark(photo, 4, 0.2)
    shot[: len(shot) // 3] = (205, 220, 240)
    return shot


def test_a_backlit_subject_is_lifted_and_its_sky_kept():
    shot = backlit(data.chelsea())
    result = unmurk.restore(shot)
    assert str(unmurk.assess(shot)) == "backlit"
    assert result[110:].mean() > 1.5 * shot[110:].mean()
    assert -30 < result[:90].mean() - shot[:90].mean() < 10


def test_lights_in_a_black_frame_are_not_blown_out():
    frame = np.zeros((256, 256, 3), np.uint8)
    frame[100:140, 100:140] = 15
    frame[116:124, 116:124] = 255
    result = brighten(frame)
    assert 45 < result[102:110, 102:138].mean() < 215 and result[:64].max() < 8


def test_an_edge_gets_no_halo():
    shot = np.full((256, 384, 3), 30, np.uint8)
    shot[:, 256:] = 220
    row = brighten(shot)[128, :, 1].astype(int)
    assert row[20] > 45
    assert np.ptp(row[16:252]) <= 8 and np.ptp(row[260:-16]) <= 5


@pytest.mark.parametrize("colour", [(255, 140, 20), (255, 20, 30), (40, 90, 255), (150, 255, 60)])
def test_the_hue_of_a_light_is_kept_at_every_level(colour):
    glow = np.float32(np.linspace(0.3, 1, 256)[None, :, None] ** 3 * colour / 255).repeat(128, 0)
    glow[:, :150] *= 0.5
    before, after = (
        cv2.cvtColor(each, cv2.COLOR_RGB2HSV)[16:-16, 160:] for each in (glow, brighten(glow))
    )
    assert after[..., 2].mean() > before[..., 2].mean()
    assert abs((after - before + 180)[..., 0] % 360 - 180).mean() < 2


def test_a_file_of_the_global_architecture_gives_what_its_network_does():
    night = dark(data.chelsea()[:96, :128])
    expected = restore_with(load_network(find_model("lowlight-lol")), night)
    assert abs(unmurk.restore(night, model="lowlight-lol") - expected.astype(int)).max() <= 2


def test_noise_is_removed_not_amplified():
    clean, noisy = dark(data.chelsea(), 5, 0), dark(data.chelsea(), 5, 6)
    result = brighten(noisy)
    plain = (noisy * (result.mean() / noisy.mean())).clip(0, 255).astype(np.uint8)
    assert psnr(result, brighten(clean)) > psnr(plain, brighten(clean)) + 3


def test_a_black_frame_stays_black():
    assert brighten(np.zeros((64, 64, 3), np.uint8)).max() < 16


def test_resolution_hardly_matters():
    small = dark(data.coffee()[::2, ::2], noise=0.2)
    large = brighten(cv2.resize(small, None, fx=8, fy=8, interpolation=cv2.INTER_CUBIC))
    shrunk = cv2.resize(large, small.shape[1::-1], interpolation=cv2.INTER_AREA)
    assert psnr(shrunk, brighten(small)) > 27


@pytest.mark.parametrize(("dtype", "white"), [(np.uint8, 255), (np.uint16, 65535), (np.float32, 1)])
def test_lmcv_inverts_its_model(dtype, white):
    scene = np.random.default_rng(0).random((160, 400, 3))
    scene[::5, ::5] = 1  # The prior holds exactly, but for a black patch that shows the light A.
    scene[:40, :40] = 0.02
    light, transmission = 0.02, 0.3
    result = lmcv.restore(
        ((scene * transmission + light * (1 - transmission)) * white).astype(dtype)
    )
    assert result.restored.dtype == dtype
    np.testing.assert_allclose(result.transmission[:, 200:], transmission, atol=0.01)
    np.testing.assert_allclose(result.restored[:, 200:] / white, scene[:, 200:], atol=0.02)


@pytest.mark.parametrize("level", [0, 255])
def test_lmcv_leaves_a_blank_pixel(level):
    assert (lmcv.restore(np.full((1, 1, 3), level, np.uint8)).restored == level).all()


def test_a_file_from_before_steady_exposure_opens_as_it_was(tmp_path):
    path = tmp_path / "old.onnx"
    save_network(Lowlight(), path, training_data="")
    write_model(read_model(path), replace(read_info(path), settings={"spares_bright": True}), path)
    assert load_network(path).settings == {"spares_bright": True, "steady_exposure": False}


def test_raised_blacks_do_not_lift_to_a_veil():
    scene = data.astronaut() // 16 + 12
    darkest = data.astronaut().max(2) < 5
    assert np.median(brighten(scene)[darkest]) < 55
