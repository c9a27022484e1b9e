"""Exposure brackets: finding them, and making pairs of their darker frames."""

import re
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from unmurk.errors import UnmurkError
from unmurk.image.operations import resize, shrink
from unmurk.image.pixels import Rgb8, to_uint8
from unmurk.media.photos import list_photos, read_rgb

_WORDS = {"bracket", "brackets", "exposures"}
_FUSION_SIDE = 256
_GOOD_LEVEL = 0.45
_MIN_LEVEL = 0.008  # A frame darker than this holds nothing to learn from.


def find_brackets(folder: Path) -> list[list[Path]]:
    """The frames in each subfolder, if `folder` is named for brackets."""
    if not _WORDS & set(re.findall("[a-z]+", folder.absolute().name.casefold())):
        return []
    scenes: dict[Path, list[Path]] = {}
    for path in list_photos(folder):
        scenes.setdefault(path.parent, []).append(path)
    for scene, frames in scenes.items():
        if scene == folder or len(frames) < 2:
            raise UnmurkError(f"{scene}: each bracket needs a subfolder with two frames or more")
    return list(scenes.values())


def bracket_pairs(paths: Sequence[Path], side: int) -> list[tuple[Rgb8, Rgb8]]:
    """Each frame that is not overexposed, with its reference, squeezed into a square.

    The reference is the bracket's exposure fusion (Mertens et al., 2007), which opens the shadows.
    For the darkest frames it is the best-exposed frame, which has more contrast.
    """
    first = shrink(read_rgb(paths[0]), _FUSION_SIDE)
    frames = [first, *(resize(read_rgb(path), *first.shape[:2]) for path in paths[1:])]
    fused = resize(cv2.createMergeMertens().process(frames).clip(0, 1), side, side)
    frames = [resize(frame, side, side) for frame in frames]
    best = min(frames, key=lambda frame: abs(frame.mean() / 255 - _GOOD_LEVEL)) / np.float32(255)
    pairs = []
    for frame in frames:
        if _MIN_LEVEL < (level := frame.mean() / 255) < _GOOD_LEVEL:
            share = np.interp(level, (0.15, 0.25), (1, 0))
            pairs.append((frame, to_uint8(fused + np.float32(share) * (best - fused))))
    return pairs
