"""Sort the folders given for training into pairs, hazy photos and clear photos."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import cv2
import numpy as np

from unmurk.datasets.pairs import Pair, find_pairs, read_pair
from unmurk.errors import UnmurkError
from unmurk.image.operations import resize
from unmurk.media.photos import list_photos

HAZY_WORDS = {"hazy", "haze", "fog", "foggy", "mist", "misty", "smog", "traina"}
_CLEAR_WORDS = {"clear", "clean", "trainb"}
_UNPAIRED_ADVICE = "for unpaired photos give each folder by itself: --data hazy --data clear"
_MIN_LIKENESS = 0.2
_PAIRS_CHECKED = 5


@dataclass
class HazeData:
    pairs: list[Pair] = field(default_factory=list)
    hazy: list[Path] = field(default_factory=list)
    clear: list[Path] = field(default_factory=list)


def sort_folders(folders: Sequence[Path]) -> HazeData:
    """Each folder holds pairs, or CUT's trainA/ and trainB/, or is named for what it holds."""
    data = HazeData()
    for folder in folders:
        if (folder / "trainA").is_dir() and (folder / "trainB").is_dir():
            data.hazy += _photos_in(folder / "trainA")
            data.clear += _photos_in(folder / "trainB")
        elif pairs := _true_pairs(folder):
            data.pairs += pairs
        else:
            photos = _photos_in(folder)
            (data.hazy if _is_named_hazy(folder) else data.clear).extend(photos)
    return data


def _photos_in(folder: Path) -> list[Path]:
    if photos := list_photos(folder):
        return photos
    raise UnmurkError(f"{folder}: holds no photos")


def _is_named_hazy(folder: Path) -> bool:
    words = set(re.findall("[a-z]+", folder.absolute().name.casefold()))
    is_hazy, is_clear = bool(words & HAZY_WORDS), bool(words & _CLEAR_WORDS)
    if is_hazy == is_clear or words & {"no", "non", "free"}:
        raise UnmurkError(
            f"{folder}: holds no pairs, and its name does not say whether its photos are hazy or "
            "clear; name it, or a link to it, 'hazy' or 'clear'"
        )
    return is_hazy


def _true_pairs(folder: Path) -> list[Pair]:
    """Numbered frames of two different videos match by name too, so compare what they show."""
    list_photos(folder)  # A missing folder is no reason for advice on pairs.
    try:
        pairs = find_pairs(folder)
        checked = pairs[:: max(1, len(pairs) // _PAIRS_CHECKED)]
        if checked and median(map(_likeness, checked)) < _MIN_LIKENESS:
            raise UnmurkError(f"{folder}: photos with matching names show different scenes")
    except UnmurkError as error:
        raise UnmurkError(f"{error} ({_UNPAIRED_ADVICE})") from error
    return pairs


def _likeness(pair: Pair) -> float:
    """The correlation of two photos' edges, which haze weakens but does not move."""
    hazy, clear = (
        cv2.Laplacian(resize(photo.mean(2, dtype=np.float32), 48, 48), -1).ravel()
        for photo in read_pair(pair)
    )
    scale = np.linalg.norm(hazy) * np.linalg.norm(clear)
    return float(hazy @ clear / scale) if scale else 1.0
