"""Recordings as cameras make them: joined, with clocks that jump and sound that changes."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

WRAP = 2**33 / 90_000


def segment(*, start=1, seconds=2, sound="aac", rate=48000, layout="mono", level=16):
    """The bytes of a transport stream that flashes and beeps in the middle of every two seconds."""
    with av.open("segment.ts", "w") as file:
        video = file.add_stream("libx264", 25, {"preset": "veryfast"})
        video.codec_context.width, video.codec_context.height = 32, 32
        audio = file.add_stream(sound, rate, layout=layout) if sound else None
        for index in range(25 * seconds):
            is_flash = index % 50 == 25
            frame = av.VideoFrame.from_ndarray(np.full((32, 32, 3), level + 230 * is_flash, "u1"))
            frame.pts, frame.time_base = round(25 * start) + index, Fraction(1, 25)
            file.mux(video.encode(frame))
            if audio:
                wave = np.sin(np.arange(rate // 25, dtype="f4") / 8)[None] * 0.8 * is_flash
                chunk = av.AudioFrame.from_ndarray(wave, "flt", "mono")
                chunk.rate, chunk.pts = rate, frame.pts * rate // 25
                file.mux(audio.encode(chunk))
        file.mux(video.encode(None) + (audio.encode(None) if audio else []))
    return Path("segment.ts").read_bytes()


def beeps(path, *, by_counting=False):
    """When each begins: by the timestamps, or as a player hears it that only counts samples."""
    found, clock = [], None
    with av.open(path) as file:
        for sound in file.decode(audio=0):
            clock = clock if by_counting and clock is not None else sound.time
            loud = np.flatnonzero(np.abs(sound.to_ndarray()).max(0) > 0.2)
            if len(loud) and (not found or clock - found[-1] > 0.5):
                found.append(clock + loud[0] / sound.rate)
            clock += sound.samples / sound.rate
    return found


def check_in_time(video, heard, *, seconds, beeping):
    times = np.array(video.times)
    assert times - times[0] == pytest.approx(np.arange(25 * seconds) / 25, abs=0.002)
    assert times[0] < 0.1
    assert heard == pytest.approx(times[0] + np.array(beeping), abs=0.03)


MODES = pytest.mark.parametrize(
    "mode", [("--strength", 0), ("--mode", "lowlight")], ids=["copy", "encode"]
)


@MODES
@pytest.mark.parametrize("sound", ["aac", "mp2"])
def test_sound_stays_in_time_through_many_joins(unmurk, read_video, sound, mode):
    Path("a.ts").write_bytes(segment(sound=sound) * 12)
    assert unmurk("restore", "a.ts", "-o", "b.mp4", *mode).status == 0
    for heard in (beeps("b.mp4"), beeps("b.mp4", by_counting=True)):
        check_in_time(read_video("b.mp4"), heard, seconds=24, beeping=range(1, 24, 2))


@pytest.mark.parametrize(
    "starts",
    [(100, 1), (1, 3600), (WRAP - 3, WRAP - 1, WRAP + 1), (50, 7, 9, 90_000, 2)],
    ids=["reset", "jump", "wrap", "all"],
)
@pytest.mark.parametrize("output", ["b.mp4", "b.mkv"])
def test_the_clock_may_wrap_reset_and_jump(unmurk, read_video, starts, output):
    Path("a.ts").write_bytes(b"".join(segment(start=start) for start in starts))
    assert unmurk("restore", "a.ts", "-o", output, "--strength", 0).status == 0
    seconds = 2 * len(starts)
    check_in_time(read_video(output), beeps(output), seconds=seconds, beeping=range(1, seconds, 2))


def test_a_pause_is_kept_if_it_is_short_or_the_container_cannot_jump(
    unmurk, make_video, read_video, scenes
):
    for name, pause in (("a.ts", 5), ("a.mkv", 600)):
        stamps = [0, 40, 80, 1000 * pause, 1000 * pause + 40]
        make_video(name, [scenes.night] * 5, stamps=stamps, options={"bf": "0"})
        assert unmurk("restore", name, "-o", f"{pause}.mp4").status == 0
        assert read_video(f"{pause}.mp4").times == pytest.approx(np.array(stamps) / 1000)


@pytest.mark.parametrize("sound", ["aac", "mp2", "ac3"])
def test_sound_may_be_only_in_the_middle(unmurk, read_video, sound):
    silent = segment(seconds=12, sound=None)
    Path("a.ts").write_bytes(silent + segment(sound=sound) + silent)
    assert unmurk("restore", "a.ts", "-o", "b.mp4", "--strength", 0).status == 0
    check_in_time(read_video("b.mp4"), beeps("b.mp4"), seconds=26, beeping=[13])


@pytest.mark.parametrize("sound", ["aac", "mp2", "ac3"])
@pytest.mark.parametrize("change", [{"rate": 32000}, {"layout": "stereo"}])
def test_sound_may_change_its_rate_or_layout(unmurk, read_video, sound, change):
    usual = segment(sound=sound)
    Path("a.ts").write_bytes(usual + segment(sound=sound, **change) + usual)
    assert unmurk("restore", "a.ts", "-o", "b.mp4", "--strength", 0).status == 0
    heard = beeps("b.mp4", by_counting=True)
    check_in_time(read_video("b.mp4"), heard, seconds=6, beeping=[1, 3, 5])


def test_sound_that_changes_its_codec_costs_that_part_and_a_warning(unmurk, read_video):
    Path("a.ts").write_bytes(segment() + segment(sound="mp2") + segment())
    done = unmurk("restore", "a.ts", "-o", "b.mp4", "--strength", 0)
    assert done.status == 0 and "written without damaged parts of sound track 1" in done.err
    check_in_time(read_video("b.mp4"), beeps("b.mp4"), seconds=6, beeping=[1, 5])


def test_interlaced_video_may_change_its_size(unmurk, make_video, read_video, scenes):
    parts = (scenes.night, scenes.night[:48, :64])
    made = (make_video(Path("a.ts"), [p] * 6, options={"x264-params": "tff=1"}) for p in parts)
    Path("b.ts").write_bytes(b"".join(path.read_bytes() for path in made))
    assert unmurk("restore", "b.ts", "-o", "c.mp4").status == 0
    result = read_video("c.mp4")
    assert result.times == pytest.approx(np.arange(12) / 25)
    assert {picture.shape for picture in result.pictures} == {scenes.night.shape}
