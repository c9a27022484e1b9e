"""Stand-in cameras on loopback: one clip, encoded once, and sent to MediaMTX as it is."""

import json
import random
import socket
import subprocess
import threading
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from numpy.typing import NDArray

LOOP_SECONDS, WALK_SECONDS = 20, 4
SOUND_RATE = 8000
_BITS = 10


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def _scene(
    pets: Path, height: int
) -> tuple[NDArray[np.uint8], NDArray[np.uint8], NDArray[np.bool]]:
    """The empty square of the PETS 2009 frames, and its tallest lone person with a mask."""
    labels = json.loads((pets / "val.json").read_text())
    files = {image["id"]: str(pets / "val" / image["file_name"]) for image in labels["images"]}
    empty = np.median([cv2.imread(file) for file in [*files.values()][::50]], 0).astype(np.uint8)
    boxes = defaultdict(list)
    for label in labels["annotations"]:
        boxes[label["image_id"]].append([round(number) for number in label["bbox"]])
    h, frame, x, y, w = max(
        (h, frame, x, y, w)
        for frame, all_boxes in boxes.items()
        for x, y, w, h in all_boxes
        if 100 < x < 600 and y + h < 560 and sum(abs(b[0] - x) < 100 for b in all_boxes) == 1
    )
    size = round(w / h * height / 3), height // 3
    person, behind = (
        cv2.resize(picture[y : y + h, x : x + w], size)
        for picture in (cv2.imread(files[frame]), empty)
    )
    mask = cv2.absdiff(person, behind).max(axis=2) > 25
    return cv2.resize(empty[144:], (height * 16 // 9, height)), person, mask


def make_clip(pets: Path, path: Path, height: int, rate: int, brightness: float = 1) -> Path:
    """A loop in whose first fifth a person crosses the middle. A dark one is numbered."""
    empty, person, mask = _scene(pets, height)
    width, walk, cell = empty.shape[1], WALK_SECONDS * rate, height // 45
    noises = np.random.default_rng(0).normal(0, 2, (7, height, width, 1)).round().astype(np.int16)
    bits_per_second = str(round(2e6 * (height / 720) ** 2))
    options = {"preset": "veryfast", "bf": "0", "g": str(2 * rate), "sc_threshold": "0"}
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", rate, options | {"b": bits_per_second})
        stream.codec_context.width, stream.codec_context.height = width, height
        for number in range(LOOP_SECONDS * rate):
            picture = empty.copy()
            if number < walk:
                left = round(width * (0.3 + 0.4 * number / walk) - person.shape[1] / 2)
                picture[height // 2 :, left:][: len(person), : person.shape[1]][mask] = person[mask]
            picture = cv2.convertScaleAbs(picture, alpha=brightness) + noises[number % len(noises)]
            picture = picture.clip(0, 255).astype(np.uint8)
            if brightness < 1:  # On the bright clip, the number would count as motion.
                bits = 255 * (number >> np.arange(_BITS) & 1)
                picture[:cell, : _BITS * cell] = bits.repeat(cell)[:, None]
            file.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "bgr24")))
        file.mux(stream.encode(None))
    return path


def number_on(frame: av.VideoFrame) -> int:
    cell = frame.height // 45
    row = frame.to_ndarray(format="gray")[cell // 2, cell // 2 :: cell][:_BITS]
    return int((row > 160) @ (1 << np.arange(_BITS)))


@dataclass
class Rig:
    """MediaMTX, and `count` cameras that each play `clip` in a loop, from a random moment."""

    clip: Path
    count: int
    has_sound: bool = False

    def __post_init__(self) -> None:
        self.port = free_port()
        self.names = [f"cam{number}" for number in range(self.count)]
        self._file = av.open(self.clip)
        self._packets = [(bytes(p), p.is_keyframe) for p in self._file.demux(video=0) if p.size]
        self.rate = len(self._packets) // LOOP_SECONDS
        now, generator = time.monotonic(), random.Random(0)
        self.origins = {name: now - generator.uniform(0, LOOP_SECONDS) for name in self.names}
        """For each camera, the `time.monotonic()` at which its first loop began."""

    def url(self, name: str) -> str:
        return f"rtsp://127.0.0.1:{self.port}/{name}"

    def start(self) -> None:
        settings = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False) | {
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "paths": {"all_others": {}},
        }
        (file := self.clip.with_suffix(".yml")).write_text(json.dumps(settings))
        self._server = subprocess.Popen(["mediamtx", file], stdout=subprocess.DEVNULL)
        while self._server.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                break
            time.sleep(0.05)
        ready = threading.Event()
        self._sender = threading.Thread(target=self._send, args=(ready,))
        self._sender.start()
        ready.wait(60)

    def kill(self) -> None:
        self._server.kill()
        self._server.wait()
        self._sender.join()

    def _send(self, ready: threading.Event) -> None:
        with suppress(av.FFmpegError), ExitStack() as stack:
            outputs = {name: stack.enter_context(self._connect(name)) for name in self.names}
            ready.set()
            now = time.monotonic()
            first = {name: int((now - self.origins[name]) * self.rate) + 1 for name in self.names}
            numbers = dict(first)
            while True:
                due, name = min((self.origins[n] + numbers[n] / self.rate, n) for n in self.names)
                time.sleep(max(0, due - time.monotonic()))
                stamp, output = numbers[name] - first[name], outputs[name]
                parts = [self._packets[numbers[name] % len(self._packets)]]
                parts += [(b"\xff" * (SOUND_RATE // self.rate), True)] * self.has_sound
                for stream, (content, is_key) in zip(output.streams, parts, strict=True):
                    packet = av.Packet(content)
                    packet.stream, packet.time_base = stream, Fraction(1, self.rate)
                    packet.pts, packet.dts, packet.is_keyframe = stamp, stamp, is_key
                    output.mux(packet)
                numbers[name] += 1

    def _connect(self, name: str) -> av.container.OutputContainer:
        output = av.open(self.url(name), "w", "rtsp", container_options={"rtsp_transport": "tcp"})
        output.add_stream_from_template(self._file.streams.video[0], opaque=True)
        if self.has_sound:
            output.add_stream("pcm_mulaw", SOUND_RATE, layout="mono")
        output.start_encoding()
        return output
