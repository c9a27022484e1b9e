"""The lists of all stages and sinks, each with the condition under which it is used."""

import threading
from collections.abc import Callable, Sequence
from functools import partial

from unmurk.detection.events import Event
from unmurk.media.photo_pages import PhotoReader
from unmurk.pipeline.edits import edit_record
from unmurk.pipeline.event_options import EventOptions
from unmurk.pipeline.guard import keep_private
from unmurk.pipeline.job_files import Job, label_file, map_files
from unmurk.pipeline.live_outputs import publishing_address
from unmurk.pipeline.options import Models
from unmurk.pipeline.planning import Plan
from unmurk.pipeline.sources import Reader
from unmurk.pipeline.stages.assess import Assess
from unmurk.pipeline.stages.crop import Crop
from unmurk.pipeline.stages.detect import Detect, PrepareDetection
from unmurk.pipeline.stages.draw import Draw
from unmurk.pipeline.stages.find_events import FindEvents
from unmurk.pipeline.stages.keep_unchanged import KeepUnchanged
from unmurk.pipeline.stages.restore import Restore
from unmurk.pipeline.stages.skip import FillStatic, MarkStatic
from unmurk.pipeline.stages.stack import MatchDepth, Stack
from unmurk.pipeline.stages.stage import Prefetch, Stage
from unmurk.pipeline.stages.track import Track
from unmurk.sinks.coco import CocoSink
from unmurk.sinks.events import EventLinesSink, EventsSink
from unmurk.sinks.json_lines import JsonLinesSink
from unmurk.sinks.maps import MapsSink
from unmurk.sinks.outcome import Outcome
from unmurk.sinks.photo import PhotoSink
from unmurk.sinks.report_file import ReportFile
from unmurk.sinks.sink import Report, Sink
from unmurk.sinks.snapshots import SnapshotWriter
from unmurk.sinks.stills import StillsSink
from unmurk.sinks.yolo import YoloClassesSink, YoloSink


def stages_for(job: Job, models: Models, reader: Reader, sinks: Sequence[Sink]) -> list[Stage]:
    """The stages that a source's frames pass, in order."""
    options, detector, maps = job.options, models.detector, [*map_files(job, new_only=True)]
    is_shown = any(sink.uses_picture for sink in sinks)
    restorer = models.restorer if is_shown else None
    if isinstance(reader, PhotoReader):
        rate, is_steady, overlaps = 0.0, bool(reader.photo.durations) and not maps, False
    elif job.is_still:
        rate, is_steady, overlaps = 0.0, False, False
    else:  # A live frame that waited in a queue would no longer be the newest.
        rate, is_steady, overlaps = float(reader.rate), True, not reader.is_live
    events = options.events if rate else None
    track = Track(rate, is_live=not overlaps) if rate and (options.track or events) else None
    skips = rate and options.skips_static_frames and detector and not detector.is_tiled
    stages = [
        Assess(is_steady=is_steady) if restorer else None,
        Stack(job.excerpt) if job.is_still else None,
        Crop(job.excerpt.crop) if job.excerpt.crop and not job.is_still else None,
        MarkStatic(detector) if detector and skips else None,
        PrepareDetection(detector) if detector else None,
        Prefetch() if overlaps else None,
        Detect(detector, overlaps) if detector else None,
        FillStatic(detector, overlaps) if detector and skips else None,
        track,
        FindEvents(events, track.tracker, models.class_names) if events and track else None,
        Restore(restorer, maps, overlaps) if restorer else None,
        KeepUnchanged() if restorer and isinstance(reader, PhotoReader) else None,
        MatchDepth() if job.excerpt.stack else None,
        Draw(events) if detector and is_shown else None,
        Prefetch() if overlaps else None,
    ]
    return [stage for stage in stages if stage]


def sinks_for(job: Job, models: Models, reader: Reader, outcome: Outcome) -> list[Sink]:
    """The sinks that write one source's own files, on the machine that reads it."""
    maps = map_files(job, new_only=True)
    sinks = [
        MapsSink(maps) if maps else None,
        YoloSink(partial(label_file, job), job.keep) if job.options.yolo else None,
        _picture_sink(job, models, reader, outcome),
        _live_sink(job, reader, outcome),
    ]
    return [sink for sink in sinks if sink]


def events_sink(
    job: Job, models: Models, reader: Reader, receivers: Sequence[Callable[[Event], None]]
) -> Sink:
    """The sink that saves the snapshots of a source's events, and gives those to `receivers`."""
    snapshots = None
    if folder := job.options.events and job.options.events.snapshots:
        protect = partial(keep_private, job.source.path)
        snapshots = SnapshotWriter(
            folder / job.stem, models.restorer, models.class_names, job.overwrite, protect
        )
    is_live = not isinstance(reader, PhotoReader) and reader.is_live
    return EventsSink(job.source.name, receivers, is_live, snapshots)


def reports_for(plan: Plan, models: Models, stop: threading.Event) -> list[Report]:
    """The sinks that gather the records of all sources, on the machine that runs the command."""
    options, classes = plan.options, models.class_names
    is_repeatable = not any(job.source.is_stream for job in plan.jobs)
    file = partial(ReportFile, overwrite=options.overwrite, is_repeatable=is_repeatable)
    events = options.events or EventOptions()
    reports = [
        _webhook_sink(events.webhook, stop),  # First, so that it is closed last: it may fail.
        EventLinesSink(file(events.file), stop) if events.file else None,
        JsonLinesSink(file(options.json), stop) if options.json else None,
        CocoSink(file(options.coco), classes) if options.coco else None,
        YoloClassesSink(options.yolo, classes, options.overwrite) if options.yolo else None,
    ]
    return [report for report in reports if report]


def _live_sink(job: Job, reader: Reader, outcome: Outcome) -> Sink | None:
    if not (output := job.options.live_output) or isinstance(reader, PhotoReader):
        return None
    from unmurk.sinks.live import RtspSink, StdoutSink  # Loads FFmpeg.

    if output == "-":
        return StdoutSink(reader, outcome)
    return RtspSink(publishing_address(output, job.source), reader, outcome)


def _webhook_sink(url: str | None, stop: threading.Event) -> Report | None:
    if url is None:
        return None
    from unmurk.sinks.webhook import WebhookSink  # Loads the HTTP client.

    return WebhookSink(url, stop)


def _picture_sink(job: Job, models: Models, reader: Reader, outcome: Outcome) -> Sink | None:
    if not (path := job.new_picture):
        return None
    record_for = partial(edit_record, job, models)
    if isinstance(reader, PhotoReader):
        return PhotoSink(path, job.source.path, reader.photo, record_for, strip=job.options.strip)
    if job.writes_stills:
        return StillsSink(path, record_for, is_numbered=bool(job.frames_pattern))
    from unmurk.sinks.video import VideoSink  # Loads FFmpeg.

    # At strength 0, the command is a converter to plain, upright video.
    convert = bool(models.restorer and not models.restorer.strength)
    return VideoSink(
        path, reader, outcome, job.options.strip, convert, job.options.lossless, record_for()
    )
