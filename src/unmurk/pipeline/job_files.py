"""A job, and the names of the files that it writes."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from unmurk.media.excerpt import Excerpt
from unmurk.media.formats import PHOTO_FORMAT_OF_SUFFIX
from unmurk.media.frame_names import existing_frames, is_numbered
from unmurk.pipeline.options import Options
from unmurk.pipeline.sources import Source

MAP_NAMES = ("transmission", "increment")


@dataclass(frozen=True)
class Job:
    """One source and the files to make of it. It can be pickled, and run anywhere."""

    source: Source
    key: str
    """The source's path relative to the other sources, as COCO JSON lists it."""
    picture: Path | None = None
    options: Options = field(default_factory=Options)
    stem: Path = Path()
    """How the names of the source's files begin in a folder that all sources share."""
    overwrite: bool = False
    keep: frozenset[Path] = frozenset()
    """Outputs that exist, and are left as they are."""
    outdated: frozenset[Path] = frozenset()
    """Outputs that exist, and are replaced even without `overwrite`."""
    conflict: str | None = None
    """The error to report for a kept output that may not belong to the source."""

    @property
    def new_picture(self) -> Path | None:
        """The photo or video to write, unless it is there already and is kept."""
        return None if self.picture in self.keep else self.picture

    @property
    def excerpt(self) -> Excerpt:
        """The part of the source that is wanted. Of a photo, that can only be a region."""
        excerpt = self.options.excerpt
        return Excerpt(crop=excerpt.crop) if self.source.kind == "photo" else excerpt

    @property
    def writes_stills(self) -> bool:
        """Whether frames of a video are written as photos."""
        suffix = self.picture.suffix.lower() if self.picture else ""
        return self.source.kind != "photo" and suffix in PHOTO_FORMAT_OF_SUFFIX

    @property
    def frames_pattern(self) -> Path | None:
        """The picture's name if it stands for a file for each frame, as `%05d.png` does."""
        named = Path(self.options.output or "")
        is_pattern = self.picture == named and self.writes_stills and is_numbered(named)
        return named if is_pattern else None

    @property
    def is_still(self) -> bool:
        """Whether only one moment of a video is wanted."""
        return bool(self.excerpt.stack or (self.writes_stills and not self.frames_pattern))


def map_files(job: Job, *, new_only: bool = False) -> dict[str, Path]:
    """The path of each of a photo's maps. `new_only` leaves out those that are kept."""
    if job.options.maps is None or job.source.kind != "photo":
        return {}
    paths = {name: job.options.maps / f"{job.stem}-{name}.png" for name in MAP_NAMES}
    return {name: path for name, path in paths.items() if not (new_only and path in job.keep)}


def label_file(job: Job, index: int = 0) -> Path:
    """The YOLO file of a photo, or of one of a video's frames or a photo's later pages."""
    if job.source.kind == "photo" and not index:
        return _frames_folder(job).with_suffix(".txt")
    return _frames_folder(job) / f"{index:06}.txt"


def output_paths(job: Job) -> list[Path]:
    """The job's picture and maps, and its label file or, for a video, its folder of labels."""
    paths = [*filter(None, [job.picture]), *map_files(job).values()]
    if job.options.yolo:
        paths.append(label_file(job) if job.source.kind == "photo" else _frames_folder(job))
    return paths


def existing_outputs(job: Job) -> list[Path]:
    """The files that exist under the names of the job's outputs, with each frame's labels."""
    frames = _frames_folder(job)
    paths = [path for path in output_paths(job) if path != frames and os.path.lexists(path)]
    paths += existing_frames(job.frames_pattern) if job.frames_pattern else []
    if job.options.yolo and os.path.isdir(frames):  # noqa: PTH112 (Path.is_dir raises on a long name)
        paths += sorted(path for path in frames.glob("*.txt") if _is_frame_number(path.stem))
    return paths


def _frames_folder(job: Job) -> Path:
    return Path(job.options.yolo or "", f"{job.stem}.frames")


def _is_frame_number(text: str) -> bool:
    return len(text) >= 6 and text.isdecimal()
