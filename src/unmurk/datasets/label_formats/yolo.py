"""YOLO text labels, described by a data.yaml or by a classes.txt among them."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from unmurk.datasets.label_formats.common import (
    UNSPLIT,
    Label,
    LabelledSet,
    Splits,
    class_name,
    labelled_photo,
    number,
    portable_path,
    read_file,
    read_lines,
    split_name,
)
from unmurk.errors import UnmurkError
from unmurk.media.photos import list_photos

_CLASS_LISTS = ("classes.txt", "labels/classes.txt", "obj.names")
# A box may hang over the edge; a value past this is in pixels or per cent.
_LARGEST_COORDINATE = 2


def find_splits(folder: Path) -> Splits:
    for name in ("data.yaml", "data.yml", "dataset.yaml"):
        if (folder / name).is_file():
            return splits_in_yaml(folder / name)
    for name in _CLASS_LISTS:
        if (folder / name).is_file():
            lines = [line for _, line in read_lines(folder / name)] or [""]
            class_names = tuple(class_name(line, str(folder / name)) for line in lines)
            parts = {
                split_name(part): [folder / place]
                for part in ("train", "val", "valid", "test")
                for place in (f"images/{part}", part)
                if (folder / place).is_dir()
            } or {UNSPLIT: [folder]}
            return {part: partial(_read, places, class_names) for part, places in parts.items()}
    return {}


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
    class_names = _class_names(settings, path)

    def read_part(entries: str | list[str]) -> LabelledSet:
        listed = entries if isinstance(entries, list) else [entries]
        root = str(settings.get("path", ""))
        return _read([_locate(str(entry), root, path) for entry in listed], class_names)

    splits: Splits = {
        split_name(part): partial(read_part, settings[part])
        for part in ("train", "val", "valid", "validation", "test")
        if settings.get(part) not in (None, "", [], "null", "~")
    }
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


def _locate(entry: str, root: str, description: Path) -> Path:
    """Roboflow writes a needless "../", and 'path' is often a folder on another machine."""
    relative = portable_path(entry)
    for base in (description.parent / portable_path(root), description.parent):
        for place in (base / relative, base / relative.as_posix().removeprefix("../")):
            if place.exists():
                return place
    raise UnmurkError(f"{description}: cannot find {entry}")


def _read(places: Sequence[Path], class_names: tuple[str, ...]) -> LabelledSet:
    photos = dict.fromkeys(photo for place in places for photo in _photos_in(place))
    files = {photo: _label_file(photo) for photo in photos}
    if photos and not any(files.values()):
        raise UnmurkError(f"{places[0]}: no .txt labels beside the photos or in a 'labels' folder")
    labelled = [
        labelled_photo(photo, _labels(file, len(class_names)) if file else [], None, relative=True)
        for photo, file in files.items()
    ]
    return LabelledSet(class_names, labelled)


def _photos_in(place: Path) -> list[Path]:
    """A folder's photos, or the ones that a text file lists."""
    if place.is_dir():
        return list_photos(place)
    # Darknet and CVAT list them under a "data" folder that the export does not have.
    listed = [portable_path(line) for _, line in read_lines(place)]
    return [
        place.parent / (name if (place.parent / name).exists() else str(name).removeprefix("data/"))
        for name in listed
    ]


def _label_file(photo: Path) -> Path | None:
    """None for a photo without objects, for which many tools write no file."""
    beside = photo.absolute().with_suffix(".txt")
    parallel = [
        folder.with_name("labels") / beside.relative_to(folder)
        for folder in beside.parents
        if folder.name.lower() in ("images", "jpegimages")
    ]
    return next((file for file in [*parallel[:1], beside] if file.is_file()), None)


def _labels(path: Path, class_count: int) -> list[Label]:
    rows = {" ".join(line.split()): line_number for line_number, line in read_lines(path)}
    return [
        _label(row, f"{path}, line {line_number}", class_count)
        for row, line_number in rows.items()
        if not row.startswith("#")
    ]


def _label(row: str, where: str, class_count: int) -> Label:
    class_id, *values = (number(word, where) for word in row.split())
    if class_id not in range(class_count):
        raise UnmurkError(f"{where}: class {class_id:g} is not one of 0 to {class_count - 1}")
    if len(values) in (4, 5):  # a fifth is the confidence of a model that made the label
        x, y, width, height = values = values[:4]
        box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    elif len(values) >= 6 and len(values) % 2 == 0:
        box = [min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])]
    else:
        raise UnmurkError(f"{where}: expected a class and then a box or a polygon")
    if max(values) > _LARGEST_COORDINATE:
        raise UnmurkError(f"{where}: coordinates must be fractions of the photo, from 0 to 1")
    return Label(box, int(class_id), where)
