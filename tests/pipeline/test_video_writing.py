"""What a written video keeps: its streams if it needs nothing, its tags, and its frames so far."""

import io
import signal
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

import unmurk as library
from unmurk.media.video_encoding import VideoEncoder
from unmurk.media.video_reading import VideoReader
from unmurk.media.video_writing import write_video

PHONE = {
    "com.apple.quicktime.location.ISO6709": "+10.0000+020.0000/",
    "com.apple.quicktime.make": "Acme",
    "com.apple.quicktime.creationdate": "2020-01-02T03:04:05+0100",
    "creation_time": "2020-01-02T02:04:05.000000Z",
    "title": "Harbour",
}
KEYED = {"movflags": "use_metadata_tags"}
X265 = {"codec": "libx265", "options": {"x265-params": "log-level=0", "preset": "ultrafast"}}


def moving(picture, count):
    return [np.roll(picture, index, axis=1) for index in range(count)]


def packets(path, **which):
    with av.open(path) as file:
        return [bytes(packet) for packet in file.demux(**which) if packet.size]


def test_a_clip_that_needs_nothing_is_the_same_file(unmurk, make_video, scenes):
    make_video("a.mp4", moving(scenes.day, 9), sound="aac", turn=(90, False))
    assert "left as it is" in unmurk("restore", "a.mp4", "-o", "b.mp4").out
    assert Path("b.mp4").read_bytes() == Path("a.mp4").read_bytes()


@pytest.mark.parametrize("strip", [False, True])
@pytest.mark.parametrize(
    ("source", "output", "options"),
    [
        ("a.mov", "b.mp4", {"turn": (90, False), "tags": {"sample_aspect_ratio": Fraction(4, 3)}}),
        ("a.mkv", "b.mp4", {"stamps": [0, 33, 66, 200, 210, 700, 733, 900, 950]}),
        ("a.ts", "b.mov", {}),
        ("a.mov", "b.mp4", X265),
        ("a.mp4", "b.mkv", X265),
        ("a.avi", "b.mp4", {"options": {"bf": "0"}}),
        ("a.mkv", "b.webm", {"codec": "libvpx-vp9"}),
    ],
)
def test_its_picture_is_copied_into_another_container(
    tmp_path, make_video, read_video, scenes, source, output, options, strip
):
    before = read_video(make_video(tmp_path / source, moving(scenes.day, 9), **options))
    assert rewrite(tmp_path / source, tmp_path / output, strip=strip).is_copy
    after = read_video(tmp_path / output)
    assert np.array_equal(after.pictures, before.pictures)
    assert (after.first.rotation, after.aspect or 1) == (before.first.rotation, before.aspect or 1)
    if source != "a.avi":
        assert after.times == pytest.approx(np.array(before.times) - before.times[0], abs=1e-3)


def rewrite(source, output, *, changed_from=None, **options):
    with (
        closing(VideoReader.from_file(source)) as reader,
        write_video(output, reader, **options) as writer,
    ):
        for frame in reader:
            is_changed = changed_from is not None and frame.index >= changed_from
            writer.write(frame, 255 - frame.rgb() if is_changed else None)
    return writer


@pytest.mark.parametrize(("output", "is_copy"), [("b.mp4", True), ("b.mkv", False)])
def test_frames_that_were_trimmed_off_stay_hidden(
    tmp_path, make_video, read_video, scenes, output, is_copy
):
    stamps = list(range(-200, 200, 40))  # The muxer hides the first five by an edit list.
    source = make_video(tmp_path / "a.mov", moving(scenes.day, 10), stamps=stamps)
    assert rewrite(source, tmp_path / output).is_copy == is_copy
    assert read_video(tmp_path / output).times == pytest.approx(np.arange(5) / 25)


