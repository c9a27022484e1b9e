"""Live sources, against servers that these tests start on loopback."""

import base64
import http.server
import io
import json
import os
import queue
import re
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
import trustme
from PIL import Image

import unmurk as library
from unmurk.media import publishing
from unmurk.media.addresses import stream_name
from unmurk.media.live import NetworkFeed
from unmurk.pipeline import options
from unmurk.pipeline.sources import Source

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


def is_beeping(number):
    return number % 50 < 25


def beeps_match(container, seconds=float("inf")):
    """Read the video, or so many seconds of it, and tell if its sound fits its numbers."""
    pictures, sounds = [], []
    for item in container.decode(video=0, audio=0):
        if item.time is None:
            continue
        if isinstance(item, av.AudioFrame):
            sounds.append((item.time, np.abs(item.to_ndarray()).max() > 0.2))
            continue
        pictures.append((item.time, number_on(item.to_ndarray(format="rgb24"))))
        if item.time - pictures[0][0] > seconds:
            break
    times, loud = np.array(sounds).T
    clear = [(t, n) for t, n in pictures if 7 < n % 25 < 18 and times[0] < t < times[-1]]
    agreed = [loud[np.abs(times - t).argmin()] == is_beeping(n) for t, n in clear]
    return {is_beeping(n) for _, n in clear} == {True, False} and np.mean(agreed) > 0.75


