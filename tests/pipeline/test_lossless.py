"""--lossless, compared sample by sample."""

import av
import numpy as np
import pytest

from unmurk import Restorer, UnmurkError, restore_files, restore_frames
from unmurk.media.colour import planes_of

AS_IT_IS = Restorer(strength=0)


def decoded(path):
    with av.open(path) as file:
        return list(file.decode(video=0))


def images(path, restorer=AS_IT_IS, **excerpt):
    return np.stack([frame.image for frame in restore_frames(path, restorer, **excerpt)])


@pytest.fixture
def make_clip(tmp_path, make_video, scenes):
    def make(pix_fmt, picture=scenes.day, **options):
        pictures = [np.roll(picture, i, 1).astype(np.uint16) * 257 for i in range(4)]
        codec = "libx264" if pix_fmt in ("yuv420p", "yuvj420p") else "ffv1"
        return make_video(tmp_path / "a.mp4", pictures, codec=codec, pix_fmt=pix_fmt, **options)

    return make


@pytest.mark.parametrize("output", ["b.mp4", "b.mkv"])
@pytest.mark.parametrize(
    "pix_fmt", ["yuv420p", "yuvj420p", "yuv422p10le", "yuv444p12le", "gray16le", "gbrp10le"]
)
def test_unchanged_frames_keep_every_sample(make_clip, tmp_path, pix_fmt, output):
    source = make_clip(pix_fmt)
    restore_files(source, tmp_path / output, AS_IT_IS, start=0.04, lossless=True)
    for old, new in zip(decoded(source)[1:], decoded(tmp_path / output), strict=True):
        assert new.format.name.replace("j", "") == pix_fmt.replace("j", "")
        assert all(map(np.array_equal, planes_of(old), planes_of(new)))
    assert images(tmp_path / output).mean() == pytest.approx(images(source)[1:].mean(), rel=0.002)


@pytest.mark.parametrize("crop", [None, (2, 4, 30, 20), (3, 5, 31, 17)])
@pytest.mark.parametrize("output", ["b.mp4", "b.webm"])
def test_turning_and_cropping_lose_nothing(make_clip, tmp_path, crop, output):
    source = make_clip("yuv420p", turn=(90,))
    restore_files(source, tmp_path / output, AS_IT_IS, end=1, crop=crop, lossless=True)
    wanted = images(source, crop=crop).astype(int)
    assert np.abs(images(tmp_path / output) - wanted).max() <= 1


@pytest.mark.parametrize(("pix_fmt", "error"), [("yuv444p10le", 0.004), ("bgr0", 0)])
def test_restored_frames_keep_their_depth(make_clip, tmp_path, scenes, pix_fmt, error):
    source = make_clip(pix_fmt, scenes.night)
    (outcome,) = restore_files(source, tmp_path / "b.mp4", lossless=True)
    assert outcome.is_changed
    assert decoded(tmp_path / "b.mp4")[0].format.name == pix_fmt
    wanted = images(source, Restorer())
    difference = np.abs(images(tmp_path / "b.mp4") - wanted.astype(int))
    assert np.quantile(difference, 0.999) <= error * np.iinfo(wanted.dtype).max


def test_a_container_that_cannot_hold_the_depth_is_refused(make_clip, tmp_path):
    with pytest.raises(UnmurkError, match=r"yuv444p16le losslessly; use \.mkv"):
        restore_files(make_clip("yuv444p16le"), tmp_path / "b.webm", AS_IT_IS, end=1, lossless=True)
    assert not list(tmp_path.glob("*.webm"))
