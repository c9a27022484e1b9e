"""Reading a set of photos with boxes, whichever format and layout it has."""

import os
from functools import partial
from pathlib import Path

from unmurk.datasets.label_formats import coco, voc, yolo
from unmurk.datasets.label_formats.common import UNSPLIT, LabelledPhoto, LabelledSet, Splits
from unmurk.datasets.label_formats.layout import SPLITS, children, one_each, split_name
from unmurk.errors import UnmurkError, UsageError

__all__ = ["UNSPLIT", "LabelledPhoto", "LabelledSet", "is_labelled", "list_splits", "read_labelled"]


def read_labelled(path: str | os.PathLike[str], split: str | None = None) -> LabelledSet:
    """Read a COCO JSON file, a data.yaml, or a folder of COCO, YOLO or VOC labels.

    Without `split`, it reads the validation part, or else the set's only part.
    """
    splits = _find_splits(Path(path))
    name = split_name(split) if split else "val" if len(splits) > 1 else next(iter(splits))
    if name not in splits:
        raise UsageError(f"{path}: has no '{name}' split, only {', '.join(splits)}")
    labelled = splits[name]()
    if not labelled.photos:
        raise UnmurkError(f"{path}: its '{name}' split holds no photos")
    return labelled


def list_splits(path: str | os.PathLike[str]) -> list[str]:
    """The names of a set's parts; `[UNSPLIT]` for a set that is not divided."""
    return list(_find_splits(Path(path)))


def is_labelled(path: Path) -> bool:
    """Whether `path` is a label file or a folder with labels, however sound they are."""
    if path.is_dir():
        return bool(_search(path))
    return path.suffix.lower() in (".yaml", ".yml", ".json")


def _find_splits(path: Path) -> Splits:
    if not path.exists():
        raise UnmurkError(f"{path}: no such file or folder")
    if path.is_file():
        if path.suffix.lower() in (".yaml", ".yml"):
            return yolo.splits_in_yaml(path)
        if path.suffix.lower() == ".json":
            return {UNSPLIT: partial(coco.read, path)}
    elif splits := _search(path):
        return splits
    raise UnmurkError(
        f"{path}: found no COCO JSON, data.yaml, classes.txt or VOC XML labels in it, or in "
        "a folder such as Annotations within it; give the folder that holds photos and labels"
    )


def _search(root: Path) -> Splits:
    return _splits_in(root) or _one_folder_each(root) or voc.search_splits(root)


def _splits_in(folder: Path) -> Splits:
    # A lone classes.txt also lies among VOC files, so VOC is asked before YOLO.
    return coco.find_splits(folder) or voc.find_splits(folder) or yolo.find_splits(folder)


def _one_folder_each(root: Path) -> Splits:
    return one_each(
        (split_name(folder.name), folder, splits[UNSPLIT])
        for folder in children(root)
        if folder.is_dir()
        and split_name(folder.name) in SPLITS
        and UNSPLIT in (splits := _splits_in(folder) or voc.search_splits(folder))
    )
