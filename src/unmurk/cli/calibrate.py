"""`unmurk calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from unmurk.cli.console import with_progress
from unmurk.cli.options import ModelOutput, Overwrite
from unmurk.cli.tables import print_table
from unmurk.errors import UsageError


def command(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A detector's name or file.")],
    data: Annotated[
        list[Path], typer.Option(help="Labelled photos like those it will see. Repeat it for more.")
    ],
    output: ModelOutput,
    overwrite: Overwrite = False,
) -> None:
    """Make a detector run in int8, which is faster, if that costs at most 0.5 mAP50.

    Ranges are measured on each set's train split, and accuracy on its val split. A set that is not
    divided serves for both.

    \b
    Examples:
      unmurk calibrate runs/yard/model.onnx --data yard/data.yaml -o yard.onnx
    """
    from unmurk.datasets.labels import UNSPLIT, list_splits, read_labelled
    from unmurk.evaluation.calibration import calibrate
    from unmurk.files import require_new
    from unmurk.models.catalog import find_model

    require_new(output, overwrite)
    photos, validation = [], {}
    for path in data:
        splits = list_splits(path)
        if "train" in splits or UNSPLIT in splits:
            photos += read_labelled(path, "train" if "train" in splits else UNSPLIT).photos
        if "val" in splits or UNSPLIT in splits:
            validation[str(path)] = read_labelled(path)
    if not photos or not validation:
        raise UsageError(f"the data has no {'val' if photos else 'train'} split")
    results = calibrate(
        find_model(model), output, photos, validation, lambda p: with_progress(p, "Measuring")
    )
    rows = [
        [name, str(count), *(f"{100 * map50:.1f}" for map50 in scores)]
        for name, (count, *scores) in results.items()
    ]
    print_table([["data", "photos", "f32 mAP50", "int8 mAP50"], *rows], numeric=(1, 2, 3))
