"""Writes what unmurk makes of small inputs, and compares two such files. See `check-arm`."""

import platform
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from PIL import Image

import unmurk
from unmurk.cli.main import run

SAMPLES = Path(unmurk.__file__).parent / "samples"
# Odd, so that rows end in the middle of a vector.
SIZE = (131, 97)


def results(folder: Path) -> Iterator[tuple[str, np.ndarray, float]]:
    """Each result's name, its values, and by how much another machine's may differ."""
    dark, hazy = (
        np.asarray(Image.open(SAMPLES / f"{name}.jpg").resize(SIZE)) for name in ("dark", "hazy")
    )
    for model, photo in (("lowlight", dark), ("diie", dark), ("dehaze", hazy)):
        yield f"{model}, float32", unmurk.restore(photo / np.float32(255), model=model), 2e-4
    # In 8 bits, some x86 processors convolve in bfloat16.
    yield "auto, uint8", unmurk.restore(dark), 2
    yield "auto, uint16", unmurk.restore(hazy * np.uint16(257)), 16

    Image.fromarray(dark).save(folder / "dark.png")
    assert run(["restore", str(folder / "dark.png"), "-o", str(folder / "bright.png")]) == 0
    yield "command, photo", np.asarray(Image.open(folder / "bright.png")), 2

    with av.open(folder / "dark.mkv", "w") as clip:
        stream = clip.add_stream("ffv1", 25, width=128, height=96, pix_fmt="yuv420p")
        for luma in [dark[:96, shift : shift + 128, 1] + 16 for shift in (0, 0, 1, 2)]:
            planes = np.concatenate([luma, 120 + luma[::2] // 8])
            clip.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        clip.mux(stream.encode())
    frames = [result.image for result in unmurk.restore_frames(folder / "dark.mkv")]
    yield "video", np.stack(frames), 3
    assert run(["restore", str(folder / "dark.mkv"), "-o", str(folder / "bright.mp4")]) == 0
    with av.open(folder / "bright.mp4") as clip:
        # In YUV, since FFmpeg's conversion to RGB rounds differently on each kind of processor.
        planes = [frame.to_ndarray().reshape(6, -1) for frame in clip.decode(video=0)]
    yield "command, video's mean levels", np.mean(planes, axis=2), 1

    found = unmurk.Detector(size=256, conf=0.5, arithmetic="f32")(SAMPLES / "dark.jpg")
    assert len(found)
    yield "detect, boxes", found.xyxy, 0.5
    yield "detect, confidence", found.confidence, 0.005
    yield "detect, classes", found.class_id, 0
    # The two runtimes round to int8 in different ways.
    surest = unmurk.Detector(size=256)(SAMPLES / "dark.jpg")[0]
    yield "detect in int8, box", surest.xyxy, 16
    yield "detect in int8, confidence", surest.confidence, 0.1


def write(path: str) -> int:
    stored = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, values, tolerance in results(Path(folder)):
            print(f"{platform.machine()}: {name}", flush=True)
            stored |= {name: values, f"{name}/tolerance": tolerance}
    np.savez(path, **stored)
    return 0


def compare(first_path: str, second_path: str) -> int:
    first, second, failed = np.load(first_path), np.load(second_path), False
    for name in (name for name in first if "/" not in name):
        same_shape = first[name].shape == second[name].shape
        difference = abs(first[name].astype(float) - second[name]).max() if same_shape else np.inf
        agrees = difference <= first[f"{name}/tolerance"]
        print(f"{'ok  ' if agrees else 'FAIL'} {name}: differs by at most {difference:.3g}")
        failed |= not agrees
    return int(failed)


if __name__ == "__main__":
    sys.exit({"write": write, "compare": compare}[sys.argv[1]](*sys.argv[2:]))
