from fractions import Fraction

import av
import numpy as np
import pytest
from skimage import data

from unmurk.detection.motion import MotionDetector
from unmurk.media.frames import DecodedFrame, check_picture

SCENE = data.coffee()[:360].astype(np.float32)
LIGHTS = {"day": (1, 0, 2), "dark and noisy": (0.12, 4, 4), "fog": (0.15, 170, 1)}


def movements(pictures, light, pix_fmt="yuv420p", scale=1):
    """Whether each picture after the first counts as having moved."""
    (gain, offset, noise), rng = LIGHTS[light], np.random.default_rng(0)
    has_moved, found = MotionDetector(), []
    for index, picture in enumerate(pictures):
        noisy = gain * picture + offset + rng.normal(0, noise, (*picture.shape[:2], 1))
        frame = av.VideoFrame.from_ndarray(noisy.round().clip(0, 255).astype(np.uint8))
        check_picture(frame := frame.reformat(format=pix_fmt), "clip")
        decoded = DecodedFrame(index, Fraction(index), Fraction(1), frame)
        found.append(has_moved(decoded, tuple(scale * side for side in decoded.size)))
    assert found[0]
    return found[1:]


def with_figure(left):
    picture = SCENE.copy()
    picture[40:72, left : left + 12] = 0
    return picture


@pytest.mark.parametrize("light", LIGHTS)
@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv422p10le"])
def test_noise_is_still_and_a_small_figure_moves(light, pix_fmt):
    pictures = [SCENE] * 6 + [with_figure(left) for left in range(480, 520, 8)]
    assert movements(pictures, light, pix_fmt) == [False] * 5 + [True] * 5


@pytest.mark.parametrize("light", LIGHTS)
def test_a_moving_camera_gets_every_frame(light):
    gravel = np.dstack([data.gravel()] * 3).astype(np.float32)
    for scene in (SCENE, gravel):
        assert all(movements([scene[:320, 3 * n : 3 * n + 400] for n in range(6)], light))


def test_the_noise_of_a_picture_that_the_detector_enlarges_is_still():
    assert not any(movements([SCENE[::3, ::3]] * 6, "dark and noisy", scale=4))


def test_slow_change_adds_up():
    fading_in = [SCENE + (with_figure(480) - SCENE) * step / 100 for step in range(15)]
    assert 0 < sum(movements(fading_in, "day")) < 5


def test_a_new_size_counts_as_motion_however_small():
    assert movements([SCENE, SCENE[:2, :2], SCENE[:2, :2]], "fog")[0]
