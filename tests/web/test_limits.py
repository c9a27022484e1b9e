import io
import re
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

import av
import numpy as np
import pytest
from PIL import Image

from unmurk.errors import UnmurkError
from unmurk.pipeline.options import Models
from unmurk.pipeline.planning import Job
from unmurk.pipeline.sources import Source
from unmurk.web.budget import MemoryBudget


def encoded(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def clip(*sizes):
    """A Motion JPEG clip with one frame of each size."""
    file = io.BytesIO()
    with av.open(file, "w", "matroska") as container:
        stream = container.add_stream("mjpeg", 10)
        stream.codec_context.width, stream.codec_context.height = sizes[0]
        stream.codec_context.pix_fmt = "yuvj420p"
        for index, size in enumerate(sizes):
            packet = av.Packet(encoded(Image.new("RGB", size), "JPEG"))
            packet.stream, packet.pts, packet.dts = stream, 100 * index, 100 * index
            container.mux(packet)
    return file.getvalue()


def connect(server):
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    client.settimeout(60)
    client.connect(("127.0.0.1", urlsplit(server.url).port))
    return closing(client)


def read_to_the_end(client):
    count = 0
    with suppress(ConnectionResetError):
        while piece := client.recv(2**20):
            count += len(piece)
    return count


def test_a_client_that_stops_reading_is_dropped(small_server):
    photo = encoded(Image.new("RGB", (2400, 2400)), "BMP")  # more than the system's buffers hold
    head = "POST /v1/restore?strength=0 HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n"
    with connect(small_server) as client:
        client.sendall(head.format(len(photo)).encode() + photo)
        assert client.recv(12) == b"HTTP/1.1 200"
        deadline = time.monotonic() + 60
        while any(small_server.folder.glob("unmurk-*")) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert not any(small_server.folder.glob("unmurk-*"))
        assert read_to_the_end(client) < len(photo)
    assert len(small_server.call("/v1/restore?strength=0", photo).body) == len(photo)


def test_endless_headers_are_cut_off(small_server):
    with connect(small_server) as client, pytest.raises(ConnectionError):
        client.sendall(b"GET / HTTP/1.1\r\nCookie: ")
        for _ in range(500):
            client.sendall(b"x" * 100_000)


@pytest.mark.parametrize("route", ["/v1/restore", "/v1/detect"])
@pytest.mark.parametrize(
    ("make", "size"),
    [
        (lambda: encoded(Image.new("1", (10_000, 10_000)), "PNG"), "a photo of 100 megapixels"),
        (lambda: clip((4000, 3000)), "a clip of 4000×3000"),
    ],
    ids=["photo", "clip"],
)
def test_what_cannot_fit_is_refused(small_server, route, make, size):
    answer = small_server.call(route, make())
    assert answer.status == 413 and f"{size} needs --max-memory" in answer.body.decode()


def test_frames_cannot_grow_past_what_was_allowed_for(small_server):
    assert small_server.call("/v1/detect", clip((64, 64), (64, 64), (640, 480))).status == 200
    assert small_server.call("/v1/detect", clip((64, 64), (64, 64), (4000, 3000))).status == 422


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_many_clients_stay_within_the_budget(small_server):
    photo = encoded(Image.fromarray(np.full((3000, 4000, 3), 20, np.uint8)), "JPEG")
    with ThreadPoolExecutor(6) as pool:
        answers = pool.map(lambda _: small_server.call("/v1/restore", photo), range(6))
        assert [answer.status for answer in answers] == [200] * 6
    status = Path(f"/proc/{small_server.pid}/status").read_text()
    assert int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 < 1200e6


@pytest.mark.parametrize(
    ("path", "size", "option"),
    [("detect", (4000, 3500), "tile=true"), ("restore", (4000, 2500), "best=true")],
)
def test_a_costly_option_counts_against_the_budget(small_server, path, size, option):
    photo = encoded(Image.new("RGB", size, (128, 128, 128)), "JPEG")
    assert small_server.call(f"/v1/{path}?{option}", photo).status == 413
    assert small_server.call(f"/v1/{path}", photo).status == 200


def test_a_stack_counts_each_of_its_frames(small_server):
    frames = clip((1280, 720), (1280, 720))
    answer = small_server.call("/v1/restore?stack=100", frames)
    assert answer.status == 413 and b"a stack of 100 frames" in answer.body
    assert small_server.call("/v1/restore?stack=2", frames).status == 200


def test_a_job_waits_for_room_unless_its_client_leaves(tmp_path):
    Image.new("L", (4000, 3000)).save(tmp_path / "a.png")
    job = Job(Source(str(tmp_path / "a.png"), "photo", "a"), "a")
    budget, has_left = MemoryBudget(1000, clients=1), threading.Event()
    has_left.set()
    with (
        budget.admit(job, Models(None), has_left),
        pytest.raises(UnmurkError, match="client has gone"),
    ):
        budget.admit(job, Models(None), has_left).__enter__()
    with budget.admit(job, Models(None), has_left) as admitted:
        assert admitted == job
