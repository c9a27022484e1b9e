"""Turning sources into jobs, each with outputs that no other job and no source can collide with."""

import logging
import os
import re
import time
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from unmurk.errors import UsageError
from unmurk.files import require_new
from unmurk.media import formats
from unmurk.media.frame_names import existing_frames
from unmurk.pipeline.job_files import Job, existing_outputs, map_files
from unmurk.pipeline.live_outputs import check_live_output
from unmurk.pipeline.options import Options
from unmurk.pipeline.origins import read_origin
from unmurk.pipeline.own_copies import own_copies
from unmurk.pipeline.sources import Source, SourceLike, name_sources

log = logging.getLogger("unmurk")


@dataclass
class Plan:
    """The jobs of one run."""

    options: Options
    jobs: list[Job] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """One line for each folder that is empty or cannot be listed."""
    lock: Path | None = None
    """A name in the output folder that any run of the same sources into it shares."""


@dataclass(frozen=True)
class _Entry:
    source: Source
    key: Path
    beside: Path
    """The source's output if the user names none, apart from the suffix."""


def plan_jobs(sources: Sequence[SourceLike], options: Options) -> Plan:
    """A job for each photo, video and stream. A lone output that exists raises UnmurkError."""
    given = name_sources(sources, options.names)
    given = list({_identity(source): source for source in given}.values())
    is_lone = len(given) == 1 and given[0].kind != "folder"
    if options.live_output:
        check_live_output(given, options)
    output = None if options.live_output else options.output
    file, folder = _file_or_folder(output, given[0] if is_lone else None)
    snapshots = options.events and options.events.snapshots
    skipped = [path for path in (folder, options.maps, options.yolo, snapshots) if path]
    plan = Plan(options)
    entries = list(_entries(given, options.tag, skipped, plan.errors))
    entries = list({_identity(entry.source): entry for entry in entries}.values())

    pictures: Sequence[Path | None] = [file] * len(entries)
    if options.has_pictures and not (file or options.live_output):
        wanted = [folder / entry.key if folder else entry.beside for entry in entries]
        suffixes = [_output_suffix(entry, options) for entry in entries]
        pictures = _distinct(wanted, suffixes)
    keys = [Path("classes"), *(entry.key for entry in entries)]  # YOLO's classes.txt comes first.
    stems = _distinct(keys, [""] * len(keys))[1:]
    plan.jobs = [
        Job(entry.source, entry.key.as_posix(), picture, options, stem, options.overwrite)
        for entry, picture, stem in zip(entries, pictures, stems, strict=True)
    ]
    if not (options.output or options.overwrite):
        # `unmurk restore *.jpg`, run again, must not restore its own results.
        made = {job.picture for job in plan.jobs}
        plan.jobs = [job for job in plan.jobs if job.source.path not in made]
    _protect_sources(plan.jobs, options)
    if options.overwrite:
        _protect_unread_originals(plan.jobs, given, skipped)
    if not is_lone:
        plan.lock = _run_lock(given, entries, skipped, options)
    if is_lone and plan.jobs:
        _check_lone_picture(plan.jobs[0])
    return plan


def _check_lone_picture(job: Job) -> None:
    if job.picture and job.excerpt.stack and (job.frames_pattern or not job.writes_stills):
        raise UsageError(f"{job.picture}: --stack makes one picture; name it as in -o still.png")
    for path in _picture_files(job):
        require_new(path, job.overwrite)


def _picture_files(job: Job) -> list[Path]:
    frames = existing_frames(job.frames_pattern) if job.frames_pattern else []
    return [job.picture, *frames] if job.picture else []


def _identity(source: Source) -> str:
    return source.address if source.is_stream else os.path.abspath(source.address)  # noqa: PTH100


def _file_or_folder(
    output: str | os.PathLike[str] | None, lone: Source | None
) -> tuple[Path | None, Path | None]:
    if output is None:
        return None, None
    text, path = os.fspath(output), Path(output)
    if not text:
        raise UsageError("the output must be a file or a folder")
    suffix = path.suffix.lower()
    has_slash = text.endswith(("/", os.sep))
    if path.is_dir() or (has_slash and not path.exists()):
        return None, path
    if lone is None or has_slash or not suffix:
        if path.exists() or suffix in (*formats.PHOTO_FORMAT_OF_SUFFIX, *formats.VIDEO_SUFFIXES):
            raise UsageError(f"{path}: the output must be a folder here, not a file")
        return None, path
    if lone.kind == "photo" and suffix not in formats.PHOTO_FORMAT_OF_SUFFIX:
        if lone.path.is_file():
            raise UsageError(f"{path}: a photo's name must end in its format, such as .jpg or .png")
    elif suffix not in (*formats.VIDEO_CONTAINER_OF_SUFFIX, *formats.PHOTO_FORMAT_OF_SUFFIX):
        choices = ", ".join(formats.VIDEO_CONTAINER_OF_SUFFIX)
        raise UsageError(f"{path}: a video's name must end in one of {choices}; a still's in .png")
    return path, None


