"""COCO JSON, in the layouts of COCO itself, CVAT, Label Studio, FiftyOne and Roboflow."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from numpy.typing import NDArray

from unmurk.datasets.label_formats.common import (
    UNSPLIT,
    Label,
    LabelledSet,
    Splits,
    class_name,
    is_set,
    labelled_photo,
    number,
    read_file,
)
from unmurk.datasets.label_formats.layout import (
    child,
    children,
    one_each,
    portable_path,
    require_distinct,
    split_name,
    tails,
)
from unmurk.errors import UnmurkError
from unmurk.files import whole_file

_SPLIT_IN_NAME = re.compile(
    r"(?:instances_)?(train|training|val|valid|validation|test|testing)(?:\d{4})?", re.I
)
_USUAL_NAMES = ("*.coco.json", "annotations.json", "labels.json", "result.json", "instances*.json")


def find_splits(folder: Path) -> Splits:
    files = [
        file
        for place in (folder, child(folder, "annotations"))
        for file in children(place)
        if file.suffix.lower() == ".json"
    ]
    named = [
        (split_name(match[1]), file)
        for file in files
        if (match := _SPLIT_IN_NAME.fullmatch(file.stem))
    ]
    if not named:
        beside = child(folder.resolve().parent, f"{folder.resolve().name}.json")
        usual = [f for f in files if any(fnmatch(f.name.lower(), name) for name in _USUAL_NAMES)]
        found = usual or ([beside] if beside.is_file() else [])
        named = [(UNSPLIT if len(found) == 1 else split_name(file.stem), file) for file in found]
    return one_each((name, file, partial(read, file)) for name, file in named)


def read(path: Path) -> LabelledSet:
    try:
        content = json.loads(read_file(path))
    except json.JSONDecodeError as error:
        raise UnmurkError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}") from error
    except UnicodeDecodeError as error:
        raise UnmurkError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    try:
        return _read_content(path, content)
    except KeyError as error:
        raise UnmurkError(f"{path}: not COCO labels: an entry lacks {error}") from error
    except (TypeError, AttributeError) as error:
        raise UnmurkError(f"{path}: not COCO's images, annotations and categories") from error


class CocoWriter:
    """Collects photos and their objects for one file."""

    info: ClassVar[dict[str, str]] = {}

    def __init__(self, class_names: Sequence[str]) -> None:
        self._categories = [{"id": key, "name": name} for key, name in enumerate(class_names, 1)]
        self._images: list[dict[str, Any]] = []
        self._annotations: list[dict[str, Any]] = []

    def add_photo(
        self,
        name: str,
        width: int,
        height: int,
        xyxy: NDArray[Any],
        class_id: NDArray[Any],
        **fields: NDArray[Any],
    ) -> None:
        """`fields` are more keys for the annotations, with a number for each."""
        image = len(self._images) + 1
        self._images.append({"id": image, "file_name": name, "width": width, "height": height})
        for row, (left, top, right, bottom) in enumerate(xyxy.tolist()):
            self._annotations.append(
                {
                    "id": len(self._annotations) + 1,
                    "image_id": image,
                    "category_id": int(class_id[row]) + 1,
                    "bbox": [round(value, 3) for value in (left, top, right - left, bottom - top)],
                    "area": round((right - left) * (bottom - top), 3),
                    "iscrowd": 0,
                    **{key: round(values[row].item(), 4) for key, values in fields.items()},
                }
            )

    def write(self, path: Path) -> None:
        content = {
            "info": self.info,
            "images": self._images,
            "annotations": self._annotations,
            "categories": self._categories,
        }
        with whole_file(path) as partial_file:
            partial_file.write_text(json.dumps(content))


def write(labelled: LabelledSet, path: Path, photo_folder: Path) -> None:
    """Write labels that `read` gives back. File names are relative to `photo_folder`."""
    writer = CocoWriter(labelled.class_names)
    for photo in labelled.photos:
        name = photo.path.relative_to(photo_folder).as_posix()
        fields = {"area": photo.area, "iscrowd": photo.ignore.astype(int)}
        writer.add_photo(name, photo.width, photo.height, photo.xyxy, photo.class_id, **fields)
    writer.write(path)


def _read_content(path: Path, content: dict[str, Any]) -> LabelledSet:
    names = {
        _id(entry["id"]): class_name(entry["name"], str(path)) for entry in content["categories"]
    }
    class_names = tuple(dict.fromkeys(names.values()))
    class_ids = {key: class_names.index(name) for key, name in names.items()}
    images = {_id(entry["id"]): entry for entry in content["images"]}
    if len(images) < len(content["images"]) or len(names) < len(content["categories"]):
        raise UnmurkError(f"{path}: two images or two categories share an id")

    labels = defaultdict(list)
    for position, entry in enumerate(content.get("annotations") or [], 1):
        where = f"{path}, annotation {position}"
        for key, known in (("image_id", images), ("category_id", names)):
            if _id(entry.get(key)) not in known:
                raise UnmurkError(f"{where}: unknown {key} {entry.get(key)}")
        labels[_id(entry["image_id"])].append(
            Label(
                _box(entry, where),
                class_ids[_id(entry["category_id"])],
                where,
                ignore=is_set(entry.get("iscrowd")) or is_set(entry.get("ignore")),
                area=number(entry.get("area") or 0, where),
            )
        )
    folders = _photo_folders(path)
    photos = []
    for key, entry in images.items():
        width, height = (number(entry.get(k) or 0, str(path)) for k in ("width", "height"))
        photo = _find_photo(portable_path(entry["file_name"]), folders, path)
        photos.append(labelled_photo(photo, labels[key], (width, height)))
    entries = [f"image {key} ({entry['file_name']})" for key, entry in images.items()]
    require_distinct(entries, [photo.path for photo in photos], path)
    return LabelledSet(class_names, photos)


def _id(value: object) -> str:
    """7, 7.0 and "7" are one id."""
    return str(value).removesuffix(".0")


def _box(annotation: dict[str, Any], where: str) -> list[float]:
    if box := annotation.get("bbox"):
        if len(box) != 4:
            raise UnmurkError(f"{where}: bbox must be x, y, width and height")
        x, y, width, height = (number(value, where) for value in box)
        return [x, y, x + width, y + height]
    outlines = annotation.get("segmentation")
    if not isinstance(outlines, list) or not any(len(outline) > 1 for outline in outlines):
        raise UnmurkError(f"{where}: has neither a bbox nor a polygon")
    values = [number(value, where) for outline in outlines for value in outline]
    return [min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])]


def _photo_folders(path: Path) -> list[Path]:
    """Where the photos may be, with those folders first that are named after the file's split."""
    split = split_name(path.stem.lower().removeprefix("instances_"))
    folders = []
    for root in (path.parent, path.resolve().parent.parent):
        images = child(root, "images")
        named = [f for f in children(root) + children(images) if split_name(f.name) == split]
        folders += [*named, *(child(f, "images") for f in named), root, images, child(root, "data")]
    return [folder for folder in folders if folder.is_dir()]


def _find_photo(name: Path, folders: list[Path], labels: Path) -> Path:
    for relative in tails(name):
        for folder in folders:
            if (folder / relative).is_file():
                return folder / relative
    raise UnmurkError(f"{labels}: cannot find the photo {name} in or near {labels.parent}")
