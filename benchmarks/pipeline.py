"""Whole-pipeline figures, each beside its baseline in the same run.

python benchmarks/pipeline.py STUDY INPUT

start    a dark photo    the whole command, and its peak memory at 24 megapixels
folder   dark photos     12-megapixel JPEGs, against only decoding and encoding them
video    a 1080p clip    restoring, against ffmpeg transcoding with the same settings
detect   a 1080p clip    JSON lines, against the detector ($DETECTOR) on frames in memory
memory   a clip          peak memory at its length and at ten times that
flicker  a photo         a still scene with a blinking light
lag      seconds         an RTSP camera that is faster than the model (needs mediamtx)
"""

import os
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import cycle, islice, product
from pathlib import Path

import av
import numpy as np
from PIL import Image

import unmurk
from unmurk.concurrency.threads import core_count
from unmurk.media.photos import list_photos, read_rgb
from unmurk.media.video_encoding import H264_OPTIONS

UNMURK = [sys.executable, "-m", "unmurk"]
FFMPEG = ["ffmpeg", "-v", "error", "-y"]
Argument = str | Path


def command(*arguments: Argument) -> None:
    subprocess.run(arguments, check=True, stdout=subprocess.DEVNULL)


def peak_megabytes(*arguments: Argument) -> float:
    """Through a small parent, since a child starts out with its parent's peak."""
    probe = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(subprocess.check_output([sys.executable, "-c", probe, *arguments]).split()[-1]) / 1e3


def best_seconds(*runs: Callable[[], object], rounds: int = 2) -> list[float]:
    """The runs take turns, so that they meet the same conditions."""
    best = [float("inf")] * len(runs)
    for _ in range(rounds):
        for index, run in enumerate(runs):
            began = time.perf_counter()
            run()
            best[index] = min(best[index], time.perf_counter() - began)
    return best


def report(count: int, unit: str, ours: float, baseline: float) -> None:
    print(f"{count / ours:.1f} against {count / baseline:.1f} {unit}/s: {baseline / ours:.0%}")


def with_noise(picture: Image.Image, levels: float, seed: int = 0) -> Image.Image:
    pixels = np.asarray(picture)
    noise = np.random.default_rng(seed).standard_normal(pixels.shape, np.float32) * levels
    return Image.fromarray((pixels + noise + 0.5).clip(0, 255).astype(np.uint8))


def enlarged(photo: str, width: int, height: int, seed: int = 0) -> Image.Image:
    return with_noise(Image.open(photo).convert("RGB").resize((width, height)), 2, seed)


def start(photo: str, work: Path) -> None:
    enlarged(photo, 600, 400).save(work / "small.jpg", quality=92)
    enlarged(photo, 6000, 4000).save(work / "large.jpg", quality=92)
    restore = [*UNMURK, "restore", "--overwrite"]
    (seconds,) = best_seconds(lambda: command(*restore, work / "small.jpg"), rounds=8)
    print(f"600×400: {seconds:.2f} s")
    print(f"24 megapixels: {peak_megabytes(*restore, work / 'large.jpg'):.0f} MB")


def folder(tiles: str, work: Path, count: int = 72) -> None:
    """A mosaic of dark photos at their own scale: as it is, and with a sensor's noise added."""
    crops = (read_rgb(path)[:300, :400] for path in list_photos(tiles))
    dark = cycle(crop for crop in crops if crop.shape[:2] == (300, 400) and crop.mean() < 30)
    mosaic = Image.new("RGB", (4000, 3000))
    for corner in product(range(0, 4000, 400), range(0, 3000, 300)):
        mosaic.paste(Image.fromarray(next(dark)), corner)
    photos = [work / "in" / f"{number}.jpg" for number in range(count)]
    photos[0].parent.mkdir()
    photos[0].touch()
    for path in photos[1:]:
        os.link(photos[0], path)

    def restore() -> None:
        command(*UNMURK, "restore", work / "in", "-o", tempfile.mkdtemp(dir=work))

    def transcode() -> None:
        out = Path(tempfile.mkdtemp(dir=work))
        with ThreadPoolExecutor(core_count()) as pool:
            list(pool.map(lambda path: Image.open(path).save(out / path.name, quality=95), photos))

    for picture in (mosaic, with_noise(mosaic, 3)):
        picture.save(photos[0], quality=95)
        print(f"{photos[0].stat().st_size / 1e6:.1f} MB each", end=": ")
        report(count, "photos", *best_seconds(restore, transcode))


