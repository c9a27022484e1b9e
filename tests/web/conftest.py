"""Real servers on loopback, each in a process of its own."""

import http.client
import os
import subprocess
import sys
from contextlib import closing, contextmanager
from types import SimpleNamespace
from urllib.parse import urlsplit

import av
import cv2
import numpy as np
import pytest
import skimage.data
from PIL import Image

from unmurk.cli.demo import SAMPLES

TOKEN = "open-sesame-0123456789"


@contextmanager
def _serving(folder, *arguments, token="", start=("-m", "unmurk")):
    python = [sys.executable, "-W", "error::DeprecationWarning", *start]
    command = [*python, "serve", "--port", "0", *map(str, arguments)]
    environment = os.environ | {"TMPDIR": str(folder), "UNMURK_TOKEN": token}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()

            def connect():
                return http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)

            def call(path, body=None, headers=None):
                with closing(connect()) as connection:
                    connection.request("GET" if body is None else "POST", path, body, headers or {})
                    answer = connection.getresponse()
                    answer.body = answer.read()
                    return answer

            yield SimpleNamespace(
                pid=process.pid, url=url, folder=folder, token=token, connect=connect, call=call
            )
        finally:
            process.terminate()
    assert process.returncode == 0


@pytest.fixture(scope="session")
def server(tmp_path_factory, square_detector):
    with _serving(tmp_path_factory.mktemp("open"), "--detector", square_detector) as running:
        yield running


@pytest.fixture(scope="session")
def strict_server(tmp_path_factory, square_detector):
    arguments = ["--detector", square_detector, "--max-upload", 1, "--queue", 2]
    with _serving(tmp_path_factory.mktemp("strict"), *arguments, token=TOKEN) as running:
        yield running


@pytest.fixture(scope="module")
def small_server(tmp_path_factory, square_detector):
    """One with little memory, and little patience with clients."""
    arguments = ["--detector", square_detector, "--max-memory", 1200, "--queue", 8]
    hurried = (
        "from unmurk.cli.main import main; from unmurk.web import connections; "
        "connections.STALL_SECONDS = 1; main()"
    )
    with _serving(tmp_path_factory.mktemp("small"), *arguments, start=("-c", hurried)) as running:
        yield running


@pytest.fixture(scope="session")
def media(tmp_path_factory):
    """A dark photo with a red patch, in several formats and as a clip."""
    folder = tmp_path_factory.mktemp("media")
    pixels = np.array(Image.open(SAMPLES / "dark.jpg").resize((320, 240)))
    pixels[40:60, 100:130] = (200, 0, 0)
    for suffix in ("jpg", "png", "tif"):
        Image.fromarray(pixels).save(folder / f"night.{suffix}")
    clip = cv2.VideoWriter(folder / "night.avi", cv2.VideoWriter.fourcc(*"MJPG"), 10, (320, 240))
    for index in range(12):
        clip.write(np.roll(pixels[..., ::-1], index, axis=1))
    clip.release()
    return folder


@pytest.fixture(scope="session")
def make_clip(media):
    """Writes 25 frames a second: first `fine` ones of daylight, then `dark` ones that pan."""
    night = np.array(Image.open(media / "night.png"))
    day = np.array(Image.fromarray(skimage.data.astronaut()).resize((320, 240)))

    def make(path, *, dark=25, fine=0, codec="libx264", start=0):
        pictures = [day] * fine + [np.roll(night, index, axis=1) for index in range(dark)]
        with av.open(path, "w") as file:
            stream = file.add_stream(codec, 25, {"preset": "ultrafast"} if "x26" in codec else {})
            stream.codec_context.width, stream.codec_context.height = 320, 240
            for index, pixels in enumerate(pictures):
                frame = av.VideoFrame.from_ndarray(pixels)
                frame.pts = 25 * start + index
                file.mux(stream.encode(frame))
            file.mux(stream.encode())
        return path

    return make