def test_a_codec_that_players_do_not_expect_is_encoded(tmp_path, make_video, read_video, scenes):
    source = make_video(tmp_path / "a.avi", [scenes.day] * 3, codec="mjpeg", pix_fmt="yuvj420p")
    assert not rewrite(source, tmp_path / "b.mp4").is_copy
    result = read_video(tmp_path / "b.mp4")
    assert (result.codec, len(result.times)) == ("h264", 3)


def test_a_clip_that_turns_dark_near_its_end_is_whole(unmurk, make_video, read_video, scenes):
    day = moving(scenes.day, 40)
    make_video("a.mp4", day + [scenes.darken(scenes.other)] * 4, sound="aac")
    assert "restored" in unmurk("restore", "a.mp4", "-o", "b.mp4").out
    result = read_video("b.mp4")
    assert result.times == pytest.approx(np.arange(44) / 25)
    assert np.abs(np.array(result.pictures[:40], int) - day).mean(axis=(1, 2, 3)).max() < 8
    assert result.pictures[-1].mean() > 3 * scenes.darken(scenes.other).mean()
    assert packets("b.mp4", audio=0) == packets("a.mp4", audio=0)


def test_a_clip_that_is_changed_from_its_start_is_read_once(
    tmp_path, make_video, scenes, monkeypatch
):
    source = make_video(tmp_path / "a.mp4", [scenes.day] * 5, sound="aac")
    monkeypatch.delattr(VideoReader, "reopen")
    assert rewrite(source, tmp_path / "b.mp4", changed_from=0).frame_count == 5


@pytest.mark.parametrize("changed_from", [None, 0])
@pytest.mark.parametrize("output", ["b.mp4", "b.mov", "b.mkv"])
def test_a_phones_place_make_and_date_are_kept(tmp_path, make_video, scenes, output, changed_from):
    source = make_video(
        tmp_path / "a.mov", [scenes.day] * 2, metadata=PHONE, container_options=KEYED
    )
    rewrite(source, tmp_path / output, changed_from=changed_from)
    with av.open(tmp_path / output) as file:
        kept = {name.lower(): text.split(";")[0] for name, text in file.metadata.items()}
    assert {name: kept.get(name.lower()) for name in PHONE} == PHONE


@pytest.mark.parametrize("changed_from", [None, 0])
@pytest.mark.parametrize(
    ("source", "output"), [("a.mkv", "b.mkv"), ("a.mkv", "b.mp4"), ("a.mov", "b.mov")]
)
def test_strip_leaves_no_metadata(tmp_path, make_video, scenes, source, output, changed_from):
    source = make_video(
        tmp_path / source, [scenes.day] * 4, sound="aac", metadata=PHONE, **X265,
        **{"subtitles": "subrip"} if source == "a.mkv" else {"container_options": KEYED},
    )  # fmt: skip
    assert b"x265 (build" in source.read_bytes()  # A note among the picture's own data.
    writer = rewrite(source, tmp_path / output, changed_from=changed_from, strip=True)
    assert writer.is_copy == (changed_from is None)
    content = (tmp_path / output).read_bytes()
    for secret in ("+10.0", "Acme", "2020-", "Harbour", "Hyvää", "x265 (build"):
        assert secret.encode() not in content
    with av.open(tmp_path / output) as file:
        assert [stream.type for stream in file.streams] == ["video", "audio"]
        assert "creation_time" not in file.metadata


@pytest.mark.parametrize("output", ["b.mp4", "b.mkv"])
def test_cover_art_is_kept_or_named(unmurk, make_video, scenes, output):
    cover = io.BytesIO()
    Image.fromarray(scenes.other).save(cover, "JPEG")
    with av.open(make_video("a.mkv", [scenes.night] * 3)) as plain, av.open("c.mkv", "w") as file:
        video = file.add_stream_from_template(plain.streams.video[0], opaque=True)
        file.add_attachment("cover.jpg", "image/jpeg", cover.getvalue())
        for packet in plain.demux():
            if packet.size:
                packet.stream = video
                file.mux(packet)
    done = unmurk("restore", "c.mkv", "-o", output)
    is_kept = cover.getvalue() in Path(output).read_bytes()
    assert done.status == 0 and is_kept == (output == "b.mp4")
    assert is_kept != ("written without the cover art" in done.err)


