"""Running a restorer that the compiler cannot, on OpenVINO or ONNX Runtime."""

import functools
import logging
import math
from pathlib import Path

import cv2
import numpy as np

from unmurk.backends.interface import Session, Smoother
from unmurk.backends.onnx_file import explained, free_size, read_model
from unmurk.backends.rgb_restorer import RgbRestorer
from unmurk.backends.sessions import open_session
from unmurk.errors import UnmurkError
from unmurk.image.operations import as_picture, blend, resize
from unmurk.image.pixels import Pixels, full_scale

# A wide network needs gigabytes for each megapixel.
MAX_PIXELS = 4_200_000
_MIN_SIDE = 32
# Padding to these lets a foreign graph pool and enlarge again. The first that works is used.
_SIZE_MULTIPLES = (1, 8, 64)

_log = logging.getLogger("unmurk")


class SessionRestorer(RgbRestorer):
    """A restorer made of any graph from RGB [1,3,H,W] in 0..1 to a picture of the same size.

    Where it cannot take a photo at its own size, it runs on a resized copy, and the change that it
    makes there is applied to the photo.
    """

    def __init__(self, path: Path, size_multiple: int | None) -> None:
        self._path, self._fixed_size = path, None
        graph = read_model(path)
        declared = free_size(graph, path)
        try:
            self._session = open_session(graph.SerializeToString())
            multiples = (size_multiple,) if size_multiple else _SIZE_MULTIPLES
            self._multiple = next(m for m in multiples if self._takes(self._session, _odd_size(m)))
        except (UnmurkError, StopIteration):
            self._session, self._multiple, self._fixed_size = open_session(path), 1, declared
            if not declared or not self._takes(self._session, declared):
                raise UnmurkError(
                    f"{path}: not a restorer: it must turn a float32 [1,3,H,W] picture into another"
                ) from None

    def restore_rgb(self, pixels: Pixels, strength: float, smooth: Smoother | None) -> Pixels:
        seen, outputs = self._run(pixels)
        restored = next(iter(outputs.values()))
        if seen.shape != pixels.shape:
            change = resize(restored.clip(0, 1) - seen, *pixels.shape[:2])
            restored = cv2.addWeighted(
                pixels, 1 / full_scale(pixels), change, 1, 0, dtype=cv2.CV_32F
            )
        return blend(pixels, as_picture(restored, pixels), strength)

    def draw(self, pixels: Pixels, name: str) -> Pixels | None:
        found = self._run(pixels)[1].get(name)
        return None if found is None else as_picture(found, pixels)

    def _run(self, pixels: Pixels) -> tuple[Pixels, dict[str, Pixels]]:
        """Return the picture that the graph was given and its outputs, as float32 [h,w,C]."""
        shrink = min(1.0, math.sqrt(MAX_PIXELS / (pixels.size / 3)))
        height, width = self._fixed_size or (max(1, int(n * shrink)) for n in pixels.shape[:2])
        if (height, width) != pixels.shape[:2]:
            _say_resized(self._path, height, width)
        seen = resize(pixels, height, width).astype(np.float32) / full_scale(pixels)
        min_side = 0 if self._fixed_size else _MIN_SIDE
        padded = [-(-max(n, min_side) // self._multiple) * self._multiple for n in (height, width)]
        pads = ((0, 0), (0, padded[0] - height), (0, padded[1] - width))
        batch = np.ascontiguousarray(np.pad(seen.transpose(2, 0, 1), pads, "edge")[None])
        with explained(self._path, "run"):
            outputs = self._session(batch)
        return seen, {
            name: resize(output[0].transpose(1, 2, 0), *padded)[:height, :width]
            for name, output in outputs.items()
            if output.ndim == 4 and output.shape[1] in (1, 3)
        }

    def _takes(self, session: Session, size: tuple[int, int]) -> bool:
        probe = np.full((1, 3, *size), 0.25, np.float32)
        try:
            with explained(self._path):
                return next(iter(session(probe).values())).shape == probe.shape
        except UnmurkError:
            return False


def _odd_size(multiple: int) -> tuple[int, int]:
    odd = (_MIN_SIDE // multiple) | 1
    return multiple * (odd + 2), multiple * (odd + 4)


@functools.lru_cache(16)
def _say_resized(path: Path, height: int, width: int) -> None:
    _log.warning("%s runs on a %d×%d copy, so it adds no finer detail.", path.name, width, height)
