"""Models that the fused engine does not run: classical methods, and wide or unusual graphs."""

import functools
import logging
import math
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from unmurk.errors import UnmurkError
from unmurk.media.arrays import Pixels, full_scale
from unmurk.restoration.filters import Recovered, resize
from unmurk.runtime.general import Session, explained, open_session
from unmurk.runtime.model_file import free_size, read_info, read_model

# A wide network needs gigabytes for each megapixel.
MOST_GENERAL_PIXELS = 4_200_000
_LEAST_SIDE = 32
# Padding to these lets a foreign graph pool and enlarge again. The first that works is used.
_SIZE_MULTIPLES = (1, 8, 64)

_log = logging.getLogger("unmurk")


class ClassicalModel:
    def __init__(self, method: Callable[..., Recovered]) -> None:
        self._method = method

    def restore(self, pixels: Pixels, strength: float, steer: object) -> Pixels:
        return _blend(pixels, self._method(pixels, steer).restored, strength)

    def draw(self, pixels: Pixels, name: str) -> Pixels | None:
        found = getattr(self._method(pixels), name, None)
        return None if found is None else _picture(found, pixels)


class GeneralModel:
    """Any graph from an RGB picture [1,3,H,W] in 0..1 to one of the same size.

    Where it cannot take a photo at its own size, it runs on a resized copy, and the change that it
    makes there is applied to the photo.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._fixed_size = path, None
        graph, info = read_model(path), read_info(path)
        declared = free_size(graph, path)
        try:
            self._session = open_session(graph.SerializeToString())
            multiples = (info.size_multiple,) if info else _SIZE_MULTIPLES
            self._multiple = next(m for m in multiples if self._takes(self._session, _odd_size(m)))
        except (UnmurkError, StopIteration):
            self._session, self._multiple, self._fixed_size = open_session(path), 1, declared
            if not declared or not self._takes(self._session, declared):
                raise UnmurkError(
                    f"{path}: not a restorer: it must turn a float32 [1,3,H,W] picture into another"
                ) from None

    def restore(self, pixels: Pixels, strength: float, steer: object) -> Pixels:
        seen, outputs = self._run(pixels)
        restored = next(iter(outputs.values()))
        if seen.shape != pixels.shape:
            change = resize(restored.clip(0, 1) - seen, *pixels.shape[:2])
            restored = cv2.addWeighted(
                pixels, 1 / full_scale(pixels), change, 1, 0, dtype=cv2.CV_32F
            )
        return _blend(pixels, _picture(restored, pixels), strength)

    def draw(self, pixels: Pixels, name: str) -> Pixels | None:
        found = self._run(pixels)[1].get(name)
        return None if found is None else _picture(found, pixels)

    def _run(self, pixels: Pixels) -> tuple[Pixels, dict[str, Pixels]]:
        """What the graph saw, and its outputs, all as float32 [h,w,C]."""
        shrink = min(1.0, math.sqrt(MOST_GENERAL_PIXELS / (pixels.size / 3)))
        height, width = self._fixed_size or (max(1, int(n * shrink)) for n in pixels.shape[:2])
        if (height, width) != pixels.shape[:2]:
            _say_resized(self._path, height, width)
        seen = resize(pixels, height, width).astype(np.float32) / full_scale(pixels)
        least = 0 if self._fixed_size else _LEAST_SIDE
        padded = [-(-max(n, least) // self._multiple) * self._multiple for n in (height, width)]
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
    odd = (_LEAST_SIDE // multiple) | 1
    return multiple * (odd + 2), multiple * (odd + 4)


@functools.lru_cache(16)
def _say_resized(path: Path, height: int, width: int) -> None:
    _log.warning("%s runs on a %d×%d copy, so it adds no finer detail.", path.name, width, height)


def _blend(pixels: Pixels, restored: Pixels, strength: float) -> Pixels:
    return (
        restored if strength == 1 else cv2.addWeighted(pixels, 1 - strength, restored, strength, 0)
    )


def _picture(values: Pixels, like: Pixels) -> Pixels:
    """Floats in 0..1 with one channel or three, in the shape and dtype of `like`."""
    levels = np.fmin(np.fmax(resize(values, *like.shape[:2]), 0), 1) * full_scale(like)
    levels = levels if like.dtype.kind == "f" else np.rint(levels, out=levels)
    return np.broadcast_to(np.atleast_3d(levels), like.shape).astype(like.dtype, order="C")
