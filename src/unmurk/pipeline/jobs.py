"""Running one job: a source in, its files out."""

import logging
import math
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import closing, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from unmurk.errors import UnmurkError, UsageError
from unmurk.files import whole_file
from unmurk.image.formats import Yuv
from unmurk.image.pixels import Pixels, to_uint8
from unmurk.media.formats import PHOTO_FORMAT_OF_SUFFIX
from unmurk.media.photo_writing import encoder_format
from unmurk.media.photos import Photo, copy_photo, read_photo, write_photo
from unmurk.pipeline.job_files import Job, label_file, map_files
from unmurk.pipeline.photo_stages import photo_results
from unmurk.pipeline.results import Models, Outcome, Record, Result

log = logging.getLogger("unmurk")


@dataclass(frozen=True)
class Hooks:
    """For a caller that wants to hear of a video's frames as they are done."""

    on_record: Callable[[Job, Record], None] | None = None
    """Takes each frame's detections, which then stay out of the outcome's `records`."""
    on_progress: Callable[[Job, int, int | None], None] | None = None
    """Takes the frames done and the frames expected. What it raises ends the job."""
    stop: threading.Event = field(default_factory=threading.Event)
    """Ends a live source, and interrupts any other video."""
    on_stream_frame: Callable[[], None] | None = None
    """Called for each frame of a URL or camera, before its results are written."""
    patience: float = math.inf
    """The seconds that a URL or camera has to give its first picture."""


def run_job(job: Job, models: Models, hooks: Hooks | None = None) -> Outcome:
    """Make the job's files, but for those it keeps. A bad source sets the outcome's `error`."""
    run = _Run(job, models, hooks or Hooks())
    try:
        if job.source.kind == "photo":
            run.photo()
        else:
            run.video()
    except UsageError:
        raise
    except UnmurkError as error:
        run.outcome.error = str(error)
    except MemoryError:
        run.outcome.error = f"{job.source.name}: not enough memory"
    return run.outcome


def output_format(source: Path, output: Path, photo: Photo) -> str | None:
    """A PNG that is named .jpg stays a PNG, unless another suffix is asked for."""
    asked = PHOTO_FORMAT_OF_SUFFIX.get(output.suffix.lower())
    claimed = PHOTO_FORMAT_OF_SUFFIX.get(source.suffix.lower())
    return asked if asked and asked != claimed else photo.format


class _Run:
    def __init__(self, job: Job, models: Models, hooks: Hooks) -> None:
        self.outcome = Outcome(job.source.name, job.key, kept=len(job.keep))
        self._job, self._hooks = job, hooks
        self._picture = None if job.picture in job.keep else job.picture
        needs_restorer = self._picture or map_files(job)
        self._models = models if needs_restorer else Models(None, models.detector, models.track)

    def photo(self) -> None:
        job, picture = self._job, self._picture
        maps = {name: path for name, path in map_files(job).items() if path not in job.keep}
        yolo = job.yolo and label_file(job) not in job.keep
        if not (picture or maps or yolo or job.reports) and self.outcome.kept:
            return

        def save_map(page: int, name: str, values: Pixels) -> None:
            if page == 0 and name in maps:
                write_photo(maps[name], to_uint8(values))

        photo = read_photo(job.source.path)
        format = output_format(job.source.path, picture, photo) if picture else None
        stages = photo_results(
            photo,
            job.source.name,
            self._models,
            draw=bool(picture),
            on_map=save_map if maps else None,
            planes=encoder_format(photo) if format == photo.format else None,
        )
        results = list(stages)
        if picture:
            self._write_photo(picture, format, photo, results)
        for result in results:
            self._note(result, self.outcome.records.append)
            if result.index or yolo:
                self._write_yolo(result, numbered=result.index > 0)

    def _write_photo(
        self, path: Path, format: str | None, photo: Photo, results: list[Result]
    ) -> None:
        if format == photo.format and all(result.changed is None for result in results):
            copy_photo(self._job.source.path, path, photo, strip=self._job.strip)
        else:
            if isinstance(results[0].changed, Yuv):
                photo.planes = results[0].changed
            else:
                photo.pages[:] = [result.image for result in results]  # Frees the old pixels.
            write_photo(path, photo, format=format, strip=self._job.strip)
        self.outcome.output = path

    def video(self) -> None:
        from unmurk.media.video_writing import write_video
        from unmurk.pipeline.video_stages import video_results

        job, hooks, picture = self._job, self._hooks, self._picture
        if job.maps:
            log.warning("%s: maps are saved for photos only", job.source.name)
        if not (picture or job.yolo or job.reports) and self.outcome.kept:
            return

        def report(record: Record) -> None:
            if hooks.on_record:
                hooks.on_record(job, record)
            else:
                self.outcome.records.append(record)

        # At strength 0, the command is a converter to plain, upright video.
        restorer = self._models.restorer
        write = partial(
            write_video, strip=job.strip, convert=bool(restorer and not restorer.strength)
        )
        with (
            closing(job.source.open_video(hooks.stop, hooks.patience)) as reader,
            write(picture, reader) if picture else nullcontext() as writer,
            closing(
                video_results(reader, self._models, draw=bool(picture), to_encode=True)
            ) as results,
        ):
            for frame, result in results:
                if hooks.on_stream_frame and job.source.is_stream:
                    hooks.on_stream_frame()
                if hooks.stop.is_set() and not reader.is_live:
                    raise UnmurkError(f"{job.source.name}: stopped before its end")
                self._note(result, report)
                self._write_yolo(result, numbered=True)
                if writer:
                    writer.write(frame, result.changed)
                if hooks.on_progress:
                    hooks.on_progress(job, self.outcome.frame_count, reader.frame_count)
        self.outcome.output = picture if self.outcome.frame_count else None
        self.outcome.is_reencoded = bool(writer and not writer.is_copy)

    def _note(self, result: Result, report: Callable[[Record], None]) -> None:
        outcome = self.outcome
        outcome.frame_count += 1
        outcome.is_changed |= result.changed is not None
        if result.condition and str(result.condition) not in outcome.conditions:
            outcome.conditions.append(str(result.condition))
        if result.detections is not None:
            outcome.most_seen = dict(Counter(outcome.most_seen) | Counter(result.detections.labels))
            if self._job.reports:
                report(replace(result.record(), source=self._job.source.name))

    def _write_yolo(self, result: Result, *, numbered: bool) -> None:
        if self._job.yolo is None or result.detections is None:
            return
        from unmurk.detection.results import yolo_text

        path = label_file(self._job, result.index if numbered else None)
        if path not in self._job.keep:
            with whole_file(path) as file:
                file.write_text(yolo_text(result.detections, result.width, result.height))
