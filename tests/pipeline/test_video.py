import subprocess
import sys
import threading
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

import unmurk as library
from unmurk.cli import running

BARS = np.array([[200, 40, 40], [40, 180, 60], [50, 60, 210], [9, 9, 9], [235, 235, 235]], np.uint8)


def bars(height=48, width=80):
    return np.ascontiguousarray(np.broadcast_to(BARS[np.arange(width) // 16], (height, width, 3)))


def bar_colours(picture):
    return picture[20, 8::16].astype(int)


def noise(count):
    return list(np.random.default_rng(0).integers(0, 40, (count, 48, 64, 3), np.uint8))


def packets(path, kind):
    with av.open(path) as file:
        return [bytes(packet) for packet in file.demux(**{kind: 0}) if packet.size]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("film.mp4", {"rate": Fraction(24000, 1001)}),
        ("variable.mp4", {"stamps": [0, 33, 66, 200, 210, 700, 733, 1500]}),
        ("variable.mkv", {"stamps": [0, 33, 66, 200, 210, 700, 733, 1500]}),
        ("late.ts", {"stamps": list(range(5000, 5320, 40))}),
        ("clip.webm", {"codec": "libvpx-vp9"}),
        ("dashcam.AVI", {"codec": "mjpeg", "pix_fmt": "yuvj420p"}),
    ],
)
def test_every_frame_keeps_its_time(unmurk, make_video, read_video, scenes, name, options):
    source = read_video(make_video(name, [scenes.night] * 8, **options))
    assert unmurk("restore", name).status == 0
    result = read_video(f"{Path(name).stem}-restored.mp4")
    assert result.times == pytest.approx([t - source.times[0] for t in source.times], abs=1e-5)
    assert result.pictures[-1].mean() > 3 * scenes.night.mean()
    assert (result.codec, result.first.format.name) == ("h264", "yuv420p")
    content = Path(f"{Path(name).stem}-restored.mp4").read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")


@pytest.mark.parametrize("name", ["no-times.h264", "decoding-times.avi", "joined.ts"])
def test_missing_and_jumping_times_are_mended(unmurk, make_video, read_video, name):
    make_video(name, noise(12), options={"bf": "3", "b_strategy": "0"})
    if name == "joined.ts":
        Path(name).write_bytes(Path(name).read_bytes() * 2)
    assert unmurk("restore", name, "-o", "out.mp4").status == 0
    count = 24 if name == "joined.ts" else 12
    assert read_video("out.mp4").times == pytest.approx(np.arange(count) / 25, abs=1e-4)


@pytest.mark.parametrize(
    ("source", "sound", "output", "converted_to"),
    [
        ("a.mp4", "aac", "b.mp4", None),
        ("a.ts", "libmp3lame", "b.mp4", None),
        ("a.mov", "pcm_s16le", "b.mkv", None),
        ("a.mkv", "libopus", "b.webm", None),
        ("a.avi", "pcm_s16le", "b.mp4", "aac"),
        ("a.mov", "pcm_mulaw", "b.mp4", "aac"),
        ("a.mp4", "aac", "b.webm", "opus"),
    ],
)
def test_sound_is_copied_or_converted(unmurk, make_video, source, sound, output, converted_to):
    make_video(source, noise(25), sound=sound, options={"bf": "0"})
    done = unmurk("restore", source, "-o", output)
    assert done.status == 0
    if converted_to:
        assert f"is converted to {converted_to}" in done.err
    else:
        assert packets(output, "audio") == packets(source, "audio")
    with av.open(output) as file:
        assert source == "a.avi" or file.streams.audio[0].language == "fin"
        sounds = list(file.decode(audio=0))
    assert sounds[0].time == pytest.approx(0, abs=0.03)
    assert sum(sound.samples / sound.rate for sound in sounds) == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("output", ["b.mkv", "b.mp4", "b.webm"])
def test_subtitles_are_copied_or_converted(unmurk, make_video, output):
    make_video("a.mkv", noise(12), subtitles="subrip")
    done = unmurk("restore", "a.mkv", "-o", output)
    assert ("converted" in done.err) == (output != "b.mkv")
    with av.open(output) as file:
        (line,) = (p for p in file.demux(subtitles=0) if "Hyvää yötä".encode() in bytes(p))
        assert (line.pts * line.time_base, line.duration * line.time_base) == (
            Fraction(1, 10),
            Fraction(2, 10),
        )


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("mirrored", [False, True])
def test_phone_video_comes_upright(unmurk, make_video, read_video, scenes, degrees, mirrored):
    make_video("a.mp4", [scenes.day] * 2, turn=(degrees, mirrored))
    upright = np.rot90(scenes.day, degrees // 90)[:, :: -1 if mirrored else 1]
    assert unmurk("restore", "a.mp4", "-o", "b.mp4", "--strength", 0).status == 0
    result = read_video("b.mp4")
    assert result.first.rotation == 0
    assert np.abs(result.pictures[0] - upright.astype(int)).mean() < 8


def test_odd_sizes_and_wide_pixels_play_as_they_should(unmurk, make_video, read_video):
    tags = {"sample_aspect_ratio": Fraction(4, 3)}
    make_video("a.mp4", [bars(47, 79)] * 2, pix_fmt="yuv444p", tags=tags)
    assert "padded to 80×48" in unmurk("restore", "a.mp4", "-o", "b.mp4", "--strength", 0).err
    result = read_video("b.mp4")
    assert (result.first.format.name, result.aspect) == ("yuv420p", Fraction(4, 3))
    assert np.abs(bar_colours(result.pictures[0]) - BARS).max() <= 4


@pytest.mark.parametrize("matrix", [1, 6, 9])
@pytest.mark.parametrize("color_range", [1, 2])
@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv422p", "yuv420p10le"])
def test_colours_are_kept(unmurk, make_video, read_video, matrix, color_range, pix_fmt):
    tags = {"colorspace": matrix, "color_range": color_range}
    make_video("a.mp4", [bars()] * 2, pix_fmt=pix_fmt, tags=tags)
    image = next(library.restore_frames("a.mp4", library.Restorer(strength=0))).image
    assert image.dtype == (np.uint16 if "10" in pix_fmt else np.uint8)
    assert np.abs(bar_colours(image) / (np.iinfo(image.dtype).max / 255) - BARS).max() <= 2
    assert unmurk("restore", "a.mp4", "-o", "b.mp4", "--strength", 0).status == 0
    assert np.abs(bar_colours(read_video("b.mp4").pictures[0]) - BARS).max() <= 4


@pytest.mark.parametrize(("curve", "name", "grey_card"), [(16, "PQ", 0.38), (18, "HLG", 0.38)])
def test_hdr_is_tone_mapped(unmurk, make_video, read_video, curve, name, grey_card):
    """ITU-R BT.2408 puts an 18% grey card at 38% of either signal."""
    levels = np.array([0, grey_card, 0.6, 0.75, 0.9])
    picture = (levels[np.arange(80) // 16, None] * np.full((48, 1, 3), 65535)).astype(np.uint16)
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": curve}
    make_video("a.mp4", [picture] * 2, pix_fmt="yuv420p10le", tags=tags)
    assert f"HDR ({name})" in unmurk("restore", "a.mp4", "-o", "b.mp4", "--strength", 0).err
    result = read_video("b.mp4")
    greys = bar_colours(result.pictures[0])
    assert (result.first.color_trc, result.first.color_primaries) == (1, 1)
    assert np.ptp(greys, axis=1).max() <= 2
    assert greys[0, 0] <= 1 and 100 < greys[1, 0] < 120 and (np.diff(greys[:, 0]) > 0).all()


def test_an_unknown_colour_space_is_refused_by_name(unmurk, make_video):
    make_video("a.mp4", [bars()] * 2, tags={"colorspace": 14})
    done = unmurk("restore", "a.mp4")
    assert done.status == 1 and "a.mp4: video in the ICtCp" in done.err


def test_interlaced_video_loses_its_combs(unmurk, make_video, read_video):
    pictures = np.full((6, 64, 128, 3), 30, np.uint8)
    for index, picture in enumerate(pictures):
        picture[::2, 16 * index : 16 * index + 8] = 220
        picture[1::2, 16 * index + 8 : 16 * index + 16] = 220
    make_video("a.ts", list(pictures), options={"x264-params": "tff=1"})
    assert unmurk("restore", "a.ts", "-o", "b.mp4", "--strength", 0).status == 0
    result = read_video("b.mp4")
    assert result.times == pytest.approx(np.arange(6) / 25)
    assert np.abs(np.diff(result.pictures[3][8:-8].astype(int), axis=0)).mean() < 3


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_truncated_source_leaves_a_marked_playable_file(unmurk, make_video, read_video, name):
    options = {"movflags": "faststart"} if name == "a.mp4" else {}
    make_video(name, noise(60), container_options=options)
    Path(name).write_bytes(Path(name).read_bytes()[: Path(name).stat().st_size // 2])
    done = unmurk("restore", name, "-o", "out/b.mp4")
    assert done.status == 1 and f"{name}: cut short" in done.err
    assert [path.name for path in Path("out").iterdir()] == ["b.unmurk-partial.mp4"]
    assert 15 < len(read_video("out/b.unmurk-partial.mp4").times) < 40


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "empty"), (b"text" * 99, "not a video"), (b"\0\0\0\x14ftypisom" * 2, "cut short")],
)
def test_a_bad_video_gets_one_line(unmurk, content, cause):
    Path("a.mp4").write_bytes(content)
    done = unmurk("restore", "a.mp4")
    assert done.status == 1 and done.err.startswith("error: a.mp4: ") and cause in done.err
    assert done.err.count("\n") == 1 and len(list(Path().iterdir())) == 1


def test_a_tag_that_is_not_utf8_is_kept(unmurk, make_video, scenes):
    clip = make_video(Path("a.mkv"), [scenes.night] * 3, sound="aac")
    clip.write_bytes(clip.read_bytes().replace(b"\x83fin", b"\x83f\xe9n"))
    assert unmurk("restore", clip, "-o", "b.mkv").status == 0
    assert b"f\xe9n" in Path("b.mkv").read_bytes()


def test_ctrl_c_leaves_a_partial_file_and_a_second_run_finishes(
    unmurk, make_video, read_video, monkeypatch
):
    def interrupt(_, frame):
        if frame.index == 10:
            raise KeyboardInterrupt

    make_video("a.mp4", noise(40), sound="aac")
    threads = set(threading.enumerate())
    with monkeypatch.context() as patch:
        patch.setattr(running._Progress, "write", interrupt)
        assert unmurk("restore", "a.mp4", "-o", "out/b.mp4").status == 130
    assert not [t for t in set(threading.enumerate()) - threads if "produce" in t.name]
    assert len(read_video("out/b.unmurk-partial.mp4").times) == 10
    assert unmurk("restore", "a.mp4", "-o", "out/b.mp4").status == 0
    assert [path.name for path in Path("out").iterdir()] == ["b.mp4"]
    assert len(read_video("out/b.mp4").times) == 40


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
@pytest.mark.parametrize("options", ["", "--strength 0", "--strength 0 --strip"])
def test_a_full_disk_leaves_no_file(unmurk, make_video, options):
    make_video("a.mp4", noise(100))
    assert unmurk("restore", "a.mp4").status == 0  # Compiled code cannot be cached under the limit.
    limited = f'ulimit -f 8; exec "$0" -m unmurk restore a.mp4 -o out/b.mp4 {options}'
    done = subprocess.run(["sh", "-c", limited, sys.executable], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.endswith("error: out/b.mp4: cannot write: File too large\n")
    assert not list(Path("out").iterdir())


def test_a_program_may_end_in_the_middle_of_a_video(tmp_path, make_video):
    program = (
        "import atexit, sys, threading, unmurk;"
        "atexit.register(lambda: print(threading.active_count()));"
        "results = unmurk.restore_frames(sys.argv[1], unmurk.Restorer(strength=0)); next(results)"
    )
    command = [sys.executable, "-c", program, make_video(tmp_path / "a.mp4", noise(60))]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, "1\n", "")


def test_frames_are_not_decoded_far_ahead_of_their_use(tmp_path, make_video, monkeypatch):
    from unmurk.media import video_reading

    decoded = []
    check = video_reading.check_picture
    monkeypatch.setattr(video_reading, "check_picture", lambda *a: decoded.append(check(*a)))
    for result in library.restore_frames(make_video(tmp_path / "a.mp4", noise(60))):
        threading.Event().wait(0.003)
        assert len(decoded) <= result.index + 9
    assert result.index == 59
