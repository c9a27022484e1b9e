"""Measure what `--stack` gains over one frame, on clips whose true picture is known.

    python benchmarks/stack.py [--frames 15] [--pictures FOLDER]

Each clip is 31 frames of H.264. Shaken clips move and turn a photo at random, and add noise. In
the plate clips, a number plate crosses a still background and grows. Nothing is brightened, and the
PSNR is against the middle frame before noise and compression. It needs scikit-image for the photos.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import cv2
import numpy as np
from PIL import Image
from skimage import data

import unmurk
from unmurk.image.pixels import Pixels

RATE, COUNT, MIDDLE = 25, 31, 15
SIZE = (384, 288)
PLATE_CROP = (150, 132, 84, 24)


def shaken(photo: Pixels) -> list[Pixels]:
    """The photo as a hand holds it: up to 4 pixels and half a degree off in each frame."""
    rng, frames = np.random.default_rng(0), []
    centre = np.array(photo.shape[1::-1]) / 2
    for _ in range(COUNT):
        motion = cv2.getRotationMatrix2D(tuple(centre), rng.uniform(-0.5, 0.5), 1)
        motion[:, 2] += rng.uniform(-4, 4, 2) + np.array(SIZE) / 2 - centre
        frames.append(cv2.warpAffine(photo, motion, SIZE, flags=cv2.INTER_CUBIC))
    return frames


def passing_plate(background: Pixels) -> list[Pixels]:
    """A dim plate, 80 pixels wide, that moves 5.3 pixels and grows 1% with each frame."""
    plate = np.full((80, 320, 3), 110, np.uint8)
    cv2.putText(plate, "KX58 BRD", (24, 58), cv2.FONT_HERSHEY_SIMPLEX, 1.6, (75, 75, 75), 3)
    scene = cv2.resize(background // 3, (4 * SIZE[0], 4 * SIZE[1]))
    frames = []
    for step in range(-MIDDLE, COUNT - MIDDLE):
        motion = cv2.getRotationMatrix2D((160, 40), 0, 1.01**step)
        motion[:, 2] += 4 * (np.array(SIZE) / 2 + np.array([5.3, 1.1]) * step) - (160, 40)
        large = cv2.warpAffine(
            plate, motion, scene.shape[1::-1], scene.copy(), borderMode=cv2.BORDER_TRANSPARENT
        )
        frames.append(cv2.resize(large, SIZE, interpolation=cv2.INTER_AREA))
    return frames


def record(path: Path, frames: list[Pixels], noise: float, crf: int) -> None:
    rng = np.random.default_rng(1)
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", RATE, {"crf": str(crf)}, width=SIZE[0], height=SIZE[1])
        for frame in frames:
            noisy = (frame + rng.normal(0, noise, frame.shape)).round().clip(0, 255)
            file.mux(stream.encode(av.VideoFrame.from_ndarray(noisy.astype(np.uint8))))
        file.mux(stream.encode(None))


def still(path: Path, crop: tuple[int, int, int, int], count: int) -> Pixels:
    as_it_is = unmurk.Restorer(strength=0)
    (frame,) = unmurk.restore_frames(path, as_it_is, start=MIDDLE / RATE, crop=crop, stack=count)
    return frame.image


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=15)
    parser.add_argument("--pictures", type=Path, help="save one frame, the stack and the truth")
    options = parser.parse_args()
    shaken_crop = (32, 24, 320, 240)
    scenes = {
        "astronaut": (shaken(data.astronaut()), shaken_crop),
        "coffee": (shaken(data.coffee()), shaken_crop),
        "cat": (shaken(data.chelsea()), shaken_crop),
        "plate": (passing_plate(data.coffee()), PLATE_CROP),
    }
    print("| Clip | Noise | CRF | One frame, dB | Stack, dB | Gain | CPU seconds |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with TemporaryDirectory() as folder:
        for name, (frames, crop) in scenes.items():
            x, y, width, height = crop
            truth = frames[MIDDLE][y : y + height, x : x + width].copy()
            for noise, crf in ((10, 23), (20, 18), (20, 23), (30, 23)):
                record(path := Path(folder, "clip.mp4"), frames, noise, crf)
                one, started = still(path, crop, 1), time.process_time()
                merged = still(path, crop, options.frames)
                seconds = time.process_time() - started
                before, after = cv2.PSNR(one, truth), cv2.PSNR(merged, truth)
                figures = f"{before:.1f} | {after:.1f} | {after - before:+.1f} | {seconds:.2f}"
                print(f"| {name} | {noise} | {crf} | {figures} |")
                if options.pictures:
                    options.pictures.mkdir(parents=True, exist_ok=True)
                    row = Image.fromarray(np.hstack([one, merged, truth]))
                    row.save(options.pictures / f"{name}-{noise}-{crf}.png")


if __name__ == "__main__":
    main()
