"""Live sources, against servers that these tests start on loopback."""

import http.server
import io
import json
import shutil
import socket
import ssl
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
import trustme
from PIL import Image

import unmurk as library
from unmurk.media.addresses import without_secrets

PASSWORD = "hunter2"
AS_IT_IS = library.Restorer(strength=0)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def numbered(number, width=128, height=96):
    """A picture that carries `number` as sixteen black or white bars."""
    bits = (number >> np.arange(16)) & 1
    return np.full((height, width, 3), 255 * bits.repeat(width // 16)[:, None], np.uint8)


def number_on(picture):
    step = picture.shape[1] // 16
    return int((picture[48, step // 2 :: step, 0] > 127) @ (1 << np.arange(16)))


class RtspCamera:
    """MediaMTX, and a thread that publishes 50 numbered frames a second to it."""

    def __init__(self, folder):
        self.port, self.settings, self.sent_at = free_port(), folder / "mediamtx.yml", []
        self.url = f"rtsp://admin:{PASSWORD}@127.0.0.1:{self.port}/cam"
        rights = [{"action": "read"}, {"action": "publish"}]
        settings = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False) | {
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": [{"user": "admin", "pass": PASSWORD, "permissions": rights}],
            "paths": {"cam": {}},
        }
        self.settings.write_text(json.dumps(settings))

    def start(self, width=128, height=96):
        def is_listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        command = ["mediamtx", self.settings]
        self.server = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        wait_until(is_listening)
        self.publisher = threading.Thread(target=self._publish, args=(width, height))
        already = len(self.sent_at)
        self.publisher.start()
        wait_until(lambda: len(self.sent_at) > already + 3)

    def kill(self):
        self.server.kill()
        self.server.wait()
        self.publisher.join()

    def _publish(self, width, height):
        options = {"rtsp_transport": "tcp"}
        tuning = {"preset": "ultrafast", "tune": "zerolatency", "g": "10"}
        with suppress(av.FFmpegError), av.open(self.url, "w", "rtsp", options=options) as output:
            stream = output.add_stream("libx264", 50, tuning)
            stream.width, stream.height, began = width, height, time.monotonic()
            while self.server.poll() is None:
                frame = av.VideoFrame.from_ndarray(numbered(len(self.sent_at), width, height))
                self.sent_at.append(time.monotonic())
                frame.pts = round((self.sent_at[-1] - began) * 50)
                frame.time_base = Fraction(1, 50)
                output.mux(stream.encode(frame))
                time.sleep(max(0, began + (frame.pts + 1) / 50 - time.monotonic()))


@pytest.fixture
def camera(tmp_path):
    if not shutil.which("mediamtx"):
        pytest.skip("needs the RTSP server mediamtx on PATH (conda-forge has it)")
    camera = RtspCamera(tmp_path)
    camera.start()
    yield camera
    camera.kill()


def test_a_slow_caller_always_gets_the_newest_frame(camera):
    with closing(library.restore_frames(camera.url, AS_IT_IS)) as results:
        behind = []
        for _ in range(12):
            result = next(results)
            behind.append(len(camera.sent_at) - number_on(result.image))
            time.sleep(0.15)
    # Without dropping, it would be over 70 frames behind by now.
    assert min(behind[-4:]) < 15
    assert result.index > 50 and PASSWORD not in repr(result)


def test_a_recording_outlasts_a_restart_at_another_size_and_a_kill(camera, tmp_path, read_video):
    def bytes_recorded():
        return sum(path.stat().st_size for path in tmp_path.glob("*.mp4"))

    def has_black_bars():
        with suppress(av.FFmpegError, IndexError):
            return read_video(*tmp_path.glob("*.mp4")).pictures[-1][:20].max() < 30

    command = [sys.executable, "-m", "unmurk", "restore", camera.url, "--strength", "0"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as recorder:
        try:
            wait_until(lambda: bytes_recorded() > 3000)
            camera.kill()
            camera.start(width=256)
            wait_until(has_black_bars)
        finally:
            recorder.kill()
        messages = recorder.stderr.read()
    assert "connection lost" in messages and "connected again" in messages
    (recording,) = tmp_path.glob("*.mp4")
    assert PASSWORD not in messages + recording.name + recording.read_text("latin-1")
    video = read_video(recording)
    numbers = [number_on(picture) for picture in video.pictures]
    assert numbers == sorted(numbers) and video.times == sorted(video.times)
    lasted = camera.sent_at[numbers[-1]] - camera.sent_at[numbers[0]]
    assert video.times[-1] - video.times[0] == pytest.approx(lasted, abs=1.5)


def test_a_wrong_password_is_named_but_not_shown(camera, unmurk):
    done = unmurk("restore", camera.url.replace(PASSWORD, "s3cret"))
    assert done.status == 1 and "401" in done.err and "s3cret" not in done.err


@pytest.fixture
def web_camera(tmp_path, request):
    """Serves Motion JPEG at /live, and the files in `tmp_path`; by HTTPS if that is asked for."""
    scheme = getattr(request, "param", "http")

    class Handler(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=tmp_path)

        def log_message(self, *_):
            pass

        def do_GET(self):
            if not self.path.startswith("/live"):
                return super().do_GET()
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            with suppress(OSError):
                for number in range(1000):
                    Image.fromarray(numbered(number)).save(photo := io.BytesIO(), "JPEG")
                    head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
                    self.wfile.write(head % photo.tell() + photo.getvalue() + b"\r\n")
                    time.sleep(0.1)
            return None

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if scheme == "https":
            authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            authority.cert_pem.write_to_path(tmp_path / "authority.pem")
            authority.issue_cert("127.0.0.1").configure_cert(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield f"{scheme}://admin:{PASSWORD}@127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_motion_jpeg_is_recorded_at_its_real_pace(unmurk, web_camera, read_video, name):
    done = unmurk("restore", f"{web_camera}/live", "-o", name, "--duration", 1.2, "--strength", 0)
    assert done.status == 0
    video = read_video(name)
    numbers = [number_on(picture) for picture in video.pictures]
    # The first few frames reach us together, once FFmpeg has probed them.
    delays = [time - number / 10 for time, number in zip(video.times, numbers, strict=True)][-5:]
    assert numbers[-1] > 5 and np.ptp(delays) < 0.2


@pytest.mark.parametrize("name", ["a.mkv", "a.ts", "a.m3u8"])
def test_a_file_on_the_web_gives_every_frame(web_camera, tmp_path, make_video, name):
    make_video(tmp_path / name, [numbered(number) for number in range(30)])
    results = library.restore_frames(f"{web_camera}/{name}", AS_IT_IS)
    assert [number_on(result.image) for result in results] == list(range(30))


@pytest.mark.parametrize("web_camera", ["https"], indirect=True)
@pytest.mark.parametrize("trust", ["SSL_CERT_FILE", "UNMURK_TRUST_ANY_CERTIFICATE"])
def test_an_unknown_certificate_is_refused_until_it_is_trusted(
    web_camera, tmp_path, make_video, monkeypatch, trust
):
    make_video(tmp_path / "a.mkv", [numbered(number) for number in range(3)])
    with pytest.raises(library.UnmurkError, match="no secure connection") as refusal:
        next(library.restore_frames(f"{web_camera}/a.mkv", AS_IT_IS))
    assert PASSWORD not in str(refusal.value)
    monkeypatch.setenv(trust, str(tmp_path / "authority.pem") if trust == "SSL_CERT_FILE" else "1")
    assert len(list(library.restore_frames(f"{web_camera}/a.mkv", AS_IT_IS))) == 3


def test_a_photo_on_the_web_is_not_taken_for_a_stream(web_camera, unmurk):
    Image.fromarray(numbered(1)).save("a.jpg")
    assert "a photo, not a stream" in unmurk("restore", f"{web_camera}/a.jpg").err


def test_an_unreachable_source_fails_at_once_without_its_password(unmurk):
    url = f"rtsp://admin:{PASSWORD}@127.0.0.1:{free_port()}/cam"
    done = unmurk("restore", url)
    assert done.status == 1 and "connection refused" in done.err and PASSWORD not in done.err
    assert not list(Path().iterdir())
    with pytest.raises(library.UnmurkError) as raised:
        next(library.restore_frames(url))
    assert PASSWORD not in str(raised.value) and raised.value.__context__ is None


@pytest.mark.parametrize("start", ["", "rstp://"])
def test_a_mistyped_address_does_not_give_its_password_away(start):
    with pytest.raises(library.UnmurkError, match="must begin with") as raised:
        next(library.restore_frames(f"{start}admin:{PASSWORD}@127.0.0.1/cam"))
    assert PASSWORD not in str(raised.value)


def test_a_local_camera_is_opened_again_after_it_was_unplugged(monkeypatch):
    class Camera:
        opened = 0

        def __init__(self, number):
            Camera.opened += 1
            self.frames = iter([numbered(Camera.opened)] * 3) if number == 1 else None

        def isOpened(self):
            return self.frames is not None

        def get(self, _):
            return 30

        def read(self):
            time.sleep(0.02)
            return (picture := next(self.frames, None)) is not None, picture

        def release(self):
            pass

    monkeypatch.setattr(cv2, "VideoCapture", Camera)
    with closing(library.restore_frames(1, AS_IT_IS)) as results:
        assert next(r for r in results if number_on(r.image) > 1).source == "camera:1"
    with pytest.raises(library.UnmurkError, match="camera:2: no such camera"):
        next(library.restore_frames("/dev/video2"))


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("rtsp://me:pw@cam:554/a", "rtsp://cam:554/a"),
        ("RTSP://me:p@s/s w#rd?@cam/a", "RTSP://cam/a"),
        ("rtsp://me@mail.org:p w@cam/a", "rtsp://cam/a"),
        ("rtsp:/me:pw@cam/a: no such file", "rtsp:/cam/a: no such file"),
        ("rstp://me:pw@cam/a", "rstp://cam/a"),
        ("me:pw@cam/a: no such file", "cam/a: no such file"),
        ("http://cam/v.cgi?user=me&pwd=pw&channel=1", "http://cam/v.cgi?user=me&pwd=***&channel=1"),
        ("rtsp://cam/user=me_password=pw_channel=1", "rtsp://cam/user=me_password=***"),
        ("photos/icon@2x.png: damaged", "photos/icon@2x.png: damaged"),
        (r"C:\photos\icon@2x.png: damaged", r"C:\photos\icon@2x.png: damaged"),
    ],
)
def test_passwords_are_taken_out(given, shown):
    assert without_secrets(given) == shown
