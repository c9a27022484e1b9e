"""`unmurk synth`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from unmurk.cli.console import printable, with_progress
from unmurk.cli.options import Overwrite

if TYPE_CHECKING:
    from unmurk.image.pixels import Pixels
    from unmurk.pipeline.synthesis import Degrade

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

    def degrade(_: Path, colour: "Pixels", words: list[int]) -> "Pixels":
        return darken_photo(colour, words, stops=lost, noise=noise)

    _synthesise(source, output, degrade, seed, overwrite)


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
    from unmurk.datasets.haze import DEFAULT_DENSITY, haze_photo
    from unmurk.datasets.random_generator import NumpyGenerator
    from unmurk.image.pixels import to_uint8

    depth_of = open_depth(depth, disparity=disparity)
    densities = DEFAULT_DENSITY if density is None else (density, density)

    def degrade(path: Path, colour: "Pixels", words: list[int]) -> "Pixels":
        depths = depth_of(path, to_uint8(colour))
        return haze_photo(colour, depths, NumpyGenerator(words), densities, plain=plain)

    _synthesise(source, output, degrade, seed, overwrite)


def _synthesise(source: Path, output: str, degrade: "Degrade", seed: int, overwrite: bool) -> None:
    from unmurk.pipeline.synthesis import Synthesis

    watch = partial(with_progress, description="Synthesising")
    is_whole = True
    for copies in Synthesis(degrade, seed, overwrite, watch).write(source, output):
        if count := len(copies.photos):
            print(f"{count} photo{'s' * (count > 1)} -> {printable(copies.place)}")
        if copies.labels:
            print(f"labels -> {printable(str(copies.labels))}")
        is_whole &= copies.is_whole
    if not is_whole:
        raise typer.Exit(1)
