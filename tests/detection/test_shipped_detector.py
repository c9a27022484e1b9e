import numpy as np
import pytest
import skimage.data

import unmurk
from unmurk.backends import quantisation
from unmurk.backends.onnx_file import read_model
from unmurk.models.catalog import find_model
from unmurk.models.metadata import read_info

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


def test_the_open_detector_finds_small_people_and_claims_no_research_terms():
    scene = np.full((480, 640, 3), 120, np.uint8)
    scene[200:328, 300:428] = DAY[::4, ::4]
    fast, exact = (
        unmurk.Detector("detect-open", arithmetic=kind)(scene)[0] for kind in ("fastest", "f32")
    )
    assert fast.labels == exact.labels and fast.labels[0] == "person"
    np.testing.assert_allclose(fast.xyxy[0], [305, 204, 391, 328], atol=40)
    assert 0 < abs(fast.confidence[0] - exact.confidence[0]) < 0.1
    assert "research" not in read_info(find_model("detect-open")).terms
