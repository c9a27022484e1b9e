"""The pipeline from Python: frame by frame, or from files to files as the command does it."""

import os
import threading
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from unmurk.concurrency import scheduler
from unmurk.detection.events import Event
from unmurk.detection.regions import RegionsLike
from unmurk.errors import UnmurkError
from unmurk.frame import Result
from unmurk.media.excerpt import Crop, Excerpt, Time
from unmurk.media.formats import walk_media
from unmurk.pipeline.batch import run_plan
from unmurk.pipeline.event_options import EventOptions
from unmurk.pipeline.event_stream import plan_events
from unmurk.pipeline.job_files import Job
from unmurk.pipeline.jobs import processed_frames
from unmurk.pipeline.options import Models, Options
from unmurk.pipeline.planning import plan_jobs
from unmurk.pipeline.sources import Source, SourceLike, name_sources
from unmurk.pipeline.stopping import interrupted_once
from unmurk.restoration.restorer import Restorer
from unmurk.sinks.outcome import Outcome
from unmurk.sinks.sink import Sink

if TYPE_CHECKING:
    from unmurk.detection.detector import Detector

PathLike = str | os.PathLike[str]


def restore_frames(
    source: SourceLike,
    restorer: Restorer | None = None,
    *,
    start: Time | None = None,
    end: Time | None = None,
    crop: Crop | None = None,
    stack: int | None = None,
    name: str | None = None,
) -> Generator[Result, None, None]:
    """Yield each restored frame of a video, stream URL or camera, or page of a photo or folder.

    A live source gives its newest frame each time, and goes on until you leave the loop.
    With `stack`, there is one frame: the one at `start`, merged with those around it.
    """
    options = Options(excerpt=Excerpt.parse(start, end, crop, stack), names=name)
    return _results(source, options, Models(restorer or Restorer()), _Caller(uses_picture=True))


def detect_frames(
    source: SourceLike,
    detector: "Detector | None" = None,
    *,
    track: bool = False,
    draw: bool = False,
    start: Time | None = None,
    end: Time | None = None,
    every_frame: bool = False,
    name: str | None = None,
) -> Generator[Result, None, None]:
    """Yield each frame or page with its `detections`, which have a `track_id` if `track` is set.

    `image` is the source's picture; with `draw`, the restored one with the boxes on it.
    """
    excerpt = Excerpt.parse(start, end)
    options = Options(track=track, excerpt=excerpt, every_frame=every_frame, names=name)
    return _results(source, options, _detecting(detector), _Caller(uses_picture=draw))


def detect_events(
    source: SourceLike,
    detector: "Detector | None" = None,
    *,
    zone: RegionsLike = None,
    line: RegionsLike = None,
    snapshots: PathLike | None = None,
    start: Time | None = None,
    end: Time | None = None,
    every_frame: bool = False,
    name: str | None = None,
) -> Generator[Event, None, None]:
    """Yield each visit and crossing in a video, a folder of videos, a stream URL or a camera.

    A live source also gives an event when a visit begins, and goes on until you leave the loop.
    """
    events = EventOptions.given(zone, line, snapshots=snapshots) or EventOptions()
    excerpt = Excerpt.parse(start, end)
    options = Options(events=events, excerpt=excerpt, every_frame=every_frame, names=name)
    return plan_events(plan_jobs([source], options), _detecting(detector))


def restore_files(
    sources: SourceLike | Iterable[SourceLike],
    output: PathLike | None = None,
    restorer: Restorer | None = None,
    *,
    maps: PathLike | None = None,
    start: Time | None = None,
    end: Time | None = None,
    crop: Crop | None = None,
    stack: int | None = None,
    lossless: bool = False,
    overwrite: bool = False,
    strip: bool = False,
    name: str | Sequence[str] | None = None,
    duration: float | None = None,
) -> list[Outcome]:
    """Do what `unmurk restore` does. If some sources fail, the rest are done before it raises."""
    options = Options(
        output=output,
        maps=_path(maps),
        excerpt=Excerpt.parse(start, end, crop, stack),
        lossless=lossless,
        overwrite=overwrite,
        strip=strip,
        names=name,
        duration=duration,
    )
    return _run(sources, options, Models(restorer or Restorer()))


def detect_files(
    sources: SourceLike | Iterable[SourceLike],
    output: PathLike | None = None,
    detector: "Detector | None" = None,
    *,
    json: PathLike | None = None,
    yolo: PathLike | None = None,
    coco: PathLike | None = None,
    start: Time | None = None,
    end: Time | None = None,
    track: bool = False,
    zone: RegionsLike = None,
    line: RegionsLike = None,
    events: PathLike | None = None,
    snapshots: PathLike | None = None,
    webhook: str | None = None,
    every_frame: bool = False,
    overwrite: bool = False,
    strip: bool = False,
    name: str | Sequence[str] | None = None,
    duration: float | None = None,
) -> list[Outcome]:
    """Do what `unmurk detect` does. If some sources fail, the rest are done before it raises."""
    options = Options(
        output=output,
        tag="detected",
        json=_path(json),
        yolo=_path(yolo),
        coco=_path(coco),
        excerpt=Excerpt.parse(start, end),
        track=track,
        events=EventOptions.given(zone, line, events, snapshots, webhook),
        every_frame=every_frame,
        overwrite=overwrite,
        strip=strip,
        names=name,
        duration=duration,
    )
    return _run(sources, options, _detecting(detector))


@dataclass
class _Caller(Sink):
    """Stands for the program that iterates over the results, which takes RGB pictures or none."""

    uses_picture: bool


def _path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


def _detecting(detector: "Detector | None") -> Models:
    from unmurk.detection.detector import Detector  # Loads OpenCV.

    detector = detector or Detector()
    return Models.for_detecting(detector, "cuda" if detector.device == "cuda" else "cpu")


def _results(
    given: SourceLike, options: Options, models: Models, caller: Sink
) -> Generator[Result, None, None]:
    sources: Iterable[Source] = name_sources([given], options.names)
    if (folder := next(iter(sources))).kind == "folder":
        sources = (Source(str(path), kind, str(path)) for path, kind in walk_media(folder.path))

    def results() -> Generator[Result, None, None]:
        for source in sources:
            with scheduler.stream(), closing(source.open(threading.Event())) as reader:
                job = Job(source, source.name, options=options)
                yield from processed_frames(job, models, reader, [caller])

    return results()


def _run(
    sources: SourceLike | Iterable[SourceLike], options: Options, models: Models
) -> list[Outcome]:
    given = [sources] if isinstance(sources, str | int | os.PathLike) else list(sources)
    plan, stop = plan_jobs(given, options), threading.Event()
    with interrupted_once(stop):
        outcomes = list(run_plan(plan, models, stop))
    if errors := plan.errors + [outcome.error for outcome in outcomes if outcome.error]:
        raise UnmurkError("; ".join(errors))
    return outcomes
