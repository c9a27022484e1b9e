"""A plan's events, one by one, for a program that iterates over them."""

import threading
from collections import deque
from collections.abc import Generator
from contextlib import closing

from unmurk.concurrency import scheduler
from unmurk.detection.events import Event
from unmurk.errors import UnmurkError
from unmurk.pipeline.job_files import Job
from unmurk.pipeline.jobs import processed_frames
from unmurk.pipeline.options import Models
from unmurk.pipeline.planning import Plan
from unmurk.pipeline.wiring import events_sink

Events = Generator[Event, None, None]


def plan_events(plan: Plan, models: Models) -> Events:
    """Yield the events of each job in turn. A damaged video raises after its last event."""
    if plan.errors:
        raise UnmurkError("; ".join(plan.errors))
    for job in plan.jobs:
        if job.source.kind != "photo" or len(plan.jobs) == 1:
            yield from _job_events(job, models)


def _job_events(job: Job, models: Models) -> Events:
    waiting: deque[Event] = deque()
    try:
        with (
            scheduler.stream(),
            closing(job.source.open(threading.Event())) as reader,
            events_sink(job, models, reader, [waiting.append]) as sink,
            closing(processed_frames(job, models, reader, [sink])) as frames,
        ):
            if job.source.kind == "photo":
                raise UnmurkError(f"{job.source.name}: events need a video, not a photo")
            for frame in frames:
                sink.write(frame)
                while waiting:
                    yield waiting.popleft()
    except UnmurkError:
        yield from waiting
        raise
    yield from waiting