def _entries(
    given: list[Source], tag: str, skipped: list[Path], errors: list[str]
) -> Iterator[_Entry]:
    for source, top in zip(given, _top_names(given), strict=True):
        if source.is_stream:
            yield _Entry(source, top, Path(f"{top.stem}-{tag}{top.suffix}"))
        elif source.kind != "folder":
            beside = source.path.parent / f"{source.path.stem}-{tag}{source.path.suffix}"
            yield _Entry(source, top, beside)
        else:
            real = source.path.resolve()
            if real == Path.cwd() or source.path.name in ("", ".."):
                beside = source.path / tag
            else:
                beside = source.path.with_name(f"{source.path.name}-{tag}")
            skip = [*skipped, beside]
            found = list(formats.walk_media(source.path, skip, lambda e: errors.append(str(e))))
            if not found:
                errors.append(f"{source.name}: holds no photos or videos")
            if copies := own_copies((path for path, _ in found), tag):
                count, first = len(copies), min(copies)
                log.info("results of earlier runs, passed over: %d, such as %s", count, first)
            for path, kind in (item for item in found if item[0] not in copies):
                inner = path.relative_to(source.path)
                key = inner if len(given) == 1 else top / inner
                yield _Entry(Source(str(path), kind, str(path)), key, beside / inner)


def _run_lock(
    given: list[Source], entries: list[_Entry], output_folders: list[Path], options: Options
) -> Path | None:
    """The run's lock, where its first result goes. Streams need none: their names hold the time."""
    files = (e for e in entries if not e.source.is_stream and os.path.isfile(e.source.address))  # noqa: PTH113
    if (first := next(files, None)) is None or not (output_folders or options.has_pictures):
        return None
    folder = output_folders[0] if output_folders else first.beside.parent
    sources = "\0".join(sorted(map(_identity, given)))
    return folder / f"{options.tag} {zlib.crc32(os.fsencode(sources))}"


def _top_names(given: list[Source]) -> list[Path]:
    """Each source's own name; namesakes keep as much of their paths as tells them apart."""
    paths = [Path(_stream_name(s) if s.is_stream else _identity(s)) for s in given]
    namesakes: dict[str, list[Path]] = {}
    for path in paths:
        if path.is_absolute():
            namesakes.setdefault(_folded(path.name), []).append(path.parent)
    roots = {
        name: Path(os.path.commonpath(folders))
        for name, folders in namesakes.items()
        if len({folder.anchor for folder in folders}) == 1
    }
    return [
        path.relative_to(roots.get(_folded(path.name), path.parent)) if path.is_absolute() else path
        for path in paths
    ]


def _stream_name(source: Source) -> str:
    name = re.sub(r"\W+", "-", source.name).strip("-") or "stream"
    return name + time.strftime("-%Y%m%d-%H%M%S.mp4")


def _output_suffix(entry: _Entry, options: Options) -> str:
    suffix = entry.key.suffix
    if entry.source.kind != "photo" and options.excerpt.stack:
        return ".png"
    if entry.source.kind != "photo":
        return suffix if suffix.lower() == ".mp4" else ".mp4"
    return suffix


def _folded(path: str | Path) -> str:
    """The name as a file system that ignores case and accents' encoding compares it."""
    return unicodedata.normalize("NFC", str(path)).casefold()


def _distinct(paths: list[Path], suffixes: list[str]) -> list[Path]:
    """Give `paths` new suffixes. Where two would meet, the old suffix or a number stays in."""
    wanted = [
        path.parent / (path.stem + suffix) for path, suffix in zip(paths, suffixes, strict=True)
    ]
    claims = Counter(map(_folded, wanted))
    taken: set[str] = set()
    result = []
    for path, suffix, choice in zip(paths, suffixes, wanted, strict=True):
        stem, number = path.stem if path.suffix == suffix else path.name, 1
        is_free = claims[_folded(choice)] == 1 or path.suffix == suffix
        while not is_free or _folded(choice) in taken:
            choice = path.parent / (stem + (f"-{number}" if number > 1 else "") + suffix)
            is_free, number = _folded(choice) not in claims, number + 1
        taken.add(_folded(choice))
        result.append(choice)
    return result


def _protect_sources(jobs: list[Job], options: Options) -> None:
    def inode(path: Path) -> tuple[int, int] | None:
        try:
            status = path.stat()
        except OSError:
            return None
        return status.st_dev, status.st_ino

    sources = {inode(job.source.path) for job in jobs if not job.source.is_stream} - {None}
    pictures = [path for job in jobs for path in _picture_files(job)]
    reports = options.report_files
    maps = [path for job in jobs for path in map_files(job).values()]
    for path in (*pictures, *map(formats.partial_name, pictures), *maps, *reports):
        if inode(path) in sources:
            raise UsageError(f"{path}: is a source, and a source is never overwritten")
    for path, count in Counter(path.absolute() for path in (*pictures, *maps, *reports)).items():
        if count > 1:
            raise UsageError(f"{path}: is named for two different outputs")


def _protect_unread_originals(jobs: list[Job], given: list[Source], skipped: list[Path]) -> None:
    """Refuse to overwrite originals in an output folder that lies inside a source folder."""
    roots = [source.path.resolve() for source in given if source.kind == "folder"]
    inner = [path for path in skipped if any(path.resolve().is_relative_to(r) for r in roots)]
    for job in jobs if inner else ():
        for path in existing_outputs(job):
            is_picture = path == job.picture or path in map_files(job).values()
            if is_picture and any(map(path.is_relative_to, inner)) and not read_origin(path):
                raise UsageError(
                    f"{path}: lies in a source folder and may be an original, which is never "
                    "overwritten; delete it, or name another output folder"
                )
