"""What the API offers for the page's sake: previews, progress, and clips in every container."""

import io
import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import numpy as np
import pytest
from PIL import Image

from unmurk.cli.main import run
from unmurk.media.formats import kind_of


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.ts", "libx264"),
        ("a.m2ts", "libx264"),
        ("a.mpg", "mpeg2video"),
        ("a.wmv", "wmv2"),
        ("a.flv", "flv"),
        ("a.mxf", "mpeg2video"),
        ("a.h264", "libx264"),
        ("a.hevc", "libx265"),
        ("a.y4m", "rawvideo"),
    ],
)
def test_a_clip_is_known_by_its_content(server, make_clip, tmp_path, name, codec):
    answer = server.call("/v1/restore", make_clip(tmp_path / name, codec=codec).read_bytes())
    assert answer.status == 200 and json.loads(answer.headers["Unmurk-Clip"])["frames"] == 25


def test_a_transport_stream_may_begin_inside_a_packet(make_clip, tmp_path):
    (tmp_path / "cut").write_bytes(make_clip(tmp_path / "a.ts").read_bytes()[100:])
    assert kind_of(tmp_path / "cut") == "video"


@pytest.mark.parametrize("text", ["G" * 2000, "The free lunch", "DAHUA camera notes"])
def test_text_is_not_taken_for_a_clip(server, text):
    assert server.call("/v1/restore", text.encode()).status == 415


def test_a_stream_of_jpegs_is_a_clip_if_the_client_says_so(server, media):
    claim = {"Content-Type": "video/x-motion-jpeg"}
    answer = server.call("/v1/restore", (media / "night.jpg").read_bytes() * 3, claim)
    assert json.loads(answer.headers["Unmurk-Clip"])["frames"] == 3
    assert server.call("/v1/restore", b"ffconcat version 1.0\n", claim).status == 415


@pytest.mark.parametrize("format", ["PNG", "WEBP", "TIFF"])
def test_a_preview_is_the_first_page_upright(server, media, format):
    upright, exif, file = Image.open(media / "night.png"), Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    pages = {"save_all": True, "append_images": [Image.new("RGB", upright.size[::-1])]}
    upright.rotate(90, expand=True).save(file, format, exif=exif, lossless=True, **pages)
    shown = Image.open(io.BytesIO(server.call("/v1/preview", file.getvalue()).body))
    assert (shown.format, shown.n_frames, dict(shown.getexif())) == ("PNG", 1, {})
    assert np.array_equal(shown.convert("RGB"), upright)


def test_progress_is_reported_while_a_clip_is_restored(server, make_clip, tmp_path):
    def progress(name):
        return json.loads(server.call(f"/v1/progress/{name}").body)

    clip, seen = make_clip(tmp_path / "a.mp4", dark=200).read_bytes(), []
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(server.call, "/v1/restore?progress=mine", clip)
        while not answer.done():
            seen.append(progress("mine"))
            assert progress("other")["frames"] == 0
    counts = [each["frames"] for each in seen if each["total"] == 200]
    assert counts and counts == sorted(counts) and progress("mine")["frames"] == 0


@pytest.mark.parametrize(
    ("options", "suffix"),
    [
        ({"start": "0.5", "stack": "5", "crop": "80,20,96,64"}, "png"),
        ({"start": "0:00.2", "end": "0.6"}, "mp4"),
    ],
)
def test_a_still_or_an_excerpt_is_the_commands(server, make_clip, tmp_path, options, suffix):
    clip, expected = make_clip(tmp_path / "a.mp4"), tmp_path / f"out.{suffix}"
    arguments = [f"--{name}={value}" for name, value in options.items()]
    assert run(["restore", str(clip), "-o", str(expected), *arguments]) == 0
    answer = server.call(f"/v1/restore?{urlencode(options)}", clip.read_bytes())
    assert answer.body == expected.read_bytes()


@pytest.mark.parametrize(
    ("query", "status", "cause"),
    [
        ("stack=5&format=mp4", 400, "a stack cannot be written as mp4"),
        ("stack=101", 400, "stack must be a number from 1 to 100"),
        ("start=soon", 400, "start must be a time"),
        ("format=png&crop=300,0,64,64", 422, "reaches outside"),
    ],
)
def test_a_wrong_excerpt_is_explained(server, media, query, status, cause):
    answer = server.call(f"/v1/restore?{query}", (media / "night.avi").read_bytes())
    assert answer.status == status and cause in json.loads(answer.body)["detail"]


def test_a_raw_file_without_a_photos_signature_is_refused(server):
    answer = server.call("/v1/restore", b"FUJIFILMCCD-RAW " + bytes(200))
    assert answer.status == 422 and b"raw" in answer.body
