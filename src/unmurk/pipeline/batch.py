"""Running all the jobs of a plan on this machine, and gathering their reports."""

import logging
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import groupby
from typing import TypeVar

from unmurk.concurrency.scheduler import in_parallel, photos_at_once
from unmurk.pipeline.guard import run_guarded
from unmurk.pipeline.job_files import Job, output_paths
from unmurk.pipeline.jobs import run_job
from unmurk.pipeline.options import Models
from unmurk.pipeline.planning import Plan
from unmurk.pipeline.reruns import settle_existing
from unmurk.pipeline.stopping import Countdown
from unmurk.pipeline.wiring import reports_for
from unmurk.sinks.locks import remove_leftovers, reserved
from unmurk.sinks.outcome import Outcome
from unmurk.sinks.sink import Sink

Done = TypeVar("Done")
Outcomes = Generator[Outcome, None, None]

_LARGE_FILE_BYTES = 30_000_000  # Such photos go one at a time, to bound the memory.

log = logging.getLogger("unmurk")


def run_plan(
    plan: Plan,
    models: Models,
    stop: threading.Event,
    watchers: Sequence[Sink] = (),
    cluster: Callable[[list[Job]], Outcomes] | None = None,
) -> Outcomes:
    """Yield the outcome of each of the plan's jobs, and write the run's reports.

    `watchers` also take the frames of each video. A `cluster` runs the jobs in this one's place.
    """
    for warning in plan.options.unused({job.source.kind for job in plan.jobs}):
        log.warning("%s", warning)
    with ExitStack() as stack:
        if plan.lock:
            stack.enter_context(reserved(plan.lock, plan.lock.parent))
        reports = [stack.enter_context(report) for report in reports_for(plan, models, stop)]
        remove_leftovers(path for job in plan.jobs for path in output_paths(job))
        jobs, is_whole = settle_existing(plan.jobs), not plan.errors
        outcomes = cluster(jobs) if cluster else run_here(jobs, models, stop, [*reports, *watchers])
        for outcome in stack.enter_context(closing(outcomes)):
            is_whole &= not outcome.error
            for report in reports:
                for record in outcome.records:
                    report.write(record)
                for event in outcome.events:
                    report.write_event(event)
            yield outcome
        for report in reports:
            report.is_whole = is_whole


def run_here(
    jobs: list[Job], models: Models, stop: threading.Event, shared: Sequence[Sink] = ()
) -> Outcomes:
    """Run the jobs of the files, and then those of all streams at once."""

    def run(sinks: Sequence[Sink], job: Job) -> Outcome:
        return run_guarded(partial(run_job, models=models, stop=stop, shared=sinks), job)

    yield from each_file(partial(run, shared), [job for job in jobs if not job.source.is_stream])
    if streams := [job for job in jobs if job.source.is_stream]:
        with Countdown(streams[0].options.duration, stop) as countdown:
            yield from _run_streams(partial(run, [countdown, *shared]), streams, stop)


def each_file(run: Callable[[Job], Done], jobs: list[Job]) -> Generator[Done, None, None]:
    """Yield what `run` gives for each job, in order. Photos are run several at a time."""
    for are_light, group in groupby(jobs, is_light):
        batch = list(group)
        if are_light and len(batch) > 1:
            yield from in_parallel(run, batch, min(len(batch), photos_at_once()))
        else:
            yield from map(run, batch)


def is_light(job: Job) -> bool:
    with suppress(OSError):
        return job.source.kind == "photo" and job.source.path.stat().st_size < _LARGE_FILE_BYTES
    return False


def _run_streams(run: Callable[[Job], Outcome], jobs: list[Job], stop: threading.Event) -> Outcomes:
    """Run the jobs side by side. Ctrl-C is how a live source ends, so it is no failure."""
    with ThreadPoolExecutor(len(jobs)) as pool:
        waiting = {pool.submit(run, job) for job in jobs}
        try:
            while waiting:
                try:
                    done, waiting = wait(waiting, timeout=0.2)
                except KeyboardInterrupt:
                    stop.set()
                    continue
                yield from (future.result() for future in done)
        finally:
            stop.set()
