from importlib.resources import files

import numpy as np
import pytest
from PIL import Image

import unmurk

HAZY = str(files("unmurk") / "samples/hazy.jpg")


@pytest.mark.parametrize(
    "held_as",
    [
        lambda _: HAZY,
        Image.fromarray,
        lambda rgb: rgb / 255,
        lambda rgb: rgb.astype(np.uint16) * 257,
        lambda rgb: np.dstack([rgb, rgb[..., 0]]),
    ],
)
def test_the_verdict_does_not_depend_on_how_the_picture_is_held(held_as):
    rgb = np.asarray(Image.open(HAZY))
    assert unmurk.assess(held_as(rgb)) == unmurk.assess(rgb)
