"""Running a plan for `restore` and `detect`, and telling the user how it goes."""

import logging
import math
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial

import typer

from unmurk.cli.console import ProgressBar, printable
from unmurk.cli.counts import ending_with_counts
from unmurk.cli.watchdog import exit_if_stuck
from unmurk.errors import UsageError
from unmurk.frame import Frame
from unmurk.media.excerpt import format_time
from unmurk.models.devices import Device, device_for_work
from unmurk.pipeline.batch import run_plan
from unmurk.pipeline.job_files import Job
from unmurk.pipeline.options import Models, Options
from unmurk.pipeline.planning import plan_jobs
from unmurk.pipeline.stopping import interrupted_once
from unmurk.sinks.condition_ranges import describe
from unmurk.sinks.outcome import Outcome
from unmurk.sinks.sink import Sink

_BYTES_PER_FRAME = 30_000  # About that of 1080p video.

log = logging.getLogger("unmurk")


def run_sources(
    sources: list[str],
    options: Options,
    load: Callable[[Device], Models],
    *,
    device: Device,
    cluster: str | None,
) -> None:
    """Run the sources, and print a line for each. A cluster's workers each call `load` too."""
    if cluster and options.live_output:
        raise UsageError("a cluster writes files and folders, not a live output")
    plan = plan_jobs(sources, options)
    for error in plan.errors:
        log.error("%s", error)
    if cluster is None:
        models, remote = load(device_for_work(device, sum(map(_picture_count, plan.jobs)))), None
    else:
        from unmurk.pipeline.cluster import run_on_cluster  # Slow to import.

        on_worker = partial(load, "cuda" if device == "cuda" else "cpu")
        remote = partial(run_on_cluster, cluster, on_worker, needs_gpu=device == "cuda")
        models = load("cpu")  # Loaded here too, to refuse a wrong option at once.
    failures, kept, stop = len(plan.errors), 0, threading.Event()
    console = sys.stderr if options.uses_stdout else sys.stdout
    counted: list[Outcome] = []
    with (
        interrupted_once(stop),
        exit_if_stuck(stop),
        _flushing_stdout(),
        ending_with_counts(counted, options.events, console),
        _Progress(len(plan.jobs)) as progress,
        closing(run_plan(plan, models, stop, [progress], remote)) as outcomes,
    ):
        for outcome in outcomes:
            progress.job_done()
            kept += outcome.kept
            counted += [outcome] if options.events and outcome.frame_count > 1 else []
            if outcome.error:
                failures += 1
                log.error("%s", outcome.error)
            elif outcome.frame_count:
                line = printable(_describe(outcome, options, detects=models.detector is not None))
                print(line, file=console)
    if kept:
        log.info("outputs that were there already: %d; add --overwrite to replace them", kept)
    if failures:
        raise typer.Exit(1)


@contextmanager
def _flushing_stdout() -> Iterator[None]:
    """Flush at the end of the block, where a signal can still end the wait for a full pipe."""
    try:
        yield
    finally:
        with suppress(OSError):
            sys.stdout.flush()


def _picture_count(job: Job) -> float:
    """Guess how many pictures a source holds, without opening it."""
    if job.source.kind == "video":
        with suppress(OSError):
            return job.source.path.stat().st_size / _BYTES_PER_FRAME
    return math.inf if job.source.is_stream else 1


def _describe(outcome: Outcome, options: Options, *, detects: bool) -> str:
    parts = [f"{outcome.frame_count} frames"] if outcome.frame_count > 1 else []
    if detects:
        seen = ", ".join(f"{n} {label}" for label, n in Counter(outcome.most_seen).most_common())
        parts.append(f"up to {seen}" if seen and parts else seen or "nothing")
    else:
        parts += [*_conditions(outcome), *_changes(outcome, options)]
    arrow = f" -> {outcome.output}" if outcome.output else ""
    return f"{outcome.source}: {', '.join(parts)}{arrow}"


def _conditions(outcome: Outcome) -> list[str]:
    if outcome.ranges and outcome.frame_count == 1:
        return [f"the frame at {format_time(outcome.ranges[0].start)}", *outcome.conditions]
    return [describe(outcome.ranges)] if outcome.ranges else outcome.conditions


def _changes(outcome: Outcome, options: Options) -> list[str]:
    done = {
        "cropped": options.excerpt.crop,
        "stacked": (options.excerpt.stack or 0) > 1 and outcome.ranges,
        "restored": outcome.is_changed,
        "not restored, encoded again": outcome.is_reencoded and not outcome.is_changed,
    }
    return [change for change, is_done in done.items() if is_done] or ["left as it is"]


class _Progress(Sink):
    """Shows a bar of a video's frames while there is one, and a bar of the files otherwise."""

    def __init__(self, job_count: int) -> None:
        self._job_count, self._jobs_done = job_count, 0
        self._bar, self._counts_frames = ProgressBar("Files", job_count, unit="files"), False
        self._lock = threading.Lock()

    def write(self, frame: Frame) -> None:
        with self._lock:
            if not self._counts_frames:
                self._bar.close()
                place = f" ({self._jobs_done + 1} of {self._job_count})" * (self._job_count > 1)
                self._bar = ProgressBar(frame.source + place, frame.expected_count, unit="frames")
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

    def open(self, stack: ExitStack) -> None:
        stack.callback(lambda: self._bar.close())
