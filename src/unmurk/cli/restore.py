"""`unmurk restore`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from unmurk.cli.options import (
    Cluster,
    Device,
    Duration,
    End,
    Names,
    Output,
    Overwrite,
    Sources,
    Start,
    Strip,
)


def command(
    sources: Sources,
    output: Output = None,
    mode: Annotated[
        Literal["auto", "lowlight", "dehaze", "both"],
        typer.Option(help="auto does what each picture needs, and leaves a good one as it is."),
    ] = "auto",
    model: Annotated[
        str | None, typer.Option(metavar="M", help="A name from `unmurk models`, or a model file.")
    ] = None,
    strength: Annotated[
        float, typer.Option(metavar="S", min=0, max=1, help="From 0, untouched, to 1, in full.")
    ] = 1.0,
    best: Annotated[
        bool, typer.Option("--best", help="Remove coarse noise too, for photos. Far slower.")
    ] = False,
    exposure: Annotated[
        float,
        typer.Option(metavar="STOPS", min=-4, max=4, help="Brighter or darker than the usual."),
    ] = 0.0,
    denoise: Annotated[
        float, typer.Option(metavar="X", min=0, max=2, help="From 0, off, to 2, strong.")
    ] = 1.0,
    white_balance: Annotated[
        bool, typer.Option("--white-balance", help="Remove a colour cast.")
    ] = False,
    maps: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Also save each photo's transmission and increment."),
    ] = None,
    start: Start = None,
    end: End = None,
    crop: Annotated[
        str | None, typer.Option(metavar="X,Y,W,H", help="Keep this region, in upright pixels.")
    ] = None,
    stack: Annotated[
        int | None,
        typer.Option(metavar="N", help="Merge the N frames around --start into one clearer still."),
    ] = None,
    lossless: Annotated[
        bool, typer.Option("--lossless", help="Write video without loss, at its own bit depth.")
    ] = False,
    overwrite: Overwrite = False,
    strip: Strip = False,
    names: Names = None,
    duration: Duration = None,
    device: Device = "auto",
    cluster: Cluster = None,
) -> None:
    """Brighten dark or backlit photos and videos, and clear hazy ones.

    \b
    Examples:
      unmurk restore night.jpg
      unmurk restore party.jpg --best --exposure -0.5 --white-balance
      unmurk restore foggy.heic -o clear.jpg --mode dehaze --strength 0.7
      unmurk restore holiday/ dashcam.mp4 -o restored/
      unmurk restore dashcam.mp4 --start 1:02.5 --crop 600,400,200,80 --stack 15 -o plate.png
      unmurk restore dashcam.mp4 --start 60 --end 65 -o 'frames/%05d.png'
      unmurk restore rtsp://camera.local/stream -o tonight.mp4 --duration 600
    """
    from unmurk.cli.running import run_sources
    from unmurk.media.excerpt import Excerpt
    from unmurk.pipeline.options import Models, Options
    from unmurk.restoration.restorer import Restorer

    options = Options(
        output=output,
        maps=maps,
        excerpt=Excerpt.parse(start, end, crop, stack),
        lossless=lossless,
        overwrite=overwrite,
        strip=strip,
        names=names,
        duration=duration,
    )

    def load(device: Device) -> Models:
        return Models(
            Restorer(
                mode,
                model,
                strength,
                device,
                best=best,
                exposure=exposure,
                denoise=denoise,
                white_balance=white_balance,
            )
        )

    run_sources(sources, options, load, device=device, cluster=cluster)
