"""`unmurk eval detect`."""

import logging
from pathlib import Path
from typing import Annotated, Literal

import typer

from unmurk.cli.console import with_progress
from unmurk.cli.options import Device
from unmurk.cli.score_file import ScoreFile, ScoreFileOption
from unmurk.cli.tables import print_table
from unmurk.errors import needs_extra

log = logging.getLogger("unmurk")


def command(
    data: Annotated[
        Path, typer.Option(help="COCO JSON, a data.yaml, or a folder of COCO, YOLO or VOC labels.")
    ],
    model: Annotated[
        str, typer.Option(metavar="M", help="A name from `unmurk models`, a file or hf:NAME.")
    ] = "detect",
    split: Annotated[
        str | None, typer.Option(help="By default validation, or else the set's only split.")
    ] = None,
    restore: Annotated[
        Literal["auto", "off", "lowlight", "dehaze"], typer.Option(help="How to restore first.")
    ] = "auto",
    classes: Annotated[
        str | None, typer.Option(metavar="person,car", help="Score these classes only.")
    ] = None,
    iou: Annotated[float, typer.Option(help="The overlap at which NMS drops a box.")] = 0.7,
    size: Annotated[
        int | None, typer.Option(help="The long side that the detector sees; by default its own.")
    ] = None,
    tile: Annotated[bool, typer.Option("--tile", help="Also look at overlapping tiles.")] = False,
    arithmetic: Annotated[
        Literal["fastest", "bf16", "f32"], typer.Option(help="Fastest is int8, once calibrated.")
    ] = "fastest",
    json_file: ScoreFileOption = None,
    pictures: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Draw a confusion matrix and precision-recall curves."),
    ] = None,
    device: Device = "auto",
) -> None:
    """Precision, recall and mAP, by class and by object size, by COCO's rules.

    \b
    Examples:
      unmurk eval detect --data yard/data.yaml --pictures report/
      unmurk eval detect --data RTTS --restore dehaze --classes person,car --json scores.json
    """
    from unmurk.datasets.labels import read_labelled
    from unmurk.evaluation import detection_report as report
    from unmurk.models.devices import device_for_work

    score_file = ScoreFile(json_file)
    if pictures:
        with needs_extra("train"):
            from unmurk.evaluation.detection_pictures import save_pictures
    labelled = read_labelled(data, split)
    device = device_for_work(device, len(labelled.photos))
    detector = report.scoring_detector(
        model, iou=iou, size=size, restore=restore, device=device, arithmetic=arithmetic, tile=tile
    )
    scores = report.evaluate(detector, labelled, classes, lambda p: with_progress(p, "Detecting"))
    if scores.unknown_classes:
        log.warning(
            "%s does not know, so is not scored on: %s", model, ", ".join(scores.unknown_classes)
        )
    size = size or detector.size
    settings = {"data": str(data), "model": model, "restore": restore, "size": size, "tile": tile}
    score_file.write("detect", settings | report.as_record(scores))
    if not score_file.takes_stdout:
        print_table(report.as_rows(scores), numeric=range(1, 10))
        print(f"{scores.photos} photos; P and R at confidence {scores.confidence:.2f}")
    if pictures:
        save_pictures(scores, pictures)
