"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from unmurk.errors import UsageError


def _named_onnx(output: Path) -> Path:
    if output.suffix.lower() != ".onnx":
        raise UsageError(f"{output}: the output's name must end in .onnx")
    return output


ModelOutput = Annotated[
    Path, typer.Option("--output", "-o", metavar="FILE.onnx", callback=_named_onnx)
]
Sources = Annotated[
    list[str],
    typer.Argument(
        metavar="SRC",
        help="Photos, videos, folders, stream URLs (rtsp://, http://) or cameras (0, 1).",
        show_default=False,
    ),
]
Output = Annotated[
    str | None,
    typer.Option(
        "--output",
        "-o",
        metavar="OUT",
        help="A file for one source, a folder otherwise; by default, beside the source. "
        "rtsp://… publishes a video, and - writes it as MPEG-TS.",
    ),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace outputs that exist.")]
Strip = Annotated[
    bool, typer.Option("--strip", help="Write no location or other metadata in photos and video.")
]
Names = Annotated[
    list[str] | None,
    typer.Option(
        "--name",
        metavar="NAME",
        help="What to call a stream in results, messages and file names. One for each, in order.",
    ),
]
Device = Annotated[
    Literal["auto", "cpu", "cuda"],
    typer.Option(help="Where the models run. auto takes a GPU for long tasks, if there is one."),
]
DetectorSize = Annotated[
    int | None, typer.Option(help="The long side that the detector sees; by default its own.")
]
Cluster = Annotated[
    str | None,
    typer.Option(metavar="local|ADDRESS", help="Spread the files over Ray, at a head's HOST:PORT."),
]
Start = Annotated[
    str | None, typer.Option(metavar="T", help="Begin a video here: 12.5, 1:02 or 1:00:02.")
]
End = Annotated[str | None, typer.Option(metavar="T", help="End a video here.")]
Duration = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", min=0, help="End live sources after this long, not at Ctrl-C."),
]
