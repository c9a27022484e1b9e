import numpy as np
import pytest
import torch

from unmurk.datasets.depth import estimate_depth
from unmurk.datasets.haze import THICKEST, THINNEST, add_haze, draw_weather, haze_photo
from unmurk.datasets.random_generator import NumpyGenerator
from unmurk.training.random_generator import TorchGenerator

RAMP = np.broadcast_to(np.linspace(1, 0, 24, dtype=np.float32)[:, None], (64, 1, 24, 32))
PHOTO = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)


@pytest.mark.parametrize(("density", "optical_depth"), [(0, THINNEST), (1, THICKEST)])
def test_plain_weather_is_the_scattering_model(density, optical_depth):
    weather = draw_weather(
        RAMP, NumpyGenerator(0), (density, density), np.zeros((64, 1, 1, 1), bool)
    )
    t, airlight = weather.transmission, weather.airlight
    clear = PHOTO.transpose(2, 0, 1)[None] / 255
    np.testing.assert_allclose(weather.cover(clear), clear * t + airlight * (1 - t), atol=1e-6)
    np.testing.assert_allclose(t[:, :, 0], np.exp(-optical_depth), rtol=1e-4)
    assert (np.diff(t, axis=2) > 0).all()
    assert np.ptp(airlight, axis=(1, 2, 3)).max() == 0


def test_natural_airlight_is_tinted_and_uneven():
    airlight = draw_weather(RAMP, NumpyGenerator(0), (0, 1), np.ones((64, 1, 1, 1), bool)).airlight
    assert np.ptp(airlight.mean((2, 3)), axis=1).mean() > 0.02
    assert np.ptp(airlight.mean(1), axis=(1, 2)).mean() > 0.05


def test_numpy_and_torch_make_the_same_kind_of_haze():
    clear = np.full((64, 3, 24, 32), 0.2, np.float32)
    torch.manual_seed(0)
    on_torch = add_haze(
        torch.tensor(clear), torch.tensor(RAMP), TorchGenerator(torch.device("cpu"))
    )
    on_numpy = add_haze(clear, RAMP, NumpyGenerator(0))
    assert (on_numpy.dtype, on_torch.dtype) == (np.float32, torch.float32)
    assert on_numpy.mean() == pytest.approx(on_torch.mean().item(), abs=0.08)
    assert 0 <= on_numpy.min() < on_numpy.max() <= 1


@pytest.mark.parametrize(("dtype", "white"), [(np.uint8, 255), (np.uint16, 65535), (np.float32, 1)])
def test_one_photo_is_hazed_as_a_batch_is(dtype, white):
    batch = add_haze(PHOTO.transpose(2, 0, 1)[None] / 255, RAMP[:1], NumpyGenerator(3))
    hazy = haze_photo((PHOTO / 255 * white).astype(dtype), RAMP[0, 0], NumpyGenerator(3))
    assert hazy.dtype == dtype
    np.testing.assert_allclose(hazy / white, batch[0].transpose(1, 2, 0), atol=1 / 255)


def test_estimated_depth_steps_at_an_objects_edge():
    street = np.full((240, 320, 3), (90, 90, 90), np.uint8)
    street[:90] = (170, 200, 240)
    street[40:220, 130:190] = (150, 20, 20)
    depth = estimate_depth(street)
    assert depth[60, 120] > 0.9  # the sky beside the post
    assert depth[60, 140] < 0.4
    assert depth[235, 40] < depth[100, 40] - 0.15


@pytest.mark.parametrize("size", [(1, 1), (1, 300), (300, 2), (131, 257)])
def test_depth_of_any_size(size):
    depth = estimate_depth(np.resize(PHOTO, (*size, 3)))
    assert (depth.shape, depth.dtype) == (size, np.float32)
    assert 0 <= depth.min() <= depth.max() <= 1
