import numpy as np
import pytest

from unmurk import Condition, Restorer
from unmurk.image.conversion import convert
from unmurk.image.formats import ColourMatrix, Format
from unmurk.restoration.temporal import SceneWatcher, VideoRestorer
from unmurk.restoration.temporal_denoising import TemporalDenoiser


def restore_video(pictures, restorer=None):
    watch, restore = SceneWatcher(), VideoRestorer(restorer or Restorer())
    for index, picture in enumerate(pictures):
        restored = restore(picture, watch(picture, index / 25))
        yield picture if restored is None else restored


def brightness(pictures):
    """Of the part that is far from the lamp."""
    return np.array([picture[48:, 64:].mean() for picture in pictures])


def with_lamp(picture):
    lit = picture.copy()
    lit[:32, :40] = 255
    return lit


@pytest.mark.parametrize("kind", ["dark", "hazy"])
@pytest.mark.parametrize("period", [1, 12])
def test_a_blinking_light_does_not_move_the_rest(scenes, kind, period):
    scene = scenes.night if kind == "dark" else scenes.fog(scenes.day)
    pictures = [with_lamp(scene) if index // period % 2 else scene for index in range(60)]
    steady = brightness(restore_video(pictures))
    assert abs(steady[0] - brightness([scene])[0]) > 10
    assert np.abs(np.diff(steady)).max() < 0.5


def test_a_cut_starts_afresh(scenes):
    shots = [scenes.night, scenes.day, scenes.darken(scenes.other, 0.06), scenes.night]
    pictures = [shot for shot in shots for _ in range(5)]
    for shot, first in zip(shots, list(restore_video(pictures))[::5], strict=True):
        assert np.abs(first - Restorer()(shot).astype(int)).max() <= 1


def test_a_doubtful_haze_is_cleared_as_gently_as_in_a_photo(scenes, monkeypatch):
    doubtful, fog = Condition(0, 0.6), scenes.fog(scenes.day)
    monkeypatch.setattr("unmurk.restoration.temporal.assess", lambda _: doubtful)
    gentle, full = (
        Restorer().report(fog, condition=each).pixels for each in (doubtful, Condition(0, 1))
    )
    assert np.abs(gentle - full.astype(int)).max() > 5
    for frame in restore_video([fog] * 3):
        assert np.abs(frame - gentle.astype(int)).max() <= 1


def test_dusk_is_followed_without_a_jump(scenes):
    gains = [*np.geomspace(1, 0.1, 200), *[0.1] * 60]
    levels = brightness(restore_video(scenes.darken(scenes.day, gain, 0.5) for gain in gains))
    assert np.abs(np.diff(levels)).max() < 3
    alone = Restorer()(scenes.darken(scenes.day, 0.1, 0.5))
    assert levels[-1] == pytest.approx(brightness([alone])[0], abs=5)


VIDEO = Format("uint8", ColourMatrix(0.2126, 0.0722, full_range=False))


@pytest.fixture(params=[Format(), Format("uint16"), VIDEO], ids=str)
def denoised(request):
    """Gives the last frame's error in levels, before and after."""

    def levels(picture):
        return convert(picture, Format("float32")) * 255

    def run(clean, noise=3, seed=0):
        denoise, rng = TemporalDenoiser(), np.random.default_rng(seed)
        for picture in clean:
            noisy = np.float32(picture + rng.normal(0, noise, picture.shape)) / 255
            noisy = convert(noisy, request.param)
            result = denoise(noisy)
        truth = levels(convert(np.float32(picture) / 255, request.param._replace(dtype="uint16")))
        return levels(noisy) - truth, levels(result) - truth

    return run


def test_a_still_scene_loses_most_of_its_noise(scenes, denoised):
    before, after = denoised([scenes.night + 10.0] * 15)
    assert after.std() < 0.45 * before.std()
    assert abs(after.mean()) < 0.1


def test_noise_that_a_codec_has_made_patchy_is_reduced_too(
    scenes, make_video, read_video, tmp_path
):
    wall = np.full((192, 256, 1), 20.0)
    noisy = [scenes.darken(wall, 1, 2.5, seed).repeat(3, axis=2) for seed in range(16)]
    pictures = read_video(make_video(tmp_path / "a.mp4", noisy, options={"crf": "18"})).pictures
    denoise = TemporalDenoiser()
    results = [denoise(picture) / 257 for picture in pictures]
    assert np.std(results[8:]) < 0.6 * np.std(pictures[8:])


@pytest.mark.parametrize(("side", "contrast"), [(24, 40), (24, 4), (3, 40)])
def test_a_moving_thing_leaves_no_ghost(scenes, denoised, side, contrast):
    clean = np.stack([scenes.night + 10.0] * 14)
    for index, picture in enumerate(clean):
        picture[36 : 36 + side, 6 * index : 6 * index + side] += contrast
    after = np.mean([denoised(clean, seed=seed)[1] for seed in range(4)], 0)
    trail = after[36 : 36 + side, 6 * 12 : 6 * 12 + min(side, 6)]
    assert abs(trail.mean()) < (0.6 if side > 3 else 2)


def test_a_thing_that_differs_only_in_colour_leaves_no_ghost(scenes, denoised):
    clean = np.stack([scenes.night + 20.0] * 14)
    for index, picture in enumerate(clean):
        picture[36:60, 6 * index : 6 * index + 24] += (8, -2.4, 0)
    after = np.mean([denoised(clean, seed=seed)[1] for seed in range(4)], 0)
    assert abs(after[36:60, 6 * 12 : 6 * 13, 0].mean()) < 1.2


@pytest.mark.parametrize("speed", [1, 5])
def test_a_moving_camera_is_not_smeared(scenes, denoised, speed):
    clean = [np.roll(scenes.day * 0.2 + 10, speed * index, 1) for index in range(15)]
    before, after = denoised(clean, noise=2)
    assert after.std() <= before.std()


@pytest.mark.parametrize("noise", [0, 1, 3])
def test_a_frame_is_exposed_like_the_same_picture_as_a_photo(scenes, noise):
    frame = convert(scenes.darken(scenes.day, 0.12, noise), VIDEO)
    photo = convert(frame, Format())
    as_video = VideoRestorer(Restorer())(frame, SceneWatcher()(photo, 0), Format())
    assert as_video.mean() == pytest.approx(Restorer()(photo).mean(), abs=3)
