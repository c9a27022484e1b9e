"""--start, --end and --crop, and frames written as photos."""

import json
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from unmurk import Restorer, UnmurkError, restore, restore_files, restore_frames
from unmurk.media import video_reading
from unmurk.media.excerpt import Excerpt, format_time

AS_IT_IS = Restorer(strength=0)
KINDS = {
    "a.mp4": {"options": {"g": "20"}},
    "open-gop.mp4": {"options": {"x264-params": "keyint=20:open-gop=1:scenecut=0:b-adapt=0"}},
    "refresh.mp4": {"options": {"x264-params": "keyint=20:intra-refresh=1"}},
    "refresh.ts": {"options": {"x264-params": "keyint=20:intra-refresh=1"}},
    "edited.mp4": {"options": {"g": "20"}, "stamps": range(-400, 5600, 40)},
    "late.mkv": {"options": {"g": "20"}, "stamps": range(5000, 11000, 40)},
    "a.mpg": {"codec": "mpeg2video", "options": {"bf": "2"}},
    "a.wmv": {"codec": "wmv2"},
    "b-frames.avi": {"codec": "mpeg4", "options": {"bf": "2"}},
    "fragments.mp4": {"options": {"g": "20"}, "container_options": {"movflags": "frag_keyframe"}},
    "a.mkv": {"options": {"g": "20"}},
    "a.ts": {"options": {"g": "20"}},
    "a.flv": {"options": {"g": "20"}},
    "a.avi": {"options": {"g": "20"}},
    "jpeg.avi": {"codec": "mjpeg", "pix_fmt": "yuvj420p"},
    "a.h264": {"options": {"g": "20"}},
    "variable.mp4": {"options": {"g": "20"}, "stamps": [40 * i + i * i // 8 for i in range(150)]},
}


@pytest.fixture(scope="module")
def pictures():
    texture = np.random.default_rng(0).integers(60, 200, (12, 60, 3), np.uint8)
    wide = texture.repeat(4, 0).repeat(4, 1)
    return [np.ascontiguousarray(wide[:, i : i + 64]) for i in range(150)]


@pytest.fixture
def clip(tmp_path, make_video, pictures):
    return make_video(tmp_path / "clip.mp4", pictures, options={"g": "20"})


def frames_of(path, **excerpt):
    return [(f.index, f.time, f.image) for f in restore_frames(path, AS_IT_IS, **excerpt)]


def assert_same(found, wanted):
    assert [frame[:2] for frame in found] == [frame[:2] for frame in wanted]
    assert all(np.array_equal(a[2], b[2]) for a, b in zip(found, wanted, strict=True))


@pytest.mark.parametrize("name", KINDS)
def test_an_excerpt_has_the_frames_numbers_and_times_of_the_whole(
    tmp_path, make_video, pictures, name
):
    path = make_video(tmp_path / name, pictures, **KINDS[name])
    whole = frames_of(path)
    for start, end in [(0, 0.5), (0.1, 1), (2.36, 2.5), (3.2, 3.3), (3.97, 4.41), (5.5, 99)]:
        wanted = [frame for frame in whole if start <= round(frame[1], 3) < end]
        assert_same(frames_of(path, start=start, end=end), wanted)
        shown = [frame for frame in whole if round(frame[1], 3) <= start][-1:] or whole[:1]
        assert_same(frames_of(path, start=start, stack=1), shown)


def test_times_count_on_across_a_reset_of_the_clock(tmp_path, make_video, pictures):
    part = make_video(tmp_path / "part.ts", pictures[:75], options={"g": "20"}).read_bytes()
    (path := tmp_path / "joined.ts").write_bytes(part * 3)
    wanted = [frame for frame in frames_of(path) if 7 <= frame[1] < 7.5]
    assert wanted
    assert_same(frames_of(path, start=7, end=7.5), wanted)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi"])
def test_little_but_the_excerpt_is_decoded(tmp_path, make_video, pictures, monkeypatch, name):
    path, decoded = make_video(tmp_path / name, pictures * 3, **KINDS[name]), []
    monkeypatch.setattr(video_reading, "check_picture", lambda picture, _: decoded.append(picture))
    assert len(list(restore_frames(path, AS_IT_IS, start=10, end=10.2))) == 5
    assert len(decoded) <= 5 + 20 + 12


def test_a_recording_that_broke_off_gives_what_it_has(tmp_path, make_video, pictures, caplog):
    path = make_video(tmp_path / "a.mkv", pictures, options={"g": "20"})
    whole = frames_of(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert_same(frames_of(path, start=1, end=2), whole[25:50])
    assert not caplog.text
    with pytest.raises(UnmurkError, match="cut short"):
        frames_of(path, start=1, end=5.9)
    assert frames_of(path, start=3, stack=80)[0][:2] == (75, 3)
    assert "damaged near that moment" in caplog.text


def make_flash_and_beep(path, codec):
    """Eight seconds that are dark and silent but for the fifth."""
    with av.open(path, "w") as file:
        video = file.add_stream("libx264", 25, {"g": "30"}, width=64, height=48)
        audio = file.add_stream(codec, 48000, layout="mono")
        for index in range(200):
            is_on = 100 <= index < 125
            frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), 200 * is_on, np.uint8))
            frame.pts = index
            wave = np.sin(np.arange(1920, dtype=np.float32)[None] * 0.3272) * is_on / 2
            chunk = av.AudioFrame.from_ndarray(wave, "flt", "mono")
            chunk.rate, chunk.pts = 48000, index * 1920
            file.mux([*video.encode(frame), *audio.encode(chunk)])
        file.mux([*video.encode(None), *audio.encode(None)])
    return path