class RtspCamera:
    """MediaMTX, and a thread that publishes 50 numbered frames a second to it.

    Its G.711 sound beeps during the frames that `is_beeping`.
    """

    is_mute = False

    def __init__(self, folder):
        self.port, self.settings, self.sent_at = free_port(), folder / "mediamtx.yml", []
        self.url = f"rtsp://admin:{PASSWORD}@127.0.0.1:{self.port}/cam"
        rights = [{"action": "read"}, {"action": "publish"}]
        settings = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False) | {
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": [{"user": "admin", "pass": PASSWORD, "permissions": rights}],
            "paths": {"all_others": {}},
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
        options = {"rtsp_transport": "tcp", "max_interleave_delta": "1"}
        tuning = {"preset": "ultrafast", "tune": "zerolatency", "g": "10"}
        with suppress(av.FFmpegError), av.open(self.url, "w", "rtsp", options=options) as output:
            stream = output.add_stream("libx264", 50, tuning)
            stream.codec_context.width, stream.codec_context.height = width, height
            sound = output.add_stream("pcm_mulaw", 8000, layout="mono")
            began = time.monotonic()
            while self.server.poll() is None:
                frame = av.VideoFrame.from_ndarray(numbered(len(self.sent_at), width, height))
                self.sent_at.append(time.monotonic())
                frame.pts = round((self.sent_at[-1] - began) * 50)
                frame.time_base = Fraction(1, 50)
                output.mux(stream.encode(frame))
                wave = (
                    np.sin(np.arange(160) * np.pi / 8) * 20000 * is_beeping(len(self.sent_at) - 1)
                )
                beep = av.AudioFrame.from_ndarray(wave[None].astype(np.int16), "s16", "mono")
                beep.rate, beep.pts, beep.time_base = 8000, frame.pts * 160, Fraction(1, 8000)
                output.mux([] if self.is_mute else sound.encode(beep))
                time.sleep(max(0, began + (frame.pts + 1) / 50 - time.monotonic()))


@pytest.fixture
def camera(tmp_path):
    if not shutil.which("mediamtx"):
        pytest.skip("needs the RTSP server mediamtx on PATH (conda-forge has it)")
    camera = RtspCamera(tmp_path)
    camera.start()
    yield camera
    camera.kill()


def test_an_rtsp_camera_gives_its_frames_in_order_without_its_password(camera):
    with closing(library.restore_frames(camera.url, AS_IT_IS)) as results:
        first, second = next(results), next(results)
    assert number_on(first.image) < number_on(second.image) and PASSWORD not in repr(first)


def test_a_slow_caller_always_gets_the_newest_frame(monkeypatch):
    class Camera:
        def read(self):
            asked.append(None)
            number = numbers.get()
            return number is not None, numbered(number or 0)

        isOpened = get = release = lambda *_: 30

    numbers, asked = queue.Queue(), []
    monkeypatch.setattr(cv2, "VideoCapture", lambda _: Camera())
    numbers.put(0)
    with closing(library.restore_frames(0, AS_IT_IS)) as results:
        assert next(results).index == 0
        for newest in (10, 20, 30):
            for number in range(newest - 9, newest + 1):
                numbers.put(number)
            wait_until(lambda newest=newest: len(asked) == newest + 2)
            result = next(results)
            assert number_on(result.image) == result.index == newest
        numbers.put(None)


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


@pytest.mark.parametrize("name", ["a.mp4", "a.webm"])
def test_a_recording_keeps_the_sound_in_step(camera, unmurk, name):
    assert unmurk("restore", camera.url, "-o", name, "--duration", 2, "--strength", 0).status == 0
    with av.open(name) as file:
        assert beeps_match(file)


def test_a_sound_track_that_stays_empty_holds_no_picture_back(camera, tmp_path, read_video):
    def has_pictures():
        with suppress(av.FFmpegError, IndexError, OSError):
            return len(read_video(tmp_path / "a.mp4").pictures) > 1

    camera.is_mute, target = True, f"{camera.url}2"
    with running(camera.url, "-o", target):
        watch(target).close()
        with running(target, "-o", tmp_path / "a.mp4"):
            wait_until(has_pictures)


def watch(url):
    """Open a stream, once it is being published."""
    deadline = time.monotonic() + 60
    while True:
        try:
            return av.open(url, options={"rtsp_transport": "tcp"}, timeout=20)
        except av.FFmpegError:
            assert time.monotonic() < deadline
            time.sleep(0.1)


@contextmanager
def running(*arguments, **pipes):
    command = [sys.executable, "-m", "unmurk", "restore", *map(str, arguments), "--strength", "0"]
    with subprocess.Popen(command, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_camera_is_published_with_its_sound_also_after_a_restart(camera):
    def is_in_step():
        # The server aligns a new viewer's tracks by when packets came, which a stall can upset.
        with watch(target) as stream:
            return beeps_match(stream, seconds=2)

    target = camera.url.replace("/cam", "/S3CRET")
    with running(camera.url, "-o", target, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as run:
        watch(target).close()
        camera.kill()
        camera.start()
        wait_until(is_in_step)
        run.terminate()
        messages = run.stdout.read().decode()
        assert run.wait() == 0
    assert "publishing was cut off" in messages and "publishing again" in messages
    assert PASSWORD not in messages and "S3CRET" not in messages


def test_several_cameras_are_published_under_their_names(camera):
    folder = camera.url.removesuffix("cam")
    with running(camera.url, f"{camera.url}?2", "--name=gate", "--name=yard", "-o", folder):
        for name in ("gate", "yard"):
            with watch(folder + name) as stream:
                assert number_on(next(stream.decode(video=0)).to_ndarray(format="rgb24")) > 0


def test_a_file_is_published_at_its_own_pace(camera, tmp_path, make_video):
    clip = make_video(tmp_path / "a.mp4", [numbered(n) for n in range(750)], sound="aac")
    target = camera.url.replace("/cam", "/clip")
    with running(clip, "-o", target), watch(target) as stream:
        began, first = time.monotonic(), next(stream.decode(video=0))
        last = next(frame for frame in stream.decode(video=0) if time.monotonic() > began + 1)
        assert np.abs(next(stream.decode(audio=0)).to_ndarray()).max() > 0.3
        numbers = [number_on(frame.to_ndarray(format="rgb24")) for frame in (first, last)]
    assert 0 < numbers[1] - numbers[0] < 25 * (time.monotonic() - began + 5)


def test_a_server_that_refuses_or_is_absent_fails_the_run_without_secrets(camera, unmurk):
    wrong = camera.url.replace(PASSWORD, "S3CRET") + "2"
    absent = f"rtsp://me:S3CRET@127.0.0.1:{free_port()}/S3CRET"
    for target, cause in ((wrong, "401"), (absent, "connection refused")):
        done = unmurk("restore", camera.url, "-o", target, "--strength", 0)
        assert done.status == 1 and "cannot publish" in done.err and cause in done.err
        with pytest.raises(library.UnmurkError) as raised:
            library.restore_files(camera.url, target, AS_IT_IS)
        assert "S3CRET" not in done.out + done.err + str(raised.value)


def test_a_write_that_hangs_is_given_up_and_stalls_nothing(camera, unmurk, monkeypatch):
    def hang_once(encoder, *arguments, write=publishing.StreamEncoder.write):
        encoders.add(encoder)
        return release.wait() if len(encoders) == 1 else write(encoder, *arguments)

    encoders, release = set(), threading.Event()
    monkeypatch.setattr(publishing.StreamEncoder, "write", hang_once)
    monkeypatch.setattr(publishing, "MAX_WRITE_SECONDS", 0.2)
    done = unmurk("restore", camera.url, "-o", f"{camera.url}2", "--strength", 0, "--duration", 2)
    release.set()
    assert done.status == 0 and "publishing again" in done.err and len(encoders) > 1


def test_publishing_checks_the_servers_certificate(camera, tmp_path, unmurk, monkeypatch):
    authority, port = trustme.CA(), free_port()
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    pair = str(tmp_path / "pair.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pair)
    settings = json.loads(camera.settings.read_text())
    settings |= {"rtspEncryption": "optional", "rtspsAddress": f"127.0.0.1:{port}"}
    camera.kill()
    camera.settings.write_text(
        json.dumps(settings | {"rtspServerKey": pair, "rtspServerCert": pair})
    )
    camera.start()
    target = f"rtsps://admin:{PASSWORD}@127.0.0.1:{port}/out"
    command = ["restore", camera.url, "-o", target, "--strength", 0, "--duration", 0.2]
    assert "no secure connection" in unmurk(*command).err
    monkeypatch.setenv("SSL_CERT_FILE", "authority.pem")
    assert unmurk(*command).status == 0


def test_a_camera_goes_to_a_pipe_until_its_reader_leaves(camera):
    with running(camera.url, "-o", "-", stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        with av.open(run.stdout, "r", "mpegts", {"analyzeduration": "500000"}) as stream:
            assert beeps_match(stream, seconds=2)
        run.stdout.close()
        assert run.wait(30) == 1 and b"Traceback" not in run.stderr.read()


def test_the_duration_ends_a_wait_for_a_pipe_full_of_video(camera):
    with running(
        camera.url, "-o", "-", "--duration", 2, stdout=subprocess.PIPE, pipesize=4096
    ) as run:
        assert run.wait(60) == 0


def test_a_file_goes_to_a_pipe_whole(tmp_path, make_video):
    clip = make_video(tmp_path / "a.mp4", [numbered(n) for n in range(50)], sound="aac")
    with running(clip, "-o", "-", stdout=subprocess.PIPE) as run:
        content = run.stdout.read()
        assert run.wait() == 0 and len(content) % 188 == 0
    with av.open(io.BytesIO(content)) as stream:
        items = list(stream.decode(video=0, audio=0))
    pictures = [item for item in items if isinstance(item, av.VideoFrame)]
    assert [number_on(p.to_ndarray(format="rgb24")) for p in pictures] == list(range(50))
    samples = sum(item.samples for item in items if isinstance(item, av.AudioFrame))
    assert samples / 48000 == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("restore a.jpg -o -", "only a video or a stream"),
        ("restore . -o rtsp://127.0.0.1:1/S3CRET", "only a video or a stream"),
        ("restore a.mp4 b.mp4 -o -", "only one source"),
        ("restore a.mp4 b.mp4 -o rtsp://127.0.0.1:1/S3CRET", "takes one source"),
        ("restore a.mp4 -o rtmp://127.0.0.1:1/S3CRET", "rtsp://"),
        ("restore a.mp4 -o rtsp://me:S3CRET/x@127.0.0.1/a", "rtsp://"),
        ("restore a.mp4 -o - --cluster local", "not a live output"),
        ("restore a.mp4 -o - --stack 3", "makes a photo"),
        ("detect a.mp4 -o - --events -", "cannot both"),
        ("detect a.mp4 -o - --json -", "cannot both"),
    ],
)
def test_a_live_output_that_cannot_work_is_refused(unmurk, words, cause):
    Image.fromarray(numbered(1)).save("a.jpg")
    done = unmurk(*words.split())
    assert done.status == 2 and cause in done.err and "S3CRET" not in done.err


def test_a_decoder_that_falls_far_behind_starts_afresh_at_a_key_frame(
    tmp_path, make_video, monkeypatch
):
    options = {"g": "20", "bf": "0", "sc_threshold": "0"}
    clip = make_video(tmp_path / "a.mkv", [numbered(n) for n in range(25)], options=options)
    with av.open(clip) as file:
        feed, backlogs = NetworkFeed(file, "a"), []
        for number, packet in zip(range(22), file.demux(video=0), strict=False):
            with monkeypatch.context() as patch:
                patch.setattr(time, "monotonic", lambda second=number: second)
                feed._add(packet)
            backlogs.append(len(feed._backlog))
    assert backlogs == [1, 2, 3, 4, *[0] * 16, 1, 2]


@contextmanager
def web_server(folder, authority=None):
    """Serves Motion JPEG at /live and /junk, and the files in `folder`; by HTTPS with `authority`.

    Files have no stated length under /unsized, and come at 25 kB/s under /slow. /moved wants the
    password, and redirects to /sub, which wants the cookie that came with the redirect.
    """

    class Handler(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=folder)

        def log_message(self, *_):
            pass

        def answer(self, status, headers=()):
            self.send_response(status)
            for header in dict(headers).items():
                self.send_header(*header)
            self.end_headers()

        def do_GET(self):
            first, _, rest = self.path[1:].partition("/")
            login = "Basic " + base64.b64encode(f"admin:{PASSWORD}".encode()).decode()
            with suppress(OSError):
                if first in ("live", "junk"):
                    self.send_jpegs(is_junk=first == "junk")
                elif first in ("unsized", "slow"):
                    self.answer(200)
                    content = (folder / rest).read_bytes()
                    for start in range(0, len(content), 1000):
                        self.wfile.write(content[start : start + 1000])
                        time.sleep(0.04 * (first == "slow"))
                elif first == "moved" and self.headers["Authorization"] != login:
                    self.answer(401, {"WWW-Authenticate": 'Basic realm="camera"'})
                elif first == "moved":
                    self.answer(302, {"Location": f"/sub/{rest}", "Set-Cookie": "in=1; Path=/"})
                elif first == "sub" and "in=1" not in self.headers.get("Cookie", ""):
                    self.answer(403)
                elif wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
                    self.answer(206)
                    content = (folder / self.path[1:]).read_bytes()
                    self.wfile.write(content[int(wanted[1]) : int(wanted[2]) + 1])
                else:
                    super().do_GET()

        def send_jpegs(self, is_junk):
            self.answer(200, {"Content-Type": "multipart/x-mixed-replace; boundary=frame"})
            for number in range(1000):
                Image.fromarray(numbered(number)).save(photo := io.BytesIO(), "JPEG")
                body = b"\xff\xd8\xff" + bytes(3000) if is_junk else photo.getvalue()
                head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
                self.wfile.write(head % len(body) + body + b"\r\n")
                time.sleep(0.1)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if authority:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            authority.issue_cert("127.0.0.1").configure_cert(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"http{'s' * bool(authority)}://admin:{PASSWORD}@127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture
def web_camera(tmp_path, request):
    authority = trustme.CA() if getattr(request, "param", "http") == "https" else None
    if authority:
        authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    with web_server(tmp_path, authority) as address:
        yield address


def numbers_in(url):
    return [number_on(result.image) for result in library.restore_frames(url, AS_IT_IS)]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_motion_jpeg_is_recorded_at_its_real_pace(
    unmurk, web_camera, read_video, monkeypatch, name
):
    def note_arrival(feed, next_packet=NetworkFeed._next_packet):
        if (item := next_packet(feed)) and item[0].size:
            arrivals[number_on(np.asarray(Image.open(io.BytesIO(bytes(item[0])))))] = item[1]
        return item

    arrivals = {}
    monkeypatch.setattr(NetworkFeed, "_next_packet", note_arrival)
    done = unmurk("restore", f"{web_camera}/live", "-o", name, "--duration", 1.2, "--strength", 0)
    assert done.status == 0
    video = read_video(name)
    numbers = [number_on(picture) for picture in video.pictures]
    delays = [time - arrivals[number] for time, number in zip(video.times, numbers, strict=True)]
    assert len(delays) > 1 and np.ptp(delays) < 0.02


@pytest.mark.parametrize("name", ["a.mkv", "a.ts", "a.m3u8", "unsized/a.ts"])
def test_a_file_on_the_web_gives_every_frame(web_camera, tmp_path, make_video, name):
    make_video(tmp_path / Path(name).name, [numbered(number) for number in range(30)])
    assert numbers_in(f"{web_camera}/{name}") == list(range(30))


@pytest.mark.parametrize("name", ["a.ts", "unsized/a.ts"])
def test_a_file_on_the_web_keeps_its_sound(web_camera, tmp_path, make_video, name):
    make_video(tmp_path / "a.ts", [numbered(number) for number in range(50)], sound="aac")
    library.restore_files(f"{web_camera}/{name}", tmp_path / "b.mp4", AS_IT_IS)
    with av.open(tmp_path / "b.mp4") as file:
        samples = sum(sound.samples for sound in file.decode(audio=0))
    assert samples / 48000 == pytest.approx(2, abs=0.06)


def test_a_file_that_comes_as_slowly_as_a_stream_is_read_once(web_camera, tmp_path, make_video):
    make_video(tmp_path / "a.ts", [numbered(n) for n in range(50)], options={"g": "1"})
    numbers = numbers_in(f"{web_camera}/slow/a.ts")
    assert numbers == sorted(set(numbers)) and numbers[-1] > 45


@pytest.mark.parametrize("web_camera", ["https"], indirect=True)
@pytest.mark.parametrize(
    "options",
    [{}, {"hls_enc": "1"}, {"hls_segment_type": "fmp4"}, {"hls_flags": "single_file"}],
    ids=["plain", "encrypted", "fragments", "byte ranges"],
)
def test_hls_is_read_under_the_users_own_authority(
    web_camera, tmp_path, make_video, monkeypatch, options
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", "authority.pem")
    pictures, options = [numbered(n) for n in range(30)], options | {"hls_time": "0.4"}
    make_video("a.m3u8", pictures, options={"g": "10"}, container_options=options)
    assert numbers_in(f"{web_camera}/a.m3u8") == list(range(30))


def test_hls_follows_a_login_a_redirect_and_a_cookie(web_camera, tmp_path, make_video):
    (tmp_path / "sub").mkdir()
    make_video(tmp_path / "sub/a.m3u8", [numbered(number) for number in range(5)])
    assert numbers_in(f"{web_camera}/moved/a.m3u8") == list(range(5))


@pytest.mark.parametrize("web_camera", ["http", "https"], indirect=True)
def test_an_hls_segment_with_an_unknown_certificate_is_refused(
    web_camera, tmp_path, make_video, monkeypatch, capfd
):
    playlist = make_video(tmp_path / "a.m3u8", [numbered(number) for number in range(30)])
    if web_camera.startswith("https"):
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    with web_server(tmp_path, trustme.CA()) as stranger:
        playlist.write_text(playlist.read_text().replace("a0.ts", f"{stranger}/a0.ts"))
        with pytest.raises(library.UnmurkError, match="no secure connection"):
            numbers_in(f"{web_camera}/a.m3u8")
        assert PASSWORD not in capfd.readouterr().err
        monkeypatch.setenv("UNMURK_TRUST_ANY_CERTIFICATE", "1")
        assert numbers_in(f"{web_camera}/a.m3u8") == list(range(30))


def test_streams_go_by_their_names_or_else_by_host_and_digest(unmurk, web_camera, square_detector):
    urls = [f"{web_camera}/live/S3CRET/{number}?p=S3CRET" for number in (1, 2)]
    for names, shown in (([], map(stream_name, urls)), (["gate", "../yard"], ["gate", "../yard"])):
        out = f"out{len(names)}"
        options = ["--model", square_detector, "--json", "-", "--restore", "off", "--duration", 1]
        done = unmurk("detect", *urls, "-o", out, *options, *(f"--name={n}" for n in names))
        assert {json.loads(line)["source"] for line in done.out.splitlines()} == set(shown)
        assert "S3CRET" not in done.out + done.err and len(list(Path(out).iterdir())) == 2
    assert sorted(path.name[:5] for path in Path("out2").iterdir()) == ["gate-", "yard-"]


@pytest.mark.parametrize("words", ["a.png --model {}", "a.png --strength={}", "a.png -o {}", "{}"])
def test_a_url_in_the_wrong_place_is_not_repeated(unmurk, words):
    done = unmurk("restore", *words.format("srt://127.0.0.1/S3CRET").split())
    assert done.status and done.err and "S3CRET" not in done.err


def test_srt_is_refused_by_name(unmurk):
    assert "SRT is not supported" in unmurk("restore", "srt://127.0.0.1:9000").err


def test_the_duration_ends_a_stream_that_never_decodes(unmurk, web_camera, monkeypatch):
    monkeypatch.setattr(options, "MIN_PATIENCE_SECONDS", 0)
    done = unmurk("restore", f"{web_camera}/junk", "--duration", 1)
    assert done.status == 1 and "no picture arrived" in done.err
    assert not list(Path().iterdir())


def test_the_duration_ends_a_wait_for_a_pipes_reader(unmurk, web_camera, square_detector):
    os.mkfifo("pipe")
    options = ["--model", square_detector, "--json", "pipe", "--duration", 0.3]
    assert unmurk("detect", f"{web_camera}/live", *options).status == 0
    Path("pipe").read_bytes()  # Lets the abandoned thread go.


def test_sigterm_ends_a_wait_for_a_full_pipe(web_camera, square_detector, tmp_path):
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with suppress(BlockingIOError):
        while True:
            os.write(writing, bytes(4096))
    os.set_blocking(writing, True)
    command = [sys.executable, "-m", "unmurk", "detect", f"{web_camera}/live", "--json", "-"]
    command += ["--model", square_detector, "--restore", "off", "--coco", "all.json", "-o", "a.mp4"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=writing) as process:
        try:
            wait_until(lambda: len(list(tmp_path.glob(".unmurk.lock-*"))) == 2)
            time.sleep(2)
            process.send_signal(signal.SIGTERM)
            assert process.wait(30) == 0
        finally:
            process.kill()
            os.close(reading)
            os.close(writing)
    assert len(json.loads((tmp_path / "all.json").read_text())["images"]) == 1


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
    ("given", "host"),
    [
        ("rtsp://me:pw@cam.local:554/a", "cam.local"),
        ("rtsp://me@mail.org:p w@cam/a", "cam"),
        ("rtsps://10.0.0.2:7441/TOKEN?enableSrtp", "10.0.0.2"),
        ("http://[fe80::1]:80/v.cgi?user=me&p=pw", "fe80::1"),
        ("http://cam?p=pw", "cam"),
        ("rtsp:/me:pw@cam/a", "cam"),
        ("me:pw@cam/a", "cam"),
        ("cam:554/TOKEN", "cam"),
        ("RTSP://me:p@s/s w#rd?@cam/a", "stream"),
        ("rtsp://me:12/34@cam/a", "stream"),
        ("http://cam/v.cgi?p=se@cret", "stream"),
        ("rtsp://me:pw", "stream"),
    ],
)
def test_a_stream_is_shown_as_its_host_and_a_digest(given, host):
    assert re.fullmatch(re.escape(host) + "-[0-9a-f]{6}", Source.named(given).name)


def test_the_digest_tells_cameras_apart_and_outlasts_a_new_password():
    assert stream_name("rtsp://a:b@nvr/1") == stream_name("rtsp://a:c@nvr/1")
    assert len({stream_name(f"rtsp://nvr{rest}") for rest in ("/1", "/2", ":8554/1", "/1?a")}) == 4


@pytest.mark.parametrize("path", ["photos/icon@2x.png", r"C:\photos\icon@2x.png", "12:30.jpg"])
def test_a_missing_file_is_not_taken_for_an_address(path):
    assert Source.named(path).name == path