def test_a_track_that_the_container_cannot_hold_costs_a_warning(
    unmurk, make_video, read_video, scenes
):
    make_video("a.mkv", [scenes.night] * 4, subtitles="hdmv_pgs_subtitle")
    done = unmurk("restore", "a.mkv", "-o", "b.mp4")
    assert done.status == 0 and "written without subtitle track 1" in done.err
    assert len(read_video("b.mp4").times) == 4


def test_untagged_full_range_hd_is_bt709(tmp_path, make_video):
    green = np.full((720, 1280, 3), (40, 200, 40), np.uint8)
    planes = av.VideoFrame.from_ndarray(green).reformat(
        format="yuvj420p", dst_colorspace="itu709", dst_color_range=2
    )
    with av.open(tmp_path / "camera.mp4", "w") as file:
        video = file.add_stream("libx264", 25, {"preset": "ultrafast"})
        encoder = video.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = 1280, 720, "yuvj420p"
        file.mux(video.encode(planes) + video.encode(None))
    make_video(tmp_path / "jpeg.avi", [green], codec="mjpeg", pix_fmt="yuvj420p")
    for name in ("camera.mp4", "jpeg.avi"):  # Motion JPEG is BT.601 at any size.
        image = next(library.restore_frames(tmp_path / name, library.Restorer(strength=0))).image
        assert np.abs(image[99, 99].astype(int) - (40, 200, 40)).max() <= 2


@pytest.mark.parametrize(("matrix", "is_refused"), [(2, True), (9, False)])
def test_dolby_vision_is_refused_unless_it_has_a_base_layer(
    unmurk, make_video, scenes, matrix, is_refused
):
    clip = make_video(Path("a.mp4"), [scenes.day] * 6, tags={"colorspace": matrix}, **X265)
    clip.write_bytes(clip.read_bytes().replace(b"hev1", b"dvhe"))
    done = unmurk("restore", "a.mp4")
    assert (done.status, "a.mp4: Dolby Vision profile 5" in done.err) == (is_refused, is_refused)


@pytest.mark.parametrize("is_changed", [False, True])
def test_an_error_from_elsewhere_is_not_blamed_on_the_output(
    tmp_path, make_video, read_video, scenes, is_changed
):
    source = make_video(tmp_path / "a.mp4", moving(scenes.day, 30), options={"bf": "0"})
    with (
        pytest.raises(FileNotFoundError, match="a model"),
        closing(VideoReader.from_file(source)) as reader,
        write_video(tmp_path / "b.mp4", reader) as writer,
    ):
        for frame in reader:
            if frame.index == 10:
                raise FileNotFoundError("a model")
            writer.write(frame, frame.rgb() if is_changed else None)
    assert len(read_video(tmp_path / "b.unmurk-partial.mp4").times) == 10


def test_a_second_ctrl_c_waits_for_the_partial_file(
    tmp_path, make_video, read_video, scenes, monkeypatch
):
    def flush_under_fire(encoder, flush=VideoEncoder.flush):
        signal.raise_signal(signal.SIGINT)
        flush(encoder)

    source = make_video(tmp_path / "a.mp4", moving(scenes.day, 30))
    monkeypatch.setattr(VideoEncoder, "flush", flush_under_fire)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with (
            pytest.raises(KeyboardInterrupt),
            closing(VideoReader.from_file(source)) as reader,
            write_video(tmp_path / "b.mp4", reader) as writer,
        ):
            for frame in reader:
                if frame.index == 10:
                    signal.raise_signal(signal.SIGINT)
                writer.write(frame, frame.rgb())
    finally:
        assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert len(read_video(tmp_path / "b.unmurk-partial.mp4").times) == 10
