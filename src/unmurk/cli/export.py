"""`unmurk export`."""

from typing import Annotated

import typer

from unmurk.cli.console import printable
from unmurk.cli.options import ModelOutput, Overwrite
from unmurk.errors import UsageError


def command(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A name from `unmurk models`, or a model file.")
    ],
    output: ModelOutput,
    size: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Fix the input at N×N. Otherwise a detector's own size, or any for a restorer.",
        ),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a model as plain ONNX for other programs. Input is float32 RGB [1,3,H,W] in 0..1.

    \b
    Examples:
      unmurk export lowlight -o lowlight.onnx
      unmurk export detect -o frigate/unmurk.onnx --size 320
    """
    from unmurk.detection.export import export_detector, label_file
    from unmurk.files import require_new
    from unmurk.models.catalog import find_model
    from unmurk.models.export import export_restorer
    from unmurk.models.metadata import read_info

    source = find_model(model)
    info = read_info(source)
    is_detector = info is not None and info.task == "detect"
    written = [output, label_file(output)] if is_detector else [output]
    if output.exists() and output.samefile(source):
        raise UsageError(f"{output}: this is the model itself; choose another name")
    for path in written:
        require_new(path, overwrite)
    (export_detector if is_detector else export_restorer)(source, output, size)
    for path in written:
        print(printable(str(path)))
