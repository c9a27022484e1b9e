"""`unmurk synth`."""

import logging
import os
import zlib
from collections.abc import Callable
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

command = typer.Typer(help="Make dark or hazy copies of photos.", rich_markup_mode=None)

Source = Annotated[Path, typer.Argument(metavar="SRC", help="A photo, or a folder of photos.")]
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


def synthesise(
    source: Path, output: str, degrade: "Degrade", *, seed: int, overwrite: bool
) -> None:
    """Write a degraded copy of each photo under its own name, so that pairs and labels match."""
    from unmurk.media.arrays import colour_of, with_colour
    from unmurk.media.photos import read_photo, write_photo
    from unmurk.pipeline.planning import Outputs, already_exists, plan_jobs

    plan = plan_jobs([source], Outputs(output, overwrite=overwrite))
    jobs = [job for job in plan.jobs if job.source.kind == "photo"]
    if not jobs and not plan.errors:
        raise UsageError(f"{source}: synth takes a photo, or a folder with photos in it")
    for message in plan.errors:
        log.error("%s", message)
    written = 0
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
            write_photo(job.picture, photo)
            written += 1
        except UnmurkError as error:
            log.error("%s", error)
    if written:
        print(f"{written} photo{'s' * (written > 1)} -> {printable(output)}")
    if plan.errors or written < len(jobs):
        raise typer.Exit(1)
