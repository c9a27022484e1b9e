"""Running one job: the frames of its source pass through the stages, into the sinks."""

import logging
import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing

from unmurk.concurrency import scheduler
from unmurk.errors import UnmurkError, UsageError
from unmurk.frame import Frame
from unmurk.media.photo_pages import PhotoReader
from unmurk.pipeline.job_files import Job, output_paths
from unmurk.pipeline.options import Models
from unmurk.pipeline.sources import Reader
from unmurk.pipeline.stages.stage import Frames, connect
from unmurk.pipeline.wiring import events_sink, sinks_for, stages_for
from unmurk.sinks.outcome import Outcome, OutcomeSink
from unmurk.sinks.sink import Sink

log = logging.getLogger("unmurk")


def run_job(
    job: Job, models: Models, stop: threading.Event, shared: Sequence[Sink] = ()
) -> Outcome:
    """Make the job's files, but for those it keeps. A bad source sets the outcome's `error`.

    `stop` ends a live source, and interrupts any other video. The `shared` sinks are open already,
    and take a video's frames as they come. Records that they do not get wait in the outcome.
    """
    outcome = Outcome(job.source.name, job.key, kept=len(job.keep))
    is_photo, wants_records = job.source.kind == "photo", job.options.has_reports
    if job.options.maps and not is_photo:
        log.warning("%s: maps are saved for photos only", job.source.name)
    if job.keep and job.keep.issuperset(output_paths(job)) and not wants_records:
        return outcome
    shared = () if is_photo else shared  # Photos run side by side, and are reported in order.
    try:
        with ExitStack() as stack:
            stack.enter_context(scheduler.stream())
            reader = stack.enter_context(closing(job.source.open(stop, job.options.patience)))
            own = [stack.enter_context(sink) for sink in sinks_for(job, models, reader, outcome)]
            told = [OutcomeSink(outcome, keeps_records=wants_records and not shared), *shared]
            events = events_sink(job, models, reader, [sink.write_event for sink in told])
            sinks = [*told, stack.enter_context(events), *own]
            _write_all(job, processed_frames(job, models, reader, sinks), reader, sinks, stop)
        outcome.output = job.new_picture if outcome.frame_count else None
    except UsageError:
        raise
    except UnmurkError as error:
        outcome.error = str(error)
    except MemoryError:
        outcome.error = f"{job.source.name}: not enough memory"
    if outcome.error and is_photo:
        outcome.records.clear()
    return outcome


def processed_frames(job: Job, models: Models, reader: Reader, sinks: Sequence[Sink]) -> Frames:
    """The reader's frames after all the stages, ready for `sinks`."""
    if hasattr(reader, "select"):
        reader.select(job.excerpt, is_still=job.is_still)
    elif job.excerpt.is_trimmed:
        log.warning("%s: --start and --end have no effect on a live source", job.source.name)
    return connect(_read_frames(job, reader), stages_for(job, models, reader, sinks), sinks)


def _read_frames(job: Job, reader: Reader) -> Frames:
    is_numbered = not isinstance(reader, PhotoReader) or reader.frame_count > 1
    for original in reader:
        yield Frame(
            source=job.source.name,
            key=f"{job.key}#{original.index}" if is_numbered else job.key,
            index=original.index,
            time=float(original.time),
            width=original.size[0],
            height=original.size[1],
            original=original,
            expected_count=reader.frame_count,
        )


def _write_all(
    job: Job, frames: Frames, reader: Reader, sinks: Sequence[Sink], stop: threading.Event
) -> None:
    """Write each frame to each sink. The last frame's pixels are freed on return."""
    is_interruptible = not (isinstance(reader, PhotoReader) or reader.is_live)
    with closing(frames):
        for frame in frames:
            if stop.is_set() and is_interruptible:
                raise UnmurkError(f"{job.source.name}: stopped before its end")
            for sink in sinks:
                sink.write(frame)
