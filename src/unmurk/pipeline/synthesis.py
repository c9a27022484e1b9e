"""Writing darkened or hazed copies of photos. They keep their names, so that pairs match."""

import logging
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from unmurk.datasets.label_formats import coco
from unmurk.datasets.labels import UNSPLIT, LabelledSet, is_labelled, list_splits, read_labelled
from unmurk.errors import UnmurkError, UsageError, blaming
from unmurk.files import require_new
from unmurk.image.pixels import Pixels, colour_of, with_colour
from unmurk.media.photos import read_photo, write_photo
from unmurk.pipeline.batch import each_file
from unmurk.pipeline.job_files import Job
from unmurk.pipeline.options import Options
from unmurk.pipeline.planning import plan_jobs
from unmurk.sinks.photo import output_format

Degrade = Callable[[Path, Pixels, list[int]], Pixels]
"""A function from a photo's path, colour [H,W,3] and seed to colour of that shape and dtype."""
Watch = Callable[..., Iterable[Job | None]]
"""A progress display, which passes on the jobs as they end and is given their `total`."""

log = logging.getLogger("unmurk")


@dataclass
class Copies:
    """What was written of a photo, a folder, or one split of a labelled set."""

    place: str
    photos: dict[Path, Path] = field(default_factory=dict)
    """Each source's copy."""
    is_whole: bool = True
    labels: Path | None = None


@dataclass(frozen=True)
class Synthesis:
    degrade: Degrade
    seed: int
    overwrite: bool
    watch: Watch

    def write(self, source: Path, output: str) -> Iterator[Copies]:
        """Write the copies. A photo that fails is logged, and the rest are done."""
        if not is_labelled(source):
            yield self._copy([source], output)
            return
        for labelled, folder, labels in self._splits(source, Path(output)):
            copies = self._copy([photo.path for photo in labelled.photos], f"{folder}/")
            made = copies.photos
            photos = [replace(p, path=made[p.path]) for p in labelled.photos if p.path in made]
            # Copied as they are, many kinds of label would still point at the clear photos.
            coco.write(replace(labelled, photos=photos), labels, folder)
            yield replace(copies, labels=labels)

    def _splits(self, source: Path, output: Path) -> list[tuple[LabelledSet, Path, Path]]:
        """The set's splits, each with the folder for its photos and the file for its labels."""
        if source.is_file() and output.resolve() == source.parent.resolve():
            raise UsageError(f"{output}: holds the set, whose labels the new ones would hide")
        splits = []
        for split in list_splits(source):
            folder = output if split == UNSPLIT else output / split
            labels = output / ("annotations.json" if split == UNSPLIT else f"{split}.json")
            if source.resolve() in (labels.resolve(), output.resolve()):
                raise UsageError(f"{source}: is a source, and a source is never overwritten")
            require_new(labels, self.overwrite)
            splits.append((read_labelled(source, split), folder, labels))
        return splits

    def _copy(self, sources: Sequence[Path], output: str) -> Copies:
        plan = plan_jobs(sources, Options(output=output, overwrite=self.overwrite))
        jobs = [job for job in plan.jobs if job.source.kind == "photo"]
        if not jobs and not plan.errors:
            raise UsageError(f"{sources[0]}: synth takes a photo, or a folder with photos in it")
        for job in plan.jobs:
            if job.source.kind != "photo":
                log.warning("%s: passed over, as synth takes photos only", job.source.name)
        for message in plan.errors:
            log.error("%s", message)
        done = self.watch(each_file(self._copy_one, jobs), total=len(jobs))
        photos = {job.source.path: job.picture for job in done if job and job.picture}
        return Copies(output, photos, is_whole=not plan.errors and len(photos) == len(jobs))

    def _copy_one(self, job: Job) -> Job | None:
        """Write one copy, and return its job if that succeeded."""
        assert job.picture is not None
        source, seed = job.source.path, [self.seed, zlib.crc32(os.fsencode(job.key))]
        try:
            require_new(job.picture, self.overwrite)
            with blaming(job.source.name):
                photo = read_photo(source)
                for index, page in enumerate(photo.pages):
                    degraded = self.degrade(source, colour_of(page), seed)
                    photo.pages[index] = with_colour(page, degraded)
                write_photo(job.picture, photo, format=output_format(source, job.picture, photo))
        except UnmurkError as error:
            log.error("%s", error)
            return None
        return job
