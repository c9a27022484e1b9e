"""Pascal VOC XML: VOC's and RTTS's trees, or files beside their photos as labelImg leaves them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from unmurk.datasets.label_formats.common import (
    UNSPLIT,
    Label,
    LabelledPhoto,
    LabelledSet,
    Splits,
    class_name,
    is_set,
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
)
from unmurk.errors import UnmurkError
from unmurk.media.photos import list_photos

_DECLARATION = re.compile(rb"""<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")


def find_splits(folder: Path) -> Splits:
    """The splits of a set whose XML files are in one of the usual places."""
    for name in ("Annotations", "labels", ""):
        if _xml_files(labels := child(folder, name)):
            return _listed_splits(folder, [labels])
    return {}


def search_splits(root: Path) -> Splits:
    """The splits of a set whose XML files are in other folders, such as `annots` or `xml/train`."""
    inner = [folder for folder in children(root) if folder.is_dir()]
    inner += [folder for outer in inner for folder in children(outer) if _is_split_folder(folder)]
    folders: dict[str, list[Path]] = defaultdict(list)
    for folder in inner:
        if _holds_labels(folder):
            folders[split_in(folder.name) or UNSPLIT].append(folder)
    if UNSPLIT not in folders:
        return {name: partial(_read, root, places, None) for name, places in folders.items()}
    if len(folders) > 1:
        raise UnmurkError(f"{folders[UNSPLIT][0]}: holds labels, but its name gives no split")
    return _listed_splits(root, folders[UNSPLIT])


def _is_split_folder(path: Path) -> bool:
    return split_name(path.name) in SPLITS and path.is_dir()


def _holds_labels(folder: Path) -> bool:
    """Cameras and editors also leave XML files, so the content decides."""
    return any(b"<annotation" in read_file(file) for file in _xml_files(folder)[:3])


def _listed_splits(root: Path, folders: Sequence[Path]) -> Splits:
    listed = one_each(
        (split_name(listing.stem), listing, partial(_read, root, folders, listing))
        for listing in children(child(root, "ImageSets/Main"))
        if listing.suffix.lower() == ".txt" and split_name(listing.stem) in (*SPLITS, "trainval")
    )
    return listed or {UNSPLIT: partial(_read, root, folders, None)}


def _xml_files(folder: Path) -> list[Path]:
    return [file for file in children(folder) if file.suffix.lower() == ".xml"]


def _read(root: Path, folders: Sequence[Path], listing: Path | None) -> LabelledSet:
    trees = {file: _parse(file) for folder in folders for file in _xml_files(folder)}
    # Taken from every file, so that all splits number their classes alike.
    names = {_name(entry, file) for file in trees for entry in trees[file].findall("object")}
    class_names = tuple(sorted(names))

    files = _listed_files(listing, list(trees)) if listing else list(trees)
    photos = _Photos(root)
    found = [photos.find(file, trees[file]) for file in files]
    require_distinct([file.relative_to(root) for file in files], found, root)
    labelled = [
        _labelled_photo(photo, file, trees[file], class_names)
        for photo, file in zip(found, files, strict=True)
    ]
    return LabelledSet(class_names, labelled)


def _listed_files(listing: Path, files: Sequence[Path]) -> list[Path]:
    namesakes = _by_stem(files)
    listed = []
    for line_number, stem in read_lines(listing):
        if stem not in namesakes:
            raise UnmurkError(f"{listing}, line {line_number}: no {stem}.xml in {files[0].parent}")
        listed += namesakes[stem]
    return list(dict.fromkeys(listed))


def _by_stem(paths: Sequence[Path]) -> dict[str, list[Path]]:
    namesakes: dict[str, list[Path]] = {}
    for path in paths:
        namesakes.setdefault(path.stem, []).append(path)
    return namesakes


class _Photos:
    """The photos of a set, from which each XML file picks its own."""

    def __init__(self, root: Path) -> None:
        usual = (child(root, name) for name in PHOTO_FOLDERS)
        self._folder = next((folder for folder in usual if folder.is_dir()), root)
        photos = list_photos(self._folder)
        if not photos:  # The folder of XML files was given, and not the one above it.
            siblings = (child(root.resolve().parent, name) for name in PHOTO_FOLDERS)
            self._folder = next((folder for folder in siblings if folder.is_dir()), self._folder)
            photos = list_photos(self._folder)
        self._namesakes = _by_stem(photos)

    def find(self, file: Path, tree: ElementTree.Element) -> Path:
        stated = portable_path(tree.findtext("filename") or "")
        # <filename> comes second: it goes stale when files are renamed.
        photos = self._originals(file.stem, file) or self._originals(stated.stem, file)
        if not photos:
            raise UnmurkError(f"{file}: cannot find its photo in {self._folder}")
        photos = [photo for photo in photos if photo.parent == file.parent] or photos
        if split := split_in(file.parent.name):
            photos = [photo for photo in photos if self._split_of(photo) in (split, None)]
            if not photos:
                raise UnmurkError(f"{file}: cannot find its photo in the '{split}' split")
        # A folder of results inside the folder of photos repeats their names.
        top = min((photo.parent for photo in photos), key=lambda folder: len(folder.parts))
        photos = [photo for photo in photos if top not in photo.parent.parents]
        photos = [photo for photo in photos if photo.name == stated.name] or photos
        if len(photos) > 1:
            raise UnmurkError(f"{file}: could belong to {photos[0]} or {photos[1]}; move one away")
        return photos[0]

    def _originals(self, stem: str, file: Path) -> list[Path]:
        return [
            photo
            for photo in self._namesakes.get(stem, [])
            if photo.parent == file.parent or not result_kind(photo.parent, self._folder)
        ]

    def _split_of(self, photo: Path) -> str | None:
        return split_in(str(photo.parent.relative_to(self._folder)))


def _parse(path: Path) -> ElementTree.Element:
    content = read_file(path).lstrip()
    # The XML parser knows no encoding with several bytes to a character, apart from Unicode's.
    declared = _DECLARATION.match(content)
    try:
        tree = ElementTree.fromstring(content.decode(declared[1].decode()) if declared else content)
    except UnicodeDecodeError as error:
        raise UnmurkError(f"{path}: not in {error.encoding}, the encoding it declares") from error
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise UnmurkError(f"{path}: not valid XML: {error}") from error
    if tree.tag != "annotation":
        raise UnmurkError(f"{path}: not a VOC label file: it starts with <{tree.tag}>")
    return tree


def _name(entry: ElementTree.Element, path: Path) -> str:
    return class_name(entry.findtext("name"), str(path))


def _labelled_photo(
    photo: Path, path: Path, tree: ElementTree.Element, class_names: tuple[str, ...]
) -> LabelledPhoto:
    labels = []
    for position, entry in enumerate(tree.findall("object"), 1):
        where = f"{path}, object {position}"
        corners = [entry.findtext(f"bndbox/{key}") for key in ("xmin", "ymin", "xmax", "ymax")]
        if None in corners:
            raise UnmurkError(f"{where}: needs a <bndbox> with four sides")
        difficult = is_set(entry.findtext("difficult"))
        x1, y1, x2, y2 = (number(value, where) for value in corners)
        # VOC gives a box's first and last pixel, counted from 1.
        box = [min(x1, x2) - 1, min(y1, y2) - 1, max(x1, x2), max(y1, y2)]
        labels.append(Label(box, class_names.index(_name(entry, path)), where, difficult))
    width, height = (
        number(tree.findtext(f"size/{k}") or 0, str(path)) for k in ("width", "height")
    )
    return labelled_photo(photo, labels, (width, height))
