"""Finding a set's files: the names of splits, paths from other machines, and unmurk's copies."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from unmurk.datasets.label_formats.common import LabelledSet, Splits
from unmurk.errors import UnmurkError

SPLITS = ("train", "val", "test")
PHOTO_FOLDERS = ("jpegimages", "images")
_SPLIT_SPELLINGS = {"valid": "val", "validation": "val", "training": "train", "testing": "test"}
# What `restore` and `detect` call a folder of results, or add to the name of a file or folder.
_RESULT_NAME = re.compile(r"(?:.+-)?(restored|detected)(?:\.\w+)?")


def split_name(name: str) -> str:
    return _SPLIT_SPELLINGS.get(name.lower(), name.lower())


def split_in(name: str) -> str | None:
    """The split that a name such as `Valid`, `train2017` or `test_labels` speaks of."""
    words = map(split_name, re.findall(r"[a-z]+", name.lower()))
    return next((word for word in reversed(list(words)) if word in SPLITS), None)


def one_each(found: Iterable[tuple[str, Path, Callable[[], LabelledSet]]]) -> Splits:
    """Splits from their names, places and readers. One that is in two places cannot be read."""
    splits: Splits = {}
    places: dict[str, Path] = {}
    for name, place, read in found:
        is_first = places.setdefault(name, place) == place
        splits[name] = read if is_first else partial(_refuse_both, name, places[name], place)
    return splits


def _refuse_both(name: str, first: Path, second: Path) -> LabelledSet:
    raise UnmurkError(f"{first} and {second} are both the '{name}' split; move one of them away")


def children(folder: Path) -> list[Path]:
    """What a folder holds, sorted and without hidden files. Anything else holds nothing."""
    return sorted(path for path in folder.glob("*") if not path.name.startswith("."))


def child(folder: Path, name: str) -> Path:
    """`folder / name`, in whichever letter case it exists."""
    for part in Path(name).parts:
        folder /= part
        if not folder.exists():
            alike = (path for path in children(folder.parent) if path.name.lower() == part.lower())
            folder = next(alike, folder)
    return folder


def portable_path(text: str) -> Path:
    """A path as a tool on any system wrote it."""
    return Path(text.strip().replace("\\", "/"))


def tails(path: Path) -> Iterator[Path]:
    """`path`, and then ever shorter ends of it, for a set that has moved since it was written."""
    yield path
    for start in range(1, len(path.parts)):
        yield Path(*path.parts[start:])


def result_kind(path: Path, root: Path) -> str | None:
    """Which of unmurk's results, `restored` or `detected`, the path from `root` is named as."""
    names = path.relative_to(root).parts
    return next((found[1] for name in names if (found := _RESULT_NAME.fullmatch(name))), None)


def require_distinct(entries: Sequence[object], files: Sequence[Path | None], where: Path) -> None:
    """Refuse two entries that lead to one file, since at most one of them can be right."""
    first: dict[Path, int] = {}
    for index, file in enumerate(files):
        if file and first.setdefault(file, index) != index:
            raise UnmurkError(
                f"{where}: {entries[first[file]]} and {entries[index]} both lead to {file}; "
                "each needs a file of its own"
            )
