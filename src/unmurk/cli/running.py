"""Running a plan for `restore` and `detect`, and telling the user how it goes."""

import logging
import math
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial

import typer

from unmurk.cli.console import ProgressBar, printable
from unmurk.cli.watchdog import exit_if_stuck
from unmurk.models.devices import Device, device_for_work
from unmurk.pipeline.batch import Runner, run_here, run_plan
from unmurk.pipeline.job_files import Job
from unmurk.pipeline.jobs import Hooks
from unmurk.pipeline.planning import Outputs, plan_jobs
from unmurk.pipeline.results import Models, Outcome
from unmurk.pipeline.stopping import interrupted_once
from unmurk.pipeline.unused_options import warn_of_unused_options

_BYTES_PER_FRAME = 30_000  # About that of 1080p video.

log = logging.getLogger("unmurk")


def run_sources(
    sources: list[str],
    outputs: Outputs,
    load: Callable[..., Models],
    *,
    names: list[str] | None,
    duration: float | None,
    device: Device,
    cluster: str | None,
) -> None:
    """`load` takes a device. It can be pickled, so that a cluster's workers load their own."""
    plan = plan_jobs(sources, outputs, names)
    for error in plan.errors:
        log.error("%s", error)
    models, runner = _choose_runner(plan.jobs, load, device, cluster)
    warn_of_unused_options(plan.jobs, outputs, duration=duration, track=models.track)
    failures, kept = len(plan.errors), 0
    progress = _Progress(len(plan.jobs))
    hooks = Hooks(on_progress=progress.frame_done)
    with (
        interrupted_once(hooks.stop),
        exit_if_stuck(hooks.stop),
        _flushing_stdout(),
        closing(progress),
        closing(run_plan(runner, plan, outputs, models.class_names, hooks, duration)) as outcomes,
    ):
        for outcome in outcomes:
            progress.job_done()
            kept += outcome.kept
            if outcome.error:
                failures += 1
                log.error("%s", outcome.error)
            elif outcome.frame_count:
                line = printable(_describe(outcome, detects=models.detector is not None))
                print(line, file=sys.stderr if str(outputs.json) == "-" else sys.stdout)
    if kept:
        log.info("outputs that were there already: %d; add --overwrite to replace them", kept)
    if failures:
        raise typer.Exit(1)


@contextmanager
def _flushing_stdout() -> Iterator[None]:
    """Left to Python's exit, a full pipe would hold the process with nothing to end it."""
    try:
        yield
    finally:
        with suppress(OSError):
            sys.stdout.flush()


def _choose_runner(
    jobs: list[Job], load: Callable[..., Models], device: Device, cluster: str | None
) -> tuple[Models, Runner]:
    if cluster is None:
        models = load(device=device_for_work(device, sum(map(_picture_count, jobs))))
        return models, partial(run_here, models)
    from unmurk.pipeline.cluster import run_on_cluster

    on_worker = partial(load, device="cuda" if device == "cuda" else "cpu")
    runner = partial(run_on_cluster, cluster, on_worker, needs_gpu=device == "cuda")
    return load(device="cpu"), runner  # Loaded here too, to refuse a wrong option at once.


def _picture_count(job: Job) -> float:
    """A guess that opens no file."""
    if job.source.kind == "video":
        with suppress(OSError):
            return job.source.path.stat().st_size / _BYTES_PER_FRAME
    return math.inf if job.source.is_stream else 1


def _describe(outcome: Outcome, *, detects: bool) -> str:
    parts = [f"{outcome.frame_count} frames"] if outcome.frame_count > 1 else []
    if detects:
        seen = ", ".join(f"{n} {label}" for label, n in Counter(outcome.most_seen).most_common())
        parts.append(f"up to {seen}" if seen and parts else seen or "nothing")
    else:
        unchanged = "not restored, encoded again" if outcome.is_reencoded else "left as it is"
        parts += [*outcome.conditions, "restored" if outcome.is_changed else unchanged]
    arrow = f" -> {outcome.output}" if outcome.output else ""
    return f"{outcome.source}: {', '.join(parts)}{arrow}"


class _Progress:
    """One bar at a time: of a video's frames while there is one, and of the files otherwise."""

    def __init__(self, job_count: int) -> None:
        self._job_count, self._jobs_done = job_count, 0
        self._bar, self._counts_frames = ProgressBar("Files", job_count, unit="files"), False
        self._lock = threading.Lock()

    def frame_done(self, job: Job, _: int, expected: int | None) -> None:
        with self._lock:
            if not self._counts_frames:
                self._bar.close()
                place = f" ({self._jobs_done + 1} of {self._job_count})" * (self._job_count > 1)
                self._bar = ProgressBar(job.source.name + place, expected, unit="frames")
                self._counts_frames = True
            self._bar.advance()

    def job_done(self) -> None:
        with self._lock:
            self._jobs_done += 1
            if self._counts_frames:
                self._bar.close()
                self._bar = ProgressBar(
                    "Files", self._job_count, unit="files", done=self._jobs_done
                )
                self._counts_frames = False
            elif self._jobs_done < self._job_count:
                self._bar.update(self._jobs_done)

    def close(self) -> None:
        self._bar.close()
