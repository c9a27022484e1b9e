"""Running all the jobs of a plan on this machine, and gathering their reports."""

import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import TypeVar

from unmurk.concurrency.overlap import in_parallel, photos_at_once
from unmurk.pipeline.guard import run_guarded
from unmurk.pipeline.job_files import Job, output_paths
from unmurk.pipeline.jobs import Hooks, run_job
from unmurk.pipeline.locks import remove_leftovers, reserved
from unmurk.pipeline.planning import Outputs, Plan
from unmurk.pipeline.reruns import settle_existing
from unmurk.pipeline.results import Models, Outcome
from unmurk.pipeline.stopping import Countdown

Done = TypeVar("Done")
Runner = Callable[[list[Job], Hooks], Generator[Outcome, None, None]]
"""Yields an outcome for each job: `run_here` with its models, or a cluster's like of it."""

_LARGE_FILE_BYTES = 30_000_000  # Such photos go one at a time, to bound the memory.
MIN_PATIENCE_SECONDS = 10.0  # Connecting and waiting for a key frame can outlast a short duration.


def run_here(models: Models, jobs: list[Job], hooks: Hooks) -> Generator[Outcome, None, None]:
    """The files, and then all streams at once."""
    run = partial(run_guarded, partial(run_job, models=models, hooks=hooks))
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


def run_plan(
    runner: Runner,
    plan: Plan,
    outputs: Outputs,
    class_names: Iterable[str],
    hooks: Hooks,
    duration: float | None = None,
) -> Generator[Outcome, None, None]:
    """Yield the outcomes of the plan's jobs, writing the JSON lines and COCO JSON asked for.

    Live sources end `duration` seconds after the first of their frames.
    """
    with ExitStack() as stack:
        if plan.lock:
            stack.enter_context(reserved(plan.lock, plan.lock.parent))
        reports = None
        if outputs.json or outputs.coco or outputs.yolo:
            from unmurk.pipeline.reports import Reports

            is_repeatable = not any(job.source.is_stream for job in plan.jobs)
            reports = Reports(outputs, tuple(class_names), hooks.stop, is_repeatable=is_repeatable)
            add = stack.enter_context(reports).add
            reports.is_whole = not plan.errors
            hooks = replace(hooks, on_record=lambda job, new: add(job.key, new, numbered=True))
        if duration is not None:
            countdown = stack.enter_context(closing(Countdown(duration, hooks.stop)))
            patience = max(duration, MIN_PATIENCE_SECONDS)
            hooks = replace(hooks, on_stream_frame=countdown.start, patience=patience)
        remove_leftovers(path for job in plan.jobs for path in output_paths(job))
        for outcome in stack.enter_context(closing(runner(settle_existing(plan.jobs), hooks))):
            if reports:
                reports.is_whole &= not outcome.error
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
