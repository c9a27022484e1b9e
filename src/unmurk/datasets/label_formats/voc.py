"""Pascal VOC XML: VOC's and RTTS's trees, or files beside their photos as labelImg leaves them."""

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
    portable_path,
    read_file,
    read_lines,
)
from unmurk.errors import UnmurkError
from unmurk.media.photos import list_photos


def find_splits(folder: Path) -> Splits:
    for name in ("Annotations", "annotations", "labels", ""):
        if _xml_files(folder / name):
            lists: dict[str, Path | None] = {
                part: listing
                for part in ("train", "val", "trainval", "test")
                if (listing := folder / "ImageSets" / "Main" / f"{part}.txt").is_file()
            }
            return {
                part: partial(_read, folder, folder / name, listing)
                for part, listing in (lists or {UNSPLIT: None}).items()
            }
    return {}


def _xml_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob("*.[xX][mM][lL]") if not file.name.startswith("."))


def _read(root: Path, labels: Path, listing: Path | None) -> LabelledSet:
    files = {file.stem: file for file in _xml_files(labels)}
    trees = {stem: _parse(file) for stem, file in files.items()}
    # Taken from every file, so that all splits number their classes alike.
    names = {_name(entry, files[stem]) for stem in trees for entry in trees[stem].findall("object")}
    class_names = tuple(sorted(names))

    stems = list(files)
    if listing:
        lines = read_lines(listing)
        for line_number, stem in lines:
            if stem not in files:
                raise UnmurkError(f"{listing}, line {line_number}: no {stem}.xml in {labels}")
        stems = list(dict.fromkeys(stem for _, stem in lines))
    folder = next((root / n for n in ("JPEGImages", "images") if (root / n).is_dir()), root)
    photos = {photo.stem: photo for photo in list_photos(folder)}
    labelled = []
    for stem in stems:
        # <filename> comes second: it goes stale when files are renamed.
        photo = photos.get(stem) or photos.get(
            portable_path(trees[stem].findtext("filename") or "").stem
        )
        if photo is None:
            raise UnmurkError(f"{files[stem]}: cannot find its photo in {folder}")
        labelled.append(_labelled_photo(photo, files[stem], trees[stem], class_names))
    return LabelledSet(class_names, labelled)


def _parse(path: Path) -> ElementTree.Element:
    try:
        tree = ElementTree.fromstring(read_file(path).lstrip())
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
        box = [number(value, where) for value in corners]
        labels.append(Label(box, class_names.index(_name(entry, path)), where, difficult))
    width, height = (
        number(tree.findtext(f"size/{k}") or 0, str(path)) for k in ("width", "height")
    )
    return labelled_photo(photo, labels, (width, height))
