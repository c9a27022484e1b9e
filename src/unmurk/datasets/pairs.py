"""Paired photos for training and scoring restorers: which pairs to use, and reading one."""

import csv
import io
import re
from collections import defaultdict
from pathlib import Path

from unmurk.datasets.pair_layouts import Pair, Split, find_pairs
from unmurk.errors import UnmurkError
from unmurk.image.pixels import Rgb8
from unmurk.media.photos import read_rgb

__all__ = ["HELD_OUT_SHARE", "Pair", "find_pairs", "hold_out", "pairs_to_score", "read_pair"]

HELD_OUT_SHARE = 0.1

_SOTS_BORDER = 10  # SOTS-indoor's references have this much more on every side.
_NEIGHBOURS = 4  # Photos with neighbouring names are often of one place, so they stay together.


def read_pair(pair: Pair) -> tuple[Rgb8, Rgb8]:
    """The degraded photo and its reference, upright and of one size."""
    degraded, reference = read_rgb(pair.degraded), read_rgb(pair.reference)
    if all(reference.shape[axis] - degraded.shape[axis] == 2 * _SOTS_BORDER for axis in (0, 1)):
        reference = reference[_SOTS_BORDER:-_SOTS_BORDER, _SOTS_BORDER:-_SOTS_BORDER]
    if degraded.shape != reference.shape:
        raise UnmurkError(
            f"{pair.degraded}: {degraded.shape[1]}×{degraded.shape[0]} pixels, but its reference "
            f"{pair.reference} is {reference.shape[1]}×{reference.shape[0]}"
        )
    return degraded, reference


def pairs_to_score(folder: Path, split: Split | None = None) -> list[Pair]:
    """The pairs of `split`. By default the test set, or else the validation set, or else all.

    Without a validation split, `val` means the scenes that training holds out by default.
    """
    pairs = find_pairs(folder)
    if not pairs:
        raise UnmurkError(
            f"{folder}: no pairs; it needs two folders of photos with matching names, "
            "such as low/ and high/, or hazy/ and clear/"
        )
    if split is None:
        return _of_split(pairs, "test") or _of_split(pairs, "val") or pairs
    if chosen := hold_out(pairs, HELD_OUT_SHARE)[1] if split == "val" else _of_split(pairs, split):
        return chosen
    raise UnmurkError(f"{folder}: has no {split} split")


def hold_out(pairs: list[Pair], share: float) -> tuple[list[Pair], list[Pair]]:
    """Pairs to train on and pairs to validate on, with no scene in both. Never a test pair.

    A validation split is used if there is one. Otherwise about `share` of the scenes are held
    out, evenly spread and the same every time.
    """
    training = _of_split(pairs, "train")
    if validation := _of_split(pairs, "val"):
        return training, validation
    scenes = _by_scene(training)
    if not share or len(scenes) < 2:
        return training, []
    wanted = min(max(1, round(share * len(scenes))), len(scenes) - 1)
    run = _NEIGHBOURS if wanted >= 2 * _NEIGHBOURS and share <= 0.5 else 1
    runs = wanted // run
    starts = [int((index + 0.5) * len(scenes) / runs) - run // 2 for index in range(runs)]
    held = {pair for start in starts for scene in scenes[start : start + run] for pair in scene}
    return [p for p in training if p not in held], [p for p in training if p in held]


def _of_split(pairs: list[Pair], split: Split) -> list[Pair]:
    return [pair for pair in pairs if (pair.split or "train") == split]


def _by_scene(pairs: list[Pair]) -> list[list[Pair]]:
    """Pairs grouped as a scenes.csv says, or else by their reference, in the order of names."""
    sets = {pair.degraded.parent.parent for pair in pairs}
    listed = {folder: _read_scenes(folder) for folder in sets}
    scenes: defaultdict[tuple[Path, str | Path], list[Pair]] = defaultdict(list)
    for pair in sorted(pairs, key=lambda pair: _in_number_order(pair.degraded)):
        folder = pair.degraded.parent.parent
        scenes[folder, listed[folder].get(pair.degraded.name, pair.reference)].append(pair)
    return list(scenes.values())


def _in_number_order(path: Path) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path.as_posix())


def _read_scenes(folder: Path) -> dict[str, str]:
    """File names and their scenes, from a scenes.csv beside `folder`'s photo folders or above."""
    files = (folder / "scenes.csv", folder.absolute().parent / "scenes.csv")
    path = next(filter(Path.is_file, files), None)
    if path is None:
        return {}
    try:
        rows = csv.DictReader(io.StringIO(path.read_text(encoding="utf-8-sig")), restval="")
        rows.fieldnames = [name.strip().casefold() for name in rows.fieldnames or ()]
        if not {"name", "scene"} <= set(rows.fieldnames):
            raise UnmurkError(f"{path}: needs the comma-separated columns 'name' and 'scene'")
        return {
            row["name"].strip(): row["scene"].strip()
            for row in rows
            if row.get("split", "").strip() in ("", folder.absolute().name)
        }
    except (OSError, UnicodeError, csv.Error) as error:
        raise UnmurkError(f"{path}: not a readable UTF-8 CSV file: {error}") from error