def lag_and_length_of_sound(path):
    with av.open(path) as file:
        flash = next(f.time for f in file.decode(video=0) if f.to_ndarray(format="gray").max() > 99)
    with av.open(path) as file:
        chunks = [(c.time, np.abs(c.to_ndarray()[0].astype(float))) for c in file.decode(audio=0)]
    times = np.concatenate([time + np.arange(len(wave)) / 48000 for time, wave in chunks])
    levels = np.concatenate([wave for _, wave in chunks])
    return times[np.argmax(levels > levels.max() / 2)] - flash, times[-1] - times[0]


@pytest.mark.parametrize(
    ("name", "codec", "output"),
    [
        ("a.mp4", "aac", "out.mp4"),
        ("a.mp4", "aac", "out.mkv"),
        ("a.mkv", "pcm_s16le", "out.mp4"),
        ("a.ts", "aac", "out.mp4"),
        ("a.mkv", "libopus", "out.webm"),
    ],
)
def test_sound_stays_in_step(tmp_path, read_video, name, codec, output):
    source, out = make_flash_and_beep(tmp_path / name, codec), tmp_path / output
    restore_files(source, out, AS_IT_IS, start=3.33, end=4.53)
    (lag, length), (lag_before, _) = map(lag_and_length_of_sound, (out, source))
    assert lag == pytest.approx(lag_before, abs=0.01)
    assert length == pytest.approx(1.2, abs=0.09)
    video = read_video(out)
    assert len(video.times) == 30
    assert 0 <= video.times[0] < 0.05


def test_chapters_and_subtitles_move_with_the_excerpt(tmp_path, make_video, pictures):
    plain = make_video(tmp_path / "plain.mkv", pictures, subtitles="subrip")
    with av.open(plain) as old, av.open(tmp_path / "a.mkv", "w") as new:
        streams = [new.add_stream_from_template(stream) for stream in old.streams]
        new.set_chapters([
            {"id": i + 1, "start": i, "end": i + 1, "time_base": Fraction(1), "metadata": {}}
            for i in range(6)
        ])  # fmt: skip
        for packet in (packet for packet in old.demux() if packet.size):
            packet.stream = streams[packet.stream_index]
            new.mux(packet)
    restore_files(tmp_path / "a.mkv", tmp_path / "out.mkv", AS_IT_IS, start=0.2, end=2)
    with av.open(tmp_path / "out.mkv") as file:
        ends = [float(chapter["end"] * chapter["time_base"]) for chapter in file.chapters()]
        lines = [(p.pts, p.duration) for p in file.demux(subtitles=0) if p.size]
    assert ends == [0.8, 1.8]
    assert lines == [(0, 100)]


def test_detect_reports_the_sources_times(clip, tmp_path, unmurk):
    found = tmp_path / "found.jsonl"
    assert unmurk("detect", clip, "--start", "0:04", "--end", "4.1", "--json", found).status == 0
    lines = [json.loads(line) for line in found.read_text().splitlines()]
    assert [(line["frame"], line["time"]) for line in lines] == [(100, 4), (101, 4.04), (102, 4.08)]


def test_a_still_is_the_frame_on_screen(clip, tmp_path, unmurk):
    out = tmp_path / "still.png"
    assert unmurk("restore", clip, "--start", "2.03", "--strength", "0", "-o", out).status == 0
    assert np.array_equal(Image.open(out), frames_of(clip)[50][2])


def test_frames_take_the_sources_numbers_and_replace_nothing_unasked(clip, tmp_path, unmurk):
    folder = tmp_path / "frames"
    command = ("restore", clip, "--strength", "0", "-o", folder / "%05d.png")
    assert unmurk(*command, "--start", "2", "--end", "2.1").status == 0
    assert sorted(p.name for p in folder.iterdir()) == ["00050.png", "00051.png", "00052.png"]
    assert np.array_equal(Image.open(folder / "00051.png"), frames_of(clip)[51][2])
    assert "00050.png: already exists" in unmurk(*command, "--start", "2").err
    assert unmurk(*command, "--end", "0.04", "--overwrite").status == 0
    assert len(list(folder.iterdir())) == 4


