"""Recognising, among the files of a folder, the copies that earlier runs made of the others."""

import re
from collections.abc import Iterable
from pathlib import Path

from unmurk.pipeline.origins import read_origin

_TAG = re.compile(r"-(?:restored|detected)$")
_TAGGED_FILE = re.compile(r"(.+)-(restored|detected)(?:\.\w+)?")
_SIDE_FILE = re.compile(r".+\.unmurk-(?:partial|earlier(?:-\d+)?)")


def own_copies(files: Iterable[Path], tag: str) -> set[Path]:
    """Those of `files` that lie where unmurk, given no output, puts the result of another of them.

    A file that is named with this run's `tag` and has a record counts even if its source is gone.
    """
    stems = {path: path.with_suffix("") for path in files}
    known = set(stems.values()) | set(stems)
    return {
        path
        for path, stem in stems.items()
        if _SIDE_FILE.fullmatch(stem.name)
        or not known.isdisjoint(_possible_sources(stem))
        or (stem.name.endswith(f"-{tag}") and read_origin(path))
    }


def _possible_sources(stem: Path) -> list[Path]:
    """What the source of a copy could be called, with or without its suffix."""
    parts, sources = stem.parts, []
    if tagged := _TAGGED_FILE.fullmatch(stem.name):
        sources.append(stem.parent / tagged[1])
    for index, folder in enumerate(parts[:-1]):
        if folder in ("restored", "detected"):
            sources.append(Path(*parts[:index], *parts[index + 1 :]))
        elif (plain := _TAG.sub("", folder)) != folder:
            sources.append(Path(*parts[:index], plain, *parts[index + 1 :]))
    return sources
