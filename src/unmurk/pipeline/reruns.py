"""Deciding what becomes of outputs that exist already: kept, made again, or set aside."""

import logging
import os
from dataclasses import replace
from functools import cache
from itertools import count
from pathlib import Path

from unmurk.errors import UnmurkError
from unmurk.media.excerpt import Excerpt
from unmurk.pipeline.job_files import Job, existing_outputs
from unmurk.pipeline.origins import (
    Fingerprint,
    Origin,
    excerpt_digest,
    read_origin,
    source_status,
    write_origin,
)
from unmurk.sinks.locks import reserved

EARLIER_TAG = ".unmurk-earlier"

log = logging.getLogger("unmurk")


def settle_existing(jobs: list[Job]) -> list[Job]:
    """The jobs, each knowing which of its outputs to keep. Only labels and maps are ever lost."""
    rerun = _Rerun(jobs)
    rerun.move_displaced_pictures()
    settled = [rerun.settle(job) for job in jobs]
    if unknown := rerun.unrecorded:
        log.warning(
            "outputs that were kept with no record of their source: %d, such as %s",
            len(unknown),
            unknown[0],
        )
    return settled


class _Rerun:
    def __init__(self, jobs: list[Job]) -> None:
        self.unrecorded: list[Path] = []
        self._jobs = [job for job in jobs if _is_resumable(job)]
        self._fingerprint = cache(Fingerprint.of)
        # Alone, cam.avi makes cam.mp4. Beside a source of that name, it makes cam.avi.mp4.
        self._rivals: dict[Path, list[Job]] = {}
        for job in self._jobs:
            if job.picture and job.picture.stem.endswith(job.source.path.suffix or "/"):
                plain = Path(job.picture.stem).stem + job.picture.suffix
                self._rivals.setdefault(job.picture.with_name(plain), []).append(job)

    def move_displaced_pictures(self) -> None:
        """Rename the picture of each source that a new namesake has pushed to another name."""
        for path, rivals in self._rivals.items():
            origin = read_origin(path)
            for job in rivals if origin else ():
                assert job.picture and origin
                if not os.path.lexists(job.picture) and self._is_from(job, origin):
                    if _move(path, job.picture) is None:
                        log.info("%s: renamed to %s", path, job.picture)
                    break

    def settle(self, job: Job) -> Job:
        if not _is_resumable(job):
            return job
        keep, outdated, conflict = set(), set(), None
        for path in existing_outputs(job):
            origin, is_picture = read_origin(path), path == job.picture
            foreign = origin and self._why_foreign(job, origin)
            if origin is None:
                doubt = self._doubt_unrecorded(job, path)
            elif foreign:
                doubt = f"{foreign}, and has been edited since"
            elif is_picture and job.options.strip and not origin.is_stripped:
                doubt = "was made without --strip, and has been edited since"
            else:
                doubt = None
            if doubt and origin and not origin.is_edited:
                # Its own source may be gone, which would make a picture the only copy.
                doubt = _set_aside(path, foreign) if is_picture and foreign else None
                if doubt is None:
                    outdated.add(path)
                    continue
            keep.add(path)
            if doubt:
                conflict = conflict or f"{path}: {doubt}; add --overwrite to replace it"
            elif origin is None:
                self.unrecorded.append(path)
        return replace(job, keep=frozenset(keep), outdated=frozenset(outdated), conflict=conflict)

    def _why_foreign(self, job: Job, origin: Origin) -> str | None:
        if not self._is_from(job, origin):
            return "was made from another source"
        is_same_part = origin.excerpt == excerpt_digest(job.excerpt)
        return None if is_same_part else "was made from another excerpt of its source"

    def _is_from(self, job: Job, origin: Origin) -> bool:
        path, is_video = job.source.path, job.source.kind == "video"
        try:
            return (
                origin.source.status == source_status(path)
                or origin.source.content == self._fingerprint(path, is_video=is_video).content
            )
        except OSError:
            return True  # A source that cannot be read is no reason to touch its outputs.

    def _doubt_unrecorded(self, job: Job, path: Path) -> str | None:
        """Why a file with no record may not be this job's output."""
        if path == job.picture and job.options.strip:
            return "may hold metadata, as there is no record of how it was made"
        if job.excerpt != Excerpt():
            return "may show another excerpt, as there is no record of how it was made"
        if job.source.path.stat().st_mtime > path.lstat().st_mtime:
            return f"is older than {job.source.path}, so it may come from another source"
        for rival in self._rivals.get(path, ()):
            assert rival.picture
            # If both pictures have no record, the run that made them knew of both sources.
            if not rival.picture.exists() or read_origin(rival.picture):
                return f"may come from {rival.source.path}, not from {job.source.path}"
        return None


def _is_resumable(job: Job) -> bool:
    return not (job.overwrite or job.source.is_stream) and os.path.isfile(job.source.address)  # noqa: PTH113


def _set_aside(path: Path, why: str) -> str | None:
    """Give a picture a free name. Returns why that failed, or None."""
    numbers = (f"-{number}" if number > 1 else "" for number in count(1))
    names = (path.with_stem(f"{path.stem}{EARLIER_TAG}{number}") for number in numbers)
    free = next(name for name in names if not os.path.lexists(name))
    if failure := _move(path, free):
        return f"{why}, and cannot be set aside: {failure}"
    log.warning("%s: %s, and is now %s", path, why, free.name)
    return None


def _move(path: Path, to: Path) -> str | None:
    """Rename an output, with its record. Returns why that failed, or None."""
    try:
        with reserved(path):
            origin = read_origin(path)
            path.rename(to)
    except UnmurkError:
        return "another run is writing it"
    except OSError as error:
        return str(error.strerror).lower()
    if origin:
        write_origin(to, origin)
    return None
