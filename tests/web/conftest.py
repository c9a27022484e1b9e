"""Real servers on loopback, each in a process of its own."""

import http.client
import os
import subprocess
import sys
from contextlib import closing, contextmanager
from types import SimpleNamespace
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest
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
