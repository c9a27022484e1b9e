"""`unmurk synth`."""

import logging
import os
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from unmurk.cli.console import printable, with_progress
from unmurk.cli.options import Overwrite
from unmurk.errors import UnmurkError, UsageError

if TYPE_CHECKING:
    from unmurk.media.arrays import Pixels
    from unmurk.pipeline.planning import Job

    # Takes a photo's job, its colour [H,W,3] and its seed; gives the same shape and dtype.
    Degrade = Callable[[Job, Pixels, list[int]], Pixels]

log = logging.getLogger("unmurk")

command = typer.Typer(
    help="""Make dark or hazy copies of photos.

\b
Examples:
  unmurk synth dark street.jpg -o night.png
  unmurk synth haze photos/ -o foggy/
""",
    rich_markup_mode=None,
)

Source = Annotated[
    Path, typer.Argument(metavar="SRC", help="A photo, a folder of photos, or a labelled set.")
]
Output = Annotated[
    str, typer.Option("--output", "-o", metavar="OUT", help="A file for a photo, else a folder.")
]
Seed = Annotated[int, typer.Option(min=0, help="The same seed and name give the same result.")]


@command.command()
def dark(
    source: Source,
    output: Output,
    stops: Annotated[
        float | None,
        typer.Option(min=0, max=12, help="The light lost. By default 2 to 6, by chance."),
    ] = None,
    noise: Annotated[float, typer.Option(min=0, max=16, help="Scales the sensor noise.")] = 1.0,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Underexpose photos in linear light and add sensor noise, each with a random camera.

    \b
    Examples:
      unmurk synth dark street.jpg -o night.png --stops 4
      unmurk synth dark pairs/high -o pairs/low
    """
    from unmurk.datasets.darkness import darken_photo

    lost = (2.0, 6.0) if stops is None else (stops, stops)

    def degrade(_: "Job", colour: "Pixels", words: list[int]) -> "Pixels":
        return darken_photo(colour, words, stops=lost, noise=noise)

    synthesise(source, output, degrade, seed=seed, overwrite=overwrite)


@command.command()
def haze(
    source: Source,
    output: Output,
    density: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="0 a faint veil, 1 thick fog. By default 0.3 to 0.9."),
    ] = None,
    depth: Annotated[
        str | None,
        typer.Option(
            metavar="MAPS|hf:NAME",
            help="A depth map, a folder of maps named like the photos, or a hub depth model. "
            "By default, a built-in estimate.",
        ),
    ] = None,
    disparity: Annotated[
        bool, typer.Option("--disparity", help="In your maps, greater values are nearer.")
    ] = False,
    plain: Annotated[
        bool, typer.Option("--plain", help="Only even, grey, bright haze: no tint or glare.")
    ] = False,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Add haze that thickens with depth, in different weather for each photo.

    \b
    Examples:
      unmurk synth haze street.jpg -o foggy.jpg --density 0.7
      unmurk synth haze yard/data.yaml -o yard-hazed --depth yard/depth
    """
    from unmurk.datasets.depth_sources import open_depth
    from unmurk.datasets.dice import NumpyDice
    from unmurk.datasets.haze import DEFAULT_DENSITY, haze_photo
    from unmurk.media.arrays import to_uint8

    depth_of = open_depth(depth, disparity=disparity)
    densities = DEFAULT_DENSITY if density is None else (density, density)

    def degrade(job: "Job", colour: "Pixels", words: list[int]) -> "Pixels":
        depths = depth_of(job.source.path, to_uint8(colour))
        return haze_photo(colour, depths, NumpyDice(words), densities, plain=plain)

    synthesise(source, output, degrade, seed=seed, overwrite=overwrite)


def synthesise(
    source: Path, output: str, degrade: "Degrade", *, seed: int, overwrite: bool
) -> None:
    """Write a degraded copy of each photo under its own name, so that pairs and labels match."""
    from unmurk.datasets.labels import is_labelled

    def write(sources: Sequence[Path], place: str) -> tuple[dict[Path, Path], bool]:
        return _write_photos(sources, place, degrade, seed, overwrite)

    if is_labelled(source):
        is_whole = _write_labelled(source, Path(output), write, overwrite)
    else:
        _, is_whole = write([source], output)
    if not is_whole:
        raise typer.Exit(1)


def _write_labelled(
    source: Path,
    output: Path,
    write: Callable[[Sequence[Path], str], tuple[dict[Path, Path], bool]],
    overwrite: bool,
) -> bool:
    """Labels become COCO JSON: copied as they are, many would still point at the clear photos."""
    from unmurk.datasets.label_formats import coco
    from unmurk.datasets.labels import UNSPLIT, list_splits, read_labelled
    from unmurk.pipeline.planning import already_exists

    if source.is_file() and output.resolve() == source.parent.resolve():
        raise UsageError(f"{output}: holds the set, whose labels the new ones would hide")
    parts = []
    for split in list_splits(source):
        folder = output if split == UNSPLIT else output / split
        labels = output / ("annotations.json" if split == UNSPLIT else f"{split}.json")
        if source.resolve() in (labels.resolve(), output.resolve()):
            raise UsageError(f"{source}: is a source, and a source is never overwritten")
        if labels.exists() and not overwrite:
            raise already_exists(labels)
        parts.append((read_labelled(source, split), folder, labels))
    are_whole = []
    for labelled, folder, labels in parts:
        copies, is_whole = write([photo.path for photo in labelled.photos], f"{folder}/")
        photos = [replace(p, path=copies[p.path]) for p in labelled.photos if p.path in copies]
        coco.write(replace(labelled, photos=photos), labels, folder)
        print(f"labels -> {printable(str(labels))}")
        are_whole.append(is_whole)
    return all(are_whole)


def _write_photos(
    sources: Sequence[Path], output: str, degrade: "Degrade", seed: int, overwrite: bool
) -> tuple[dict[Path, Path], bool]:
    """Each photo's copy, and whether none failed."""
    from unmurk.media.arrays import colour_of, with_colour
    from unmurk.media.photos import read_photo, write_photo
    from unmurk.pipeline.jobs import output_format
    from unmurk.pipeline.planning import Outputs, already_exists, plan_jobs

    plan = plan_jobs(sources, Outputs(output, overwrite=overwrite))
    jobs = [job for job in plan.jobs if job.source.kind == "photo"]
    if not jobs and not plan.errors:
        raise UsageError(f"{sources[0]}: synth takes a photo, or a folder with photos in it")
    for job in plan.jobs:
        if job.source.kind != "photo":
            log.warning("%s: passed over, as synth takes photos only", job.source.name)
    for message in plan.errors:
        log.error("%s", message)
    copies = {}
    for job in with_progress(jobs, "Synthesising"):
        assert job.picture is not None
        words = [seed, zlib.crc32(os.fsencode(job.key))]
        try:
            if os.path.lexists(job.picture) and not overwrite:
                raise already_exists(job.picture)
            photo = read_photo(job.source.path)
            photo.pages[:] = [
                with_colour(page, degrade(job, colour_of(page), words)) for page in photo.pages
            ]
            format = output_format(job.source.path, job.picture, photo)
            write_photo(job.picture, photo, format=format)
            copies[job.source.path] = job.picture
        except UnmurkError as error:
            log.error("%s", error)
    if written := len(copies):
        print(f"{written} photo{'s' * (written > 1)} -> {printable(output)}")
    return copies, not plan.errors and written == len(jobs)
