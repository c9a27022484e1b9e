"""`unmurk label`."""

from pathlib import Path
from typing import Annotated

import typer

from unmurk.cli.console import printable, with_progress
from unmurk.cli.options import Device, Overwrite


def command(
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="A labelled set, or a folder of photos.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FOLDER", help="For the new label files.")
    ],
    model: Annotated[
        str, typer.Option(metavar="M", help="A name from `unmurk models`, a file or hf:NAME.")
    ] = "detect",
    classes: Annotated[
        str | None, typer.Option(metavar="person,car", help="Add these classes only.")
    ] = None,
    sure: Annotated[
        float, typer.Option(min=0, max=1, help="Less confident boxes are marked to be ignored.")
    ] = 0.6,
    overwrite: Overwrite = False,
    device: Device = "auto",
) -> None:
    """Add a model's boxes where a training set's labels miss objects.

    The set's own labels stay, and its validation split gets no new ones.

    \b
    Examples:
      unmurk label yard/data.yaml -o yard-filled
      unmurk label photos/ -o filled --model hf:facebook/detr-resnet-50 --sure 0.9
    """
    from unmurk.detection.detector import Detector
    from unmurk.training.detect.pseudo_labels import MIN_CONFIDENCE, fill_set

    detector = Detector(model, conf=MIN_CONFIDENCE, classes=classes, restore="off", device=device)
    added, ignored = fill_set(
        data,
        output,
        detector,
        sure=sure,
        overwrite=overwrite,
        progress=lambda photos: with_progress(photos, "Labelling"),
    )
    print(f"{printable(str(output))}: {added} boxes added, and {ignored} to be ignored")