@pytest.mark.parametrize("crop", [(4, 6, 20, 30), (3, 5, 21, 11)])
@pytest.mark.parametrize("turn", [None, (90,)])
def test_a_crop_is_in_upright_pixels(tmp_path, make_video, read_video, pictures, crop, turn):
    path, (x, y, width, height) = make_video(tmp_path / "a.mp4", pictures[:3], turn=turn), crop
    wanted = [(i, t, image[y : y + height, x : x + width]) for i, t, image in frames_of(path)]
    assert_same(frames_of(path, crop=crop), wanted)
    restore_files(path, tmp_path / "out.mp4", AS_IT_IS, crop=crop)
    written = read_video(tmp_path / "out.mp4").pictures[0]
    assert written.shape == (height + height % 2, width + width % 2, 3)
    assert np.abs(written[:height, :width].mean(2) - wanted[0][2].mean(2)).mean() < 9


def test_a_photo_is_cropped_even_if_it_needs_nothing_else(tmp_path, pictures):
    Image.fromarray(pictures[0]).save(tmp_path / "a.png")
    restore_files(tmp_path / "a.png", tmp_path / "b.png", AS_IT_IS, crop="1,2,30,20")
    assert np.array_equal(Image.open(tmp_path / "b.png"), pictures[0][2:22, 1:31])


def test_a_picture_in_memory_is_cropped_as_its_file_is(tmp_path, scenes):
    (image := Image.fromarray(scenes.night)).save(path := tmp_path / "a.png")
    ((_, _, plain),), crop = frames_of(path, crop="9,8,50,40"), (9, 8, 50, 40)
    (wanted,) = restore_frames(path, crop=crop)
    assert wanted.image.mean() > 2 * plain.mean()
    for given in (image, path, scenes.night):
        assert np.array_equal(restore(given, crop=crop), wanted.image)


@pytest.mark.parametrize("other", [{"start": 1}, {"end": 2}, {"crop": "0,0,32,32"}, {"end": None}])
def test_a_kept_output_never_passes_for_another_excerpt(clip, tmp_path, other):
    folder, out = tmp_path / "clips", tmp_path / "out"
    folder.mkdir()
    clip.rename(folder / "clip.mp4")
    assert restore_files(folder, out, AS_IT_IS, end=1.5)[0].kept == 0
    first = (out / "clip.mp4").read_bytes()
    assert restore_files(folder, out, AS_IT_IS, end="0:01.5")[0].kept == 1
    assert restore_files(folder, out, AS_IT_IS, **{"end": 1.5} | other)[0].kept == 0
    assert (
        (out / "clip.unmurk-earlier.mp4").read_bytes() == first != (out / "clip.mp4").read_bytes()
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--start 9", "clip.mp4: ends at 0:06, so it has no frame at 0:09"),
        ("--start 6 -o still.png", "ends at 0:06"),
        ("--start 1.01 --end 1.02", "no frame begins"),
        ("--start 2 --end 1", "end must be later"),
        ("--start nan", "start must be a time"),
        ("--end 1:75", "end must be a time"),
        ("--crop 1,2,3", "crop must be X,Y,W,H"),
        ("--crop 0,0,0,5", "crop must be X,Y,W,H"),
        ("--crop 60,0,8,8", "reaches outside its 64×48 pixels"),
        ("--stack 0", "from 1 to 100"),
        ("--stack 5 -o out.mp4", "--stack makes one picture"),
        ("--stack 5 -o %d.png", "--stack makes one picture"),
    ],
)
def test_what_cannot_be_done_is_refused(clip, tmp_path, unmurk, options, message):
    result = unmurk("restore", clip, "--strength", "0", *options.split())
    assert result.status != 0
    assert message in result.err
    assert list(tmp_path.iterdir()) == [clip]


@pytest.mark.parametrize("text", ["0:00", "0:12.5", "12:00", "1:00:02.25"])
def test_a_time_is_written_as_it_is_read(text):
    assert format_time(Excerpt.parse(text).start) == text


@pytest.mark.parametrize("start", [0, 0.3, 0.56])
def test_a_stack_is_clearer_than_its_frame(tmp_path, make_video, scenes, start):
    pictures = [scenes.darken(np.roll(scenes.day, i, 1), 0.2, 4, seed=i) for i in range(15)]
    path, crop = make_video(tmp_path / "a.mp4", pictures), (20, 10, 90, 70)
    ((index, time, one),) = frames_of(path, start=start, crop=crop, stack=1)
    ((*place, merged),) = frames_of(path, start=start, crop=crop, stack=15)
    assert place == [index, time]
    truth = np.roll(scenes.day, index, 1)[10:80, 20:110] * 0.2
    assert np.std(merged - truth) < np.std(one - truth) / 1.6
    (restored,) = restore_frames(path, start=start, crop=crop, stack=15)
    assert restored.image.dtype == np.uint8
    assert restored.image.mean() > 1.5 * merged.mean()
