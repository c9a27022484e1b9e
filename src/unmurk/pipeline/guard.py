"""Running one job of a batch: under its outputs' locks, with its failures kept to itself."""

import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from unmurk.errors import UnmurkError, UsageError, blaming
from unmurk.files import remove_unfinished, require_new
from unmurk.pipeline.job_files import Job, existing_outputs, output_paths
from unmurk.pipeline.origins import Fingerprint, Origin, excerpt_digest, write_origin
from unmurk.sinks.locks import reserved
from unmurk.sinks.outcome import Outcome


def run_guarded(run: Callable[[Job], Outcome], job: Job) -> Outcome:
    """Run a job under its outputs' locks. Only a wrong call or an interruption is raised."""
    try:
        with blaming(job.source.name), ExitStack() as stack:
            # A mistyped source must leave no new folder behind.
            can_run = job.source.is_stream or os.path.isfile(job.source.address)  # noqa: PTH113
            if not (can_run and (paths := [p for p in output_paths(job) if p not in job.keep])):
                outcome = run(job)
            else:
                for path in paths:
                    stack.enter_context(reserved(path))
                outcome = _run_reserved(run, job)
    except UsageError:
        raise
    except UnmurkError as error:
        outcome = Outcome(job.source.name, job.key, error=str(error))
    outcome.error = outcome.error or job.conflict
    return outcome


def _run_reserved(run: Callable[[Job], Outcome], job: Job) -> Outcome:
    before = _versions(job)
    for path in before.keys() - job.outdated:  # Another run made it after this one was planned.
        require_new(path, job.overwrite)
    if job.options.yolo and job.source.kind != "photo":
        remove_unfinished(output_paths(job)[-1])
    with _recording_origins(job, before):
        outcome = run(job)
    if not outcome.error:
        # Such as the labels of a longer clip that had the same name.
        for path, _ in before.items() & _versions(job).items():
            if path != job.picture and (path.suffix == ".txt" or not job.frames_pattern):
                path.unlink()
    return outcome


@contextmanager
def _recording_origins(job: Job, before: dict[Path, tuple[int, int]]) -> Iterator[None]:
    """Record what the block writes, even if it fails before it has written all."""
    source, part = None, excerpt_digest(job.excerpt)
    if not job.source.is_stream:
        with suppress(OSError):  # Its reader will say what is wrong.
            source = Fingerprint.of(job.source.path, is_video=job.source.kind == "video")
    try:
        yield
    finally:
        for path, _ in _versions(job).items() - before.items() if source else ():
            assert source
            write_origin(path, Origin(source, part, job.options.strip, is_edited=False))
            if path not in before:
                keep_private(job.source.path, path)


def _versions(job: Job) -> dict[Path, tuple[int, int]]:
    """For each output that exists and is not kept, a value that changes when it is replaced."""
    statuses = {path: path.lstat() for path in existing_outputs(job) if path not in job.keep}
    return {path: (status.st_ino, status.st_mtime_ns) for path, status in statuses.items()}


def keep_private(source: Path, output: Path) -> None:
    """Let no one read the output of a private file who may not read that file."""
    if sys.platform == "win32":
        return
    with suppress(OSError):
        theirs, ours = source.stat(), output.stat()
        if theirs.st_uid != ours.st_uid:  # The source's owner could then not read the output.
            return
        closed = (0 if theirs.st_mode & stat.S_IRGRP else stat.S_IRWXG) | (
            0 if theirs.st_mode & stat.S_IROTH else stat.S_IRWXO
        )
        if ours.st_mode & closed:
            output.chmod(stat.S_IMODE(ours.st_mode) & ~closed)
