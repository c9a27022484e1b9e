"""YOLO text labels, described by a data.yaml or by a classes.txt among them."""

import logging
import re
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path, PureWindowsPath
from typing import Any

import yaml

from unmurk.datasets.label_formats.common import (
    UNSPLIT,
    LabelledSet,
    Splits,
    class_name,
    labelled_photo,
    number,
    read_file,
    read_lines,
)
from unmurk.datasets.label_formats.layout import (
    PHOTO_FOLDERS,
    SPLITS,
    child,
    children,
    one_each,
    portable_path,
    require_distinct,
    result_kind,
    split_in,
    split_name,
    tails,
)
from unmurk.datasets.label_formats.yolo_rows import RowFormat, read_labels
from unmurk.errors import UnmurkError
from unmurk.media.photos import list_photos

_CLASS_LISTS = ("classes.txt", "labels/classes.txt", "obj.names")
_LabelFiles = dict[Path, Path | None]
"""Each photo's label file. Many tools write none for a photo without objects."""

log = logging.getLogger("unmurk")


def find_splits(folder: Path) -> Splits:
    for name in ("data.yaml", "data.yml", "dataset.yaml", "dataset.yml"):
        if (file := child(folder, name)).is_file():
            return splits_in_yaml(file)
    for name in _CLASS_LISTS:
        if (file := child(folder, name)).is_file():
            lines = [line for _, line in read_lines(file)] or [""]
            rows = RowFormat(tuple(class_name(line, str(file)) for line in lines))
            parts = _split_folders(child(folder, "images")) | _split_folders(folder)
            return one_each(
                (part, place, partial(_read, [place], rows, [folder]))
                for part, places in (parts or {UNSPLIT: [folder]}).items()
                for place in places
            )
    return {}


def _split_folders(folder: Path) -> dict[str, list[Path]]:
    """The folders of photos in `folder` that are named after a split, such as `Train2017`."""
    parts: dict[str, list[Path]] = {}
    for place in children(folder):
        part = split_name(re.sub(r"\d{4}$", "", place.name))
        if part in SPLITS and place.is_dir():
            parts.setdefault(part, []).append(place)
    return parts


