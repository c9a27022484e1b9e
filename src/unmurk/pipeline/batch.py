"""Running all the jobs of a plan on this machine, and gathering their reports."""

import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import TypeVar

from unmurk.pipeline.jobs import Hooks, run_job
from unmurk.pipeline.planning import Job, Outputs
from unmurk.pipeline.results import Models, Outcome
from unmurk.runtime.overlap import in_parallel, photos_at_once

Done = TypeVar("Done")
Runner = Callable[[list[Job], Hooks], Generator[Outcome, None, None]]
"""Yields an outcome for each job: `run_here` with its models, or a cluster's like of it."""

_LARGE_FILE_BYTES = 30_000_000  # Such photos go one at a time, to bound the memory.


def run_here(models: Models, jobs: list[Job], hooks: Hooks) -> Generator[Outcome, None, None]:
    """The files, and then all streams at once."""
    run = partial(run_job, models=models, hooks=hooks)
    yield from each_file(run, [job for job in jobs if not job.source.is_stream])
    yield from _run_streams(run, [job for job in jobs if job.source.is_stream], hooks.stop)


def each_file(run: Callable[[Job], Done], jobs: list[Job]) -> Generator[Done, None, None]:
    """In order, and photos several at a time."""
    for are_light, group in groupby(jobs, is_light):
        batch = list(group)
        if are_light and len(batch) > 1:
            yield from in_parallel(run, batch, min(len(batch), photos_at_once()))
        else:
            yield from map(run, batch)


def with_reports(
    runner: Runner, jobs: list[Job], outputs: Outputs, class_names: Iterable[str], hooks: Hooks
) -> Generator[Outcome, None, None]:
    """Yield the outcomes of `jobs`, writing the JSON lines and COCO JSON that are asked for."""
    if not (outputs.json or outputs.coco or outputs.yolo):
        yield from runner(jobs, hooks)
        return
    from unmurk.pipeline.reports import Reports

    is_repeatable = not any(job.source.is_stream for job in jobs)
    with Reports(outputs, tuple(class_names), is_repeatable=is_repeatable) as reports:
        hooks = replace(hooks, on_record=lambda job, new: reports.add(job.key, new, numbered=True))
        with closing(runner(jobs, hooks)) as outcomes:
            for outcome in outcomes:
                for record in outcome.records:
                    reports.add(outcome.key, record, numbered=outcome.frame_count > 1)
                yield outcome


def is_light(job: Job) -> bool:
    with suppress(OSError):
        return job.source.kind == "photo" and job.source.path.stat().st_size < _LARGE_FILE_BYTES
    return False


def _run_streams(
    run: Callable[[Job], Outcome], jobs: list[Job], stop: threading.Event
) -> Generator[Outcome, None, None]:
    """Ctrl-C is how a live source ends, so here it is no failure."""
    if not jobs:
        return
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
