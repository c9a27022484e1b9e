"""Find degraded photos and their references in a folder, by the names of its subfolders and files.

One set of rules covers plain `low/` and `high/` folders, LOL-v1 and v2, MIT-Adobe FiveK, LCDP,
RESIDE, I-HAZE and O-HAZE.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TypeAlias

from unmurk.errors import UnmurkError
from unmurk.media.photos import list_photos

Split: TypeAlias = Literal["train", "val", "test"]

DEGRADED_WORDS = ("low", "dark", "hazy", "haze", "input", "inputs", "original")
REFERENCE_WORDS = ("high", "normal", "clear", "gt", "target", "targets", "expertc")
_SPLIT_OF_WORD: dict[str, Split] = {
    **dict.fromkeys(("train", "training", "our485"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing", "eval", "eval15"), "test"),
}
_ROLE_WORD = re.compile(f"(?<![a-z])({'|'.join(DEGRADED_WORDS + REFERENCE_WORDS)})(?![a-z])")
_FIVEK_NUMBER = re.compile(r"a(\d{4})-")
_FIVEK_TRAINING_PHOTOS = 4500


@dataclass(frozen=True)
class Pair:
    degraded: Path
    reference: Path
    split: Split | None = None


def find_pairs(folder: Path) -> list[Pair]:
    """Every pair in or below `folder`; none if it has no paired subfolders."""
    photos = list_photos(folder)
    pairs = [
        Pair(photo, reference, _split_of(photo.parent.relative_to(folder)))
        for degraded, references in _paired_folders(folder, photos)
        for photo, reference in _match(degraded, references, photos)
    ]
    return pairs if any(pair.split for pair in pairs) else _with_fivek_split(pairs)


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", name.casefold()))


def _split_of(path: Path) -> Split | None:
    for part in reversed(path.parts):
        for word in sorted(_words(part) & _SPLIT_OF_WORD.keys()):
            return _SPLIT_OF_WORD[word]
    return None


def _paired_folders(parent: Path, photos: list[Path]) -> Iterator[tuple[Path, Path]]:
    below: defaultdict[Path, list[Path]] = defaultdict(list)
    for photo in photos:
        if photo.parent != parent:
            below[parent / photo.relative_to(parent).parts[0]].append(photo)
    references = [child for child in below if _words(child.name).intersection(REFERENCE_WORDS)]
    for child, inside in below.items():
        split = _split_of(Path(child.name))
        partners = [other for other in references if _split_of(Path(other.name)) == split]
        if child in partners or not (partners and _words(child.name).intersection(DEGRADED_WORDS)):
            yield from _paired_folders(child, inside)
        elif len(partners) > 1:
            names = " and ".join(partner.name for partner in partners)
            raise UnmurkError(f"{child}: both {names} could hold its references; keep one")
        else:
            yield child, partners[0]


def _without_role(path: Path) -> str:
    return _ROLE_WORD.sub("", path.stem.casefold()).strip("_- ")


# Tried in turn, on paths relative to the two folders: (key of a photo, key of its reference).
_Key: TypeAlias = Callable[[Path], str]
_MATCHES: tuple[tuple[_Key, _Key], ...] = (
    (Path.as_posix, Path.as_posix),
    (lambda path: str(path.parent / _without_role(path)),) * 2,  # low001.png, normal001.jpg
    # RESIDE adds the haze's settings to the name, and files some sets in parts: 0001_0.8_0.2.jpg
    (lambda path: re.sub(r"_[\d.]+(_[\d.]+)?$", "", path.stem), lambda path: path.stem),
)


def _match(degraded: Path, references: Path, photos: list[Path]) -> Iterator[tuple[Path, Path]]:
    indexes: list[defaultdict[str, list[Path]]] = [defaultdict(list) for _ in _MATCHES]
    for photo in photos:
        if photo.is_relative_to(references):
            for index, (_, key) in zip(indexes, _MATCHES, strict=True):
                index[key(photo.relative_to(references))].append(photo)
    for photo in photos:
        if photo.is_relative_to(degraded):
            name = photo.relative_to(degraded)
            tries = (
                index.get(key(name)) for index, (key, _) in zip(indexes, _MATCHES, strict=True)
            )
            found = next(filter(None, tries), None)
            if found is None:
                raise UnmurkError(f"{photo}: no photo of that name in {references}")
            if len(found) > 1:
                raise UnmurkError(f"{photo}: both {found[0]} and {found[1]} could be its reference")
            yield photo, found[0]


def _with_fivek_split(pairs: list[Pair]) -> list[Pair]:
    """FiveK comes unsplit. By custom its last 500 photos are the test set."""
    matches = [_FIVEK_NUMBER.match(pair.degraded.name) for pair in pairs]
    is_test = [int(match[1]) > _FIVEK_TRAINING_PHOTOS for match in matches if match]
    if len(is_test) < len(pairs) or all(is_test) or not any(is_test):
        return pairs
    return [
        replace(pair, split="test" if test else "train")
        for pair, test in zip(pairs, is_test, strict=True)
    ]
