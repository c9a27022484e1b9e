"""A job, and the names of the files that it writes."""

import os
from dataclasses import dataclass
from pathlib import Path

from unmurk.pipeline.sources import Source

MAP_NAMES = ("transmission", "increment")


@dataclass(frozen=True)
class Job:
    """One source and the files to make of it. It can be pickled, and run anywhere."""

    source: Source
    key: str
    """The source's path among its fellows, as COCO JSON lists it."""
    picture: Path | None = None
    maps: Path | None = None
    """How the names of the maps begin."""
    yolo: Path | None = None
    """How the names of the YOLO files begin."""
    overwrite: bool = False
    reports: bool = False
    """Its detections are wanted even if all its files exist."""
    strip: bool = False
    """The picture is written without metadata."""
    keep: frozenset[Path] = frozenset()
    """Outputs that exist, and are left as they are."""
    outdated: frozenset[Path] = frozenset()
    """Outputs that exist, and are replaced even without `overwrite`."""
    conflict: str | None = None
    """The error to report for a kept output that may not belong to the source."""


def map_files(job: Job) -> dict[str, Path]:
    if job.maps is None or job.source.kind != "photo":
        return {}
    return {name: Path(f"{job.maps}-{name}.png") for name in MAP_NAMES}


def label_file(job: Job, frame: int | None = None) -> Path:
    """The YOLO file of a photo, or of one of the frames or later pages."""
    return Path(f"{job.yolo}.txt") if frame is None else _frames_folder(job) / f"{frame:06}.txt"


def output_paths(job: Job) -> list[Path]:
    """The job's picture and maps, and its label file or, for a video, its folder of labels."""
    paths = [*filter(None, [job.picture]), *map_files(job).values()]
    if job.yolo:
        paths.append(label_file(job) if job.source.kind == "photo" else _frames_folder(job))
    return paths


def existing_outputs(job: Job) -> list[Path]:
    """The files that exist under the names of the job's outputs, with each frame's labels."""
    frames = _frames_folder(job)
    paths = [path for path in output_paths(job) if path != frames and os.path.lexists(path)]
    if job.yolo and os.path.isdir(frames):  # noqa: PTH112 (Path.is_dir raises on a long name)
        paths += sorted(path for path in frames.glob("*.txt") if _is_frame_number(path.stem))
    return paths


def _frames_folder(job: Job) -> Path:
    return Path(f"{job.yolo}.frames")


def _is_frame_number(text: str) -> bool:
    return len(text) >= 6 and text.isdecimal()
