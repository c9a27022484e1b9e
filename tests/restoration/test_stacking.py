"""Merging frames: what it gains, and what it must leave out."""

import cv2
import numpy as np
import pytest
from skimage import data

from unmurk.media.excerpt import Region
from unmurk.restoration.stacking import stack

SCENE = data.astronaut()[40:200, 130:330] // 2 + 50
REGION = Region(30, 25, 140, 110)


def shaken(count):
    rng = np.random.default_rng(0)
    for _ in range(count):
        motion = cv2.getRotationMatrix2D((100, 80), rng.uniform(-1, 1), rng.uniform(0.99, 1.01))
        motion[:, 2] += rng.uniform(-5, 5, 2)
        yield cv2.warpAffine(SCENE, motion, (200, 160), flags=cv2.INTER_CUBIC)


def merged(clean, region=REGION, noise=10):
    """The errors of the middle frame and of the stack, in levels, and how many frames matched."""
    rng, middle = np.random.default_rng(1), len(clean) // 2
    noisy = [(f + rng.normal(0, noise, f.shape)).round().clip(0, 255).astype("u1") for f in clean]
    pixels, count = stack([frame.copy for frame in noisy], middle, region)
    truth = region.cut(clean[middle]).astype(float)
    return region.cut(noisy[middle]) - truth, pixels / 257 - truth, count


def gain(before, after):
    return 10 * np.log10(np.mean(before**2) / np.mean(after**2))


@pytest.mark.parametrize("region", [REGION, Region(0, 0, 200, 160)])
def test_fifteen_shaken_frames_come_near_the_ideal_of_11_8_db(region):
    before, after, count = merged(list(shaken(15)), region)
    assert count == 15
    assert gain(before[10:-10, 10:-10], after[10:-10, 10:-10]) > 10


def test_a_large_region_is_aligned_as_finely(monkeypatch):
    monkeypatch.setattr("unmurk.restoration.stacking._MAX_FOLLOWED_PIXELS", 5000)
    assert gain(*merged(list(shaken(15)), Region(31, 25, 139, 110))[:2]) > 10


def test_flicker_is_no_mismatch():
    frames = [frame * (1.1 if i % 2 else 0.9) for i, frame in enumerate(shaken(9))]
    assert gain(*merged(frames)[:2]) > 8


@pytest.mark.parametrize("tint", [(90, 90, 90), (-25, -25, -25), (40, -20, 0)])
def test_what_passes_in_other_frames_leaves_no_ghost(tint):
    frames = [frame.astype(float) for frame in shaken(9)]
    for frame in frames[:3]:
        frame[60:90, 80:110] += tint
    before, after, _ = merged(frames)
    assert np.abs(after[38:62, 53:77].mean((0, 1))).max() < 1
    assert gain(before, after) > 7


def test_what_only_the_chosen_frame_shows_stays():
    frames = list(shaken(9))
    frames[4][70:76, 90:96] = 230
    assert abs(merged(frames)[1][45:51, 60:66].mean()) < 3


def test_frames_beyond_a_cut_are_left_out():
    frames = [*shaken(6), *[data.coffee()[100:200, 100:300]] * 3]
    before, after, _ = merged(frames)
    assert gain(before, after) > 6.5


def test_a_plate_is_followed_across_a_still_background():
    frames = [SCENE // 3 for _ in range(15)]
    plate = np.full((24, 70, 3), 130, np.uint8)
    cv2.putText(plate, "AB 123", (6, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (90, 90, 90))
    for index, frame in enumerate(frames):
        frame[50 + 2 * index :, 9 * index :][:24, :70] = plate
    before, after, _ = merged(frames, Region(58, 60, 80, 32), noise=20)
    assert gain(before[8:-8, 10:-10], after[8:-8, 10:-10]) > 9


@pytest.mark.parametrize("region", [REGION, Region(199, 159, 1, 1), Region(0, 0, 9, 160)])
@pytest.mark.parametrize("picture", [SCENE, SCENE * 0])
def test_equal_frames_give_that_frame(picture, region):
    assert np.abs(merged([picture] * 3, region, noise=0)[1]).max() < 0.5
