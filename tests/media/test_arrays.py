import numpy as np
import pytest
from PIL import Image

from unmurk.errors import UsageError
from unmurk.image.pixels import full_scale
from unmurk.media.images import map_colour, to_rgb8


def invert(colour):
    assert colour.shape[2] == 3 and colour.flags.c_contiguous
    assert colour.dtype in (np.uint8, np.uint16, np.float32)
    return full_scale(colour) - colour


@pytest.mark.parametrize("channels", [(), (1,), (2,), (3,), (4,)])
@pytest.mark.parametrize("dtype", ["u1", "u2", ">u2", "f2", "f4", "f8"])
def test_arrays_come_back_as_they_were_given(channels, dtype):
    white = full_scale(np.empty(0, dtype))
    image = (np.random.default_rng(0).random((10, 14, *channels)) * white).astype(dtype)[::2, ::-2]
    image.flags.writeable = False
    expected = np.atleast_3d(white - image)
    if channels in ((2,), (4,)):
        expected[..., -1] = image[..., -1]

    result = map_colour(image, invert)
    assert (result.shape, result.dtype) == (image.shape, image.dtype)
    assert np.allclose(np.atleast_3d(result), expected, atol=1e-3, rtol=0)
    assert not np.shares_memory(map_colour(image, lambda colour: colour), image)
    assert np.abs(to_rgb8(image)[..., 0] - np.atleast_3d(image)[..., 0] / white * 255).max() < 0.7


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "CMYK", "I;16", "I", "F", "YCbCr"])
def test_pil_images_keep_their_mode_and_info(mode):
    image = Image.new(mode, (400, 300))
    image.info["dpi"] = (72, 72)
    result = map_colour(image, invert)
    assert (result.mode, result.size, result.info["dpi"]) == (mode, image.size, (72, 72))
    assert result.tobytes() != image.tobytes()


def test_a_pil_image_is_turned_upright_for_detection():
    image = Image.new("RGB", (4, 2))
    image.getexif()[0x0112] = 6
    assert to_rgb8(image).shape == (4, 2, 3)


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (None, "NoneType"),
        ("rtsp://me:secret@camera/live", "^camera-[0-9a-f]+: an address"),
        (np.zeros((3, 40, 40), np.uint8), "shape"),
        (np.zeros((0, 4, 3), np.uint8), "shape"),
        (np.zeros((4, 4, 3), np.int64), "int64"),
        (np.full((4, 4, 3), 200.0), "0..1"),
        (np.full((4, 4, 3), np.nan), "0..1"),
    ],
)
def test_unusable_arrays_are_refused(image, cause):
    with pytest.raises(UsageError, match=cause):
        to_rgb8(image)
