import io

import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data

from unmurk.datasets.darkness import ToneCurve, darken, darken_photo
from unmurk.datasets.jpeg import compress
from unmurk.datasets.random_generator import NumpyGenerator
from unmurk.training.random_generator import TorchGenerator


def planes(photo):
    return photo.transpose(2, 0, 1)[None] / np.float32(255)


class TensorsFromNumpy(NumpyGenerator):
    xp = torch

    def uniform(self, low, high, shape):
        return torch.from_numpy(super().uniform(low, high, shape))

    def normal(self, shape):
        return torch.from_numpy(super().normal(shape))

    ramp = TorchGenerator(torch.device("cpu")).ramp


@pytest.mark.parametrize("seed", range(8))
def test_numpy_and_torch_darken_alike(seed):
    height, width = np.random.default_rng(seed).integers(1, 70, 2)
    clear = planes(data.chelsea()[:height, :width]).repeat(3, 0)
    dark = darken(clear, NumpyGenerator(seed))
    assert (dark.shape, dark.dtype) == (clear.shape, np.float32)
    assert 0 <= dark.min() <= dark.mean() < clear.mean()
    np.testing.assert_allclose(dark * 255, np.round(dark * 255), atol=1e-3)
    on_torch = darken(torch.from_numpy(clear), TensorsFromNumpy(seed)).numpy()
    assert np.abs(on_torch - dark).mean() < 0.1 / 255


def test_a_tone_curve_undoes_itself():
    curve, levels = ToneCurve.draw(NumpyGenerator(0), 50), np.linspace(0, 1, 256, dtype=np.float32)
    assert np.abs(curve.to_pixels(curve.to_light(levels)) - levels).max() < 1e-4


@pytest.mark.parametrize("stops", [1, 3, 5])
def test_stops_are_lost_in_linear_light(stops):
    grey = np.full((200, 3, 2, 2), 0.6, np.float32)
    dark = darken(grey, NumpyGenerator(0), stops=(stops, stops), noise=0, unevenness=0, jpeg=0)
    curve = ToneCurve.draw(NumpyGenerator(0), 200)
    lost = np.log2(np.median(curve.to_light(grey) / curve.to_light(dark)))
    assert lost == pytest.approx(stops, abs=0.1)


def test_a_large_photo_has_one_camera_and_noise_that_never_repeats():
    dark = darken_photo(np.full((1024, 512, 3), 150, np.uint8), [3], stops=(2, 6), noise=8)
    top, bottom = dark[:512].astype(float), dark[512:].astype(float)
    assert top.mean((0, 1)) == pytest.approx(bottom.mean((0, 1)), abs=0.3)
    assert abs(np.corrcoef(top[..., 1].ravel(), bottom[..., 1].ravel())[0, 1]) < 0.05


@pytest.mark.parametrize(("coarseness", "quality"), [(0.2, 90), (0.5, 75), (1, 50)])
def test_compression_does_about_as_much_harm_as_jpeg(coarseness, quality):
    photo, file = data.astronaut()[:200, 150:350] // 4, io.BytesIO()
    Image.fromarray(photo).save(file, "JPEG", quality=quality)
    real = planes(np.asarray(Image.open(file))) - planes(photo)
    ours = compress(planes(photo), np.full((1, 1, 1, 1), coarseness), NumpyGenerator(0)) - planes(
        photo
    )
    assert ours.std() == pytest.approx(real.std(), rel=0.25)