def frame_count(clip: str) -> int:
    with av.open(clip) as file:
        return sum(packet.size > 0 for packet in file.demux(video=0))


def video(clip: str, work: Path) -> None:
    settings = [part for name, value in H264_OPTIONS.items() for part in (f"-{name}", value)]
    seconds = best_seconds(
        lambda: command(*UNMURK, "restore", clip, "-o", work / "a.mp4", "--overwrite"),
        lambda: command(*FFMPEG, "-i", clip, "-c:a", "copy", *settings, work / "b.mp4"),
        rounds=1,
    )
    report(frame_count(clip), "frames", *seconds)


def detect(clip: str, work: Path) -> None:
    detector, count = unmurk.Detector(os.environ.get("DETECTOR")), frame_count(clip)
    with av.open(clip) as file:
        held = [frame.to_ndarray(format="rgb24") for frame in islice(file.decode(video=0), 20)]
    detector(held[0])
    seconds = best_seconds(
        lambda: unmurk.detect_files(clip, None, detector, json=work / "a.jsonl", overwrite=True),
        lambda: [detector(held[index % len(held)]) for index in range(count)],
        rounds=1,
    )
    report(count, "frames", *seconds)


def memory(clip: str, work: Path) -> None:
    command(*FFMPEG, "-stream_loop", "9", "-i", clip, "-c", "copy", work / "long.mp4")
    for source in (clip, work / "long.mp4"):
        peak = peak_megabytes(*UNMURK, "restore", source, "-o", work / "a.mp4", "--overwrite")
        print(f"{frame_count(str(source))} frames: {peak:.0f} MB")


def flicker(photo: str, work: Path) -> None:
    """A white light, on 5% of the frame, blinks twice a second. The far quarter is measured."""
    with av.open(work / "a.mp4", "w") as file:
        stream = file.add_stream("libx264", 30, {"qp": "0", "preset": "ultrafast"})
        stream.width, stream.height = 640, 360
        for index in range(120):
            picture = enlarged(photo, 640, 360, seed=index)
            if index // 8 % 2:
                picture.paste("white", (20, 20, 127, 127))
            file.mux(stream.encode(av.VideoFrame.from_image(picture)))
        file.mux(stream.encode(None))
    command(*UNMURK, "restore", work / "a.mp4", "-o", work / "b.mp4")
    for label, name, change in (
        ("as video", "b.mp4", np.asarray),
        ("each frame as a photo", "a.mp4", unmurk.restore),
    ):
        with av.open(work / name) as file:
            frames = (change(frame.to_ndarray(format="rgb24")) for frame in file.decode(video=0))
            steps = np.diff([frame[180:, 320:].mean() for frame in frames])
        print(f"{label}: largest step {np.abs(steps).max():.2f} levels")


def lag(seconds: str, work: Path) -> None:
    """From the making of a frame to its result. The model is slowed to 10 frames a second."""
    rig = runpy.run_path(str(Path(__file__).parents[1] / "tests/pipeline/test_live.py"))
    camera, lags = rig["RtspCamera"](work), []
    camera.start(1280, 720)
    end = time.monotonic() + float(seconds)
    with closing(unmurk.restore_frames(camera.url, unmurk.Restorer("lowlight"))) as results:
        while time.monotonic() < end:
            result = next(results)
            time.sleep(0.1)
            lags.append(time.monotonic() - camera.sent_at[rig["number_on"](result.original.rgb())])
    camera.kill()
    print(
        f"last 100 results: median {np.median(lags[-100:]):.3f} s, worst {max(lags[-100:]):.3f} s"
    )


if __name__ == "__main__":
    studies = {f.__name__: f for f in (start, folder, video, detect, memory, flicker, lag)}
    if len(sys.argv) != 3 or sys.argv[1] not in studies:
        sys.exit(__doc__)
    unmurk.Restorer().load()  # Compiling happens once, and is not what is measured.
    with tempfile.TemporaryDirectory() as scratch:
        studies[sys.argv[1]](sys.argv[2], Path(scratch))