def splits_in_yaml(path: Path) -> Splits:
    try:
        # Every value stays text, so that classes named "no" or "007" keep their names.
        settings = yaml.load(read_file(path), yaml.BaseLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        raise UnmurkError(
            f"{where}: not valid YAML: {getattr(error, 'problem', 'not text')}"
        ) from error
    if not isinstance(settings, dict):
        raise UnmurkError(f"{path}: expected the keys 'names', 'train' and 'val'")
    settings = {key.lower(): value for key, value in settings.items()}
    rows = RowFormat(_class_names(settings, path), _keypoint_values(settings, path))
    root = portable_path(str(settings.get("path", "")))
    bases = [path.parent / root, path.parent, path.parent / root.name]
    parts = {
        key: [str(entry) for entry in (value if isinstance(value, list) else [value])]
        for key, value in settings.items()
        if split_name(key) in SPLITS and value not in ("", [], "null", "~")
    }

    def read_part(key: str) -> LabelledSet:
        entries = list(dict.fromkeys(portable_path(e) for part in parts.values() for e in part))
        moved = [entry for entry in entries if _is_foreign(entry)]
        require_distinct(moved, [_locate(entry, bases) for entry in moved], path)
        places = []
        for entry in parts[key]:
            if not (place := _locate(portable_path(entry), bases)):
                raise UnmurkError(f"{path}: cannot find {entry}")
            places.append(place)
        return _read(places, rows, bases)

    splits: Splits = {split_name(key): partial(read_part, key) for key in parts}
    if not splits:
        raise UnmurkError(f"{path}: names no 'train', 'val' or 'test' photos")
    return splits


def _class_names(settings: dict[str, Any], path: Path) -> tuple[str, ...]:
    names = settings.get("names")
    if isinstance(names, dict):
        if set(names) != {str(index) for index in range(len(names))}:
            raise UnmurkError(f"{path}: 'names' must be numbered from 0, without gaps")
        names = [names[str(index)] for index in range(len(names))]
    if not names or not isinstance(names, list) or not all(isinstance(n, str) for n in names):
        raise UnmurkError(f"{path}: 'names' must list the classes")
    if settings.get("nc") and number(settings["nc"], f"{path}, nc") != len(names):
        raise UnmurkError(f"{path}: 'nc' is {settings['nc']}, but 'names' lists {len(names)}")
    return tuple(class_name(name, str(path)) for name in names)


def _keypoint_values(settings: dict[str, Any], path: Path) -> int | None:
    """How many numbers follow the box in a row of pose labels, if the file says."""
    if "kpt_shape" not in settings:
        return 0 if settings.get("task") in ("segment", "obb") else None
    shape = settings["kpt_shape"]
    if not isinstance(shape, list) or len(shape) != 2:
        raise UnmurkError(f"{path}: 'kpt_shape' must be two numbers, such as [17, 3]")
    count, each = (number(value, f"{path}, kpt_shape") for value in shape)
    return int(count * each)


def _is_foreign(entry: Path) -> bool:
    """Whether the path starts outside the set, on any system."""
    return bool(PureWindowsPath(entry).anchor) or entry.parts[:1] in (("..",), ("~",))


def _locate(entry: Path, bases: Sequence[Path], *, any_case: bool = True) -> Path | None:
    """Paths are often those of the machine that wrote them, and Roboflow adds a needless "../"."""
    split = next((name for name in map(split_in, reversed(entry.parts[-3:])) if name), None)
    for tail in tails(entry):
        dropped = entry.parts[: len(entry.parts) - len(tail.parts)]
        for base in bases:
            # Darknet and CVAT list photos under a "data" folder that the export does not have.
            is_root = not dropped or dropped[-1] in ("data", base.absolute().name)
            # Without its split, the end of a path could be another split's photos.
            is_safe = _is_foreign(entry) and (split is None or split in map(split_in, tail.parts))
            if is_root or is_safe:
                place = child(base, str(tail)) if any_case else base / tail
                if place.exists():
                    return place
    return None


def _read(places: Sequence[Path], rows: RowFormat, bases: Sequence[Path]) -> LabelledSet:
    files: _LabelFiles = {}
    for place in places:
        if place.is_dir():
            files |= _without_copies(_label_files(list_photos(place)), place)
        else:
            files |= _label_files(_listed_photos(place, bases))
    if files and not any(files.values()):
        raise UnmurkError(f"{places[0]}: no .txt labels beside the photos or in a 'labels' folder")
    require_distinct(list(files), list(files.values()), places[0])
    if count := list(files.values()).count(None):
        log.info("%s: photos without a label file, taken to be empty: %d", places[0], count)
    labels = read_labels([file for file in files.values() if file], rows)
    labelled = [
        labelled_photo(photo, labels[file] if file else [], None, relative=True)
        for photo, file in files.items()
    ]
    return LabelledSet(rows.class_names, labelled)


def _listed_photos(listing: Path, bases: Sequence[Path]) -> list[Path]:
    photos = {}
    for line_number, line in read_lines(listing):
        name = portable_path(line)
        if not (photo := _locate(name, [listing.parent, *bases], any_case=False)):
            raise UnmurkError(f"{listing}, line {line_number}: cannot find {line}")
        photos[name] = photo
    require_distinct(list(photos), list(photos.values()), listing)
    return list(photos.values())


def _label_files(photos: Sequence[Path]) -> _LabelFiles:
    @cache
    def texts_for(folder: Path) -> dict[str, Path]:
        """The files of the parallel 'labels' folder and of `folder`, by name and in lower case."""
        parallel = [
            child(images.parent, f"labels/{folder.relative_to(images)}")
            for images in (folder, *folder.parents)
            if images.name.lower() in PHOTO_FOLDERS
        ]
        files = [file for place in (folder, *parallel[:1]) for file in children(place)]
        return {file.name.lower(): file for file in files} | {file.name: file for file in files}

    def label_file(photo: Path) -> Path | None:
        texts = texts_for(photo.absolute().parent)
        names = (f"{photo.stem}.txt", f"{photo.name}.txt")
        return next((texts[n] for n in (*names, *map(str.lower, names)) if n in texts), None)

    return {photo: label_file(photo) for photo in photos}


def _without_copies(files: _LabelFiles, root: Path) -> _LabelFiles:
    """Leave out copies of the photos, which would teach that their objects are background.

    One without labels is known by unmurk's names for results, or by having a labelled photo's
    name in a folder that has no labels. One with boxes drawn on it goes even if it has labels.
    """
    labelled = [photo for photo, file in files.items() if file]
    stems = {photo.stem for photo in labelled if not result_kind(photo, root)}
    folders = {photo.parent for photo in labelled}

    def is_copy(photo: Path) -> bool:
        kind = result_kind(photo, root)
        if files[photo]:
            return kind == "detected" and photo.stem.removesuffix("-detected") in stems
        return bool(kind) or (photo.stem in stems and photo.parent not in folders)

    copies = dict.fromkeys(filter(is_copy, files))
    if copies:
        message = "%s: left out what seem to be copies of its photos: %d, such as %s"
        log.warning(message, root, len(copies), next(iter(copies)).relative_to(root))
    return {photo: file for photo, file in files.items() if photo not in copies}
