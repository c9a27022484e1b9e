"""`unmurk restore`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from unmurk.cli.options import Cluster, Device, Duration, Names, Output, Overwrite, Sources, Strip

if TYPE_CHECKING:
    from unmurk.pipeline.results import Models


def command(
    sources: Sources,
    output: Output = None,
    mode: Annotated[
        Literal["auto", "lowlight", "dehaze"],
        typer.Option(help="auto does what each picture needs, and leaves a good one as it is."),
    ] = "auto",
    model: Annotated[
        str | None, typer.Option(metavar="M", help="A name from `unmurk models`, or a model file.")
    ] = None,
    strength: Annotated[
        float, typer.Option(metavar="S", min=0, max=1, help="From 0, untouched, to 1, in full.")
    ] = 1.0,
    maps: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Also save each photo's transmission and increment."),
    ] = None,
    overwrite: Overwrite = False,
    strip: Strip = False,
    names: Names = None,
    duration: Duration = None,
    device: Device = "auto",
    cluster: Cluster = None,
) -> None:
    """Brighten dark photos and videos, and clear hazy ones.

    \b
    Examples:
      unmurk restore night.jpg
      unmurk restore foggy.heic -o clear.jpg --mode dehaze --strength 0.7
      unmurk restore holiday/ dashcam.mp4 -o restored/
      unmurk restore rtsp://camera.local/stream -o tonight.mp4 --duration 600
    """
    from unmurk.cli.running import run_sources
    from unmurk.pipeline.planning import Outputs

    outputs = Outputs(output, "restored", maps=maps, overwrite=overwrite, strip=strip)
    load = partial(_load, mode=mode, model=model, strength=strength)
    run_sources(
        sources, outputs, load, names=names, duration=duration, device=device, cluster=cluster
    )


def _load(**options: Any) -> "Models":
    from unmurk.pipeline.results import Models
    from unmurk.restoration.restorer import Restorer

    return Models(Restorer(**options))
