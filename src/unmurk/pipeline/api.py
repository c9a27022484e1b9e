"""The pipeline from Python: frame by frame, or from files to files as the command does it."""

import os
import threading
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from unmurk.errors import UnmurkError, UsageError
from unmurk.media.formats import walk_media
from unmurk.media.photos import read_photo
from unmurk.pipeline.batch import run_here, run_plan
from unmurk.pipeline.jobs import Hooks
from unmurk.pipeline.photo_stages import photo_results
from unmurk.pipeline.planning import Outputs, plan_jobs
from unmurk.pipeline.results import Models, Outcome, Result
from unmurk.pipeline.sources import Source, SourceLike, name_sources
from unmurk.pipeline.stopping import interrupted_once
from unmurk.pipeline.unused_options import warn_of_unused_options
from unmurk.pipeline.video_stages import video_results

if TYPE_CHECKING:
    from unmurk.detection.detector import Detector
    from unmurk.restoration.restorer import Restorer

PathLike = str | os.PathLike[str]


def restore_frames(
    source: SourceLike, restorer: "Restorer | None" = None, *, name: str | None = None
) -> Generator[Result, None, None]:
    """Each restored frame of a video, stream URL or camera, or each page of a photo or folder.

    A live source gives its newest frame each time, and goes on until you leave the loop.
    """
    return _results(name_sources([source], name)[0], _restoring(restorer), draw=False)


def detect_frames(
    source: SourceLike,
    detector: "Detector | None" = None,
    *,
    track: bool = False,
    draw: bool = False,
    name: str | None = None,
) -> Generator[Result, None, None]:
    """Like `restore_frames`, with `detections`, which have a `track_id` if `track` is set.

    `image` is the source's picture; with `draw`, the restored one with the boxes on it.
    """
    return _results(name_sources([source], name)[0], _detecting(detector, track, draw), draw=draw)


def restore_files(
    sources: SourceLike | Iterable[SourceLike],
    output: PathLike | None = None,
    restorer: "Restorer | None" = None,
    *,
    maps: PathLike | None = None,
    overwrite: bool = False,
    strip: bool = False,
    name: str | Sequence[str] | None = None,
    duration: float | None = None,
) -> list[Outcome]:
    """What `unmurk restore` does. If some sources fail, the rest are done before it raises."""
    outputs = Outputs(output, "restored", maps=_path(maps), overwrite=overwrite, strip=strip)
    return _run(sources, outputs, _restoring(restorer), name, duration)


def detect_files(
    sources: SourceLike | Iterable[SourceLike],
    output: PathLike | None = None,
    detector: "Detector | None" = None,
    *,
    json: PathLike | None = None,
    yolo: PathLike | None = None,
    coco: PathLike | None = None,
    track: bool = False,
    overwrite: bool = False,
    strip: bool = False,
    name: str | Sequence[str] | None = None,
    duration: float | None = None,
) -> list[Outcome]:
    """What `unmurk detect` does. If some sources fail, the rest are done before it raises."""
    outputs = Outputs(
        output, "detected", None, _path(yolo), _path(json), _path(coco), overwrite, strip
    )
    return _run(sources, outputs, _detecting(detector, track, outputs.has_pictures), name, duration)


def _path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


def _restoring(restorer: "Restorer | None") -> Models:
    from unmurk.restoration.restorer import Restorer

    return Models(restorer or Restorer())


def _detecting(detector: "Detector | None", track: bool, draw: bool) -> Models:
    from unmurk.detection.detector import Detector

    return Models.for_detecting(detector or Detector(), track=track, draw=draw)


def _results(source: Source, models: Models, *, draw: bool) -> Generator[Result, None, None]:
    if source.kind == "folder":
        for path, kind in walk_media(source.path):
            yield from _results(Source(str(path), kind, str(path)), models, draw=draw)
    elif source.kind == "photo":
        yield from photo_results(read_photo(source.path), source.name, models, draw=draw)
    else:
        with (
            closing(source.open_video(threading.Event())) as reader,
            closing(video_results(reader, models, draw=draw)) as results,
        ):
            yield from (replace(result, source=source.name) for _, result in results)


def _run(
    sources: SourceLike | Iterable[SourceLike],
    outputs: Outputs,
    models: Models,
    names: str | Sequence[str] | None,
    duration: float | None,
) -> list[Outcome]:
    if duration is not None and not duration >= 0:
        raise UsageError(f"duration must be 0 seconds or more, not {duration}")
    is_one = isinstance(sources, str | int | os.PathLike)
    plan = plan_jobs([sources] if is_one else list(sources), outputs, names)  # type: ignore[list-item, arg-type]
    warn_of_unused_options(plan.jobs, outputs, duration=duration, track=models.track)
    runner, hooks = partial(run_here, models), Hooks()
    with interrupted_once(hooks.stop):
        outcomes = list(run_plan(runner, plan, outputs, models.class_names, hooks, duration))
    if errors := plan.errors + [outcome.error for outcome in outcomes if outcome.error]:
        raise UnmurkError("; ".join(errors))
    return outcomes
