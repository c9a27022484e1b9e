import numpy as np
import pytest
import skimage.data

import unmurk
from unmurk.backends import quantisation
from unmurk.backends.onnx_file import read_model
from unmurk.models.catalog import find_model

DAY = skimage.data.astronaut()
CONDITIONS = {
    "day": DAY,
    "night": DAY // 10,
    "fog": (0.25 * DAY + 160).astype(np.uint8),
    "infrared": DAY[..., 0],
}


@pytest.mark.parametrize("picture", CONDITIONS.values(), ids=CONDITIONS)
def test_it_finds_the_astronaut(picture):
    found = unmurk.detect(picture, 0.5)
    assert found.labels[0] == "person"
    np.testing.assert_allclose(found.xyxy[0], [20, 15, 365, 510], atol=40)


def test_it_is_calibrated_and_int8_agrees_with_float():
    assert quantisation.METADATA_KEY in {
        e.key for e in read_model(find_model("detect")).metadata_props
    }
    fast, exact = (unmurk.Detector(arithmetic=kind)(DAY)[0] for kind in ("fastest", "f32"))
    np.testing.assert_allclose(fast.xyxy, exact.xyxy, atol=5)
    np.testing.assert_allclose(fast.confidence, exact.confidence, atol=0.05)
