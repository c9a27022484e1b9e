"""`unmurk detect`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from unmurk.cli.options import (
    Cluster,
    DetectorSize,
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
    json: Annotated[
        Path | None,
        typer.Option(metavar="FILE|-", help="Write a line of JSON for each photo or frame."),
    ] = None,
    yolo: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Write a YOLO label file for each photo or frame."),
    ] = None,
    coco: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write all results as COCO JSON.")
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(metavar="M", help="A name from `unmurk models`, an ONNX file or hf:NAME."),
    ] = None,
    restore: Annotated[
        Literal["auto", "off", "lowlight", "dehaze"], typer.Option(help="How to restore first.")
    ] = "auto",
    conf: Annotated[float, typer.Option(min=0, max=1, help="The least confidence.")] = 0.25,
    iou: Annotated[
        float, typer.Option(min=0, max=1, help="The most that two boxes of a class may overlap.")
    ] = 0.7,
    size: DetectorSize = None,
    classes: Annotated[
        str | None, typer.Option(metavar="person,car", help="Keep these classes only.")
    ] = None,
    tile: Annotated[
        bool, typer.Option("--tile", help="Also look in overlapping tiles, for small objects.")
    ] = False,
    track: Annotated[
        bool, typer.Option("--track", help="Give each object in a video an id that lasts.")
    ] = False,
    start: Start = None,
    end: End = None,
    zone: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=X,Y,X,Y,X,Y...", help="Count the visits to this polygon."),
    ] = None,
    line: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=X,Y,X,Y", help="Count the crossings of this line, each way."),
    ] = None,
    events: Annotated[
        Path | None,
        typer.Option(metavar="FILE|-", help="Write a line of JSON for each visit and crossing."),
    ] = None,
    snapshots: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Save each event's best frame, restored.")
    ] = None,
    webhook: Annotated[
        str | None, typer.Option(metavar="URL", help="Post each event to this address, as JSON.")
    ] = None,
    every_frame: Annotated[
        bool, typer.Option("--every-frame", help="Run the detector even where nothing has moved.")
    ] = False,
    overwrite: Overwrite = False,
    strip: Strip = False,
    names: Names = None,
    duration: Duration = None,
    device: Device = "auto",
    cluster: Cluster = None,
) -> None:
    """Find people, vehicles and other things, by day, at night and in fog.

    Boxes are drawn on the restored picture. With --json, --yolo, --coco or any option for events,
    pictures are written only if -o is given too.

    \b
    Examples:
      unmurk detect street.jpg
      unmurk detect dashcam.mp4 -o boxes.mp4 --json found.jsonl --track
      unmurk detect photos/ --yolo labels/ --classes person,car
      unmurk detect road.mp4 --line gate=0,400,1280,400 --classes car,truck
      unmurk detect rtsp://camera.local/stream --events - --snapshots seen/
    """
    from unmurk.cli.running import run_sources
    from unmurk.detection.detector import Detector
    from unmurk.media.excerpt import Excerpt
    from unmurk.pipeline.event_options import EventOptions
    from unmurk.pipeline.options import Models, Options

    options = Options(
        output=output,
        tag="detected",
        json=json,
        yolo=yolo,
        coco=coco,
        excerpt=Excerpt.parse(start, end),
        track=track,
        events=EventOptions.given(zone, line, events, snapshots, webhook),
        every_frame=every_frame,
        overwrite=overwrite,
        strip=strip,
        names=names,
        duration=duration,
    )

    def load(device: Device) -> Models:
        detector = Detector(
            model,
            conf=conf,
            iou=iou,
            size=size,
            classes=classes,
            restore=restore,
            device=device,
            tile=tile,
        )
        return Models.for_detecting(detector, device)

    run_sources(sources, options, load, device=device, cluster=cluster)
