"""Warnings for options that nothing in a run can use."""

import logging

from unmurk.pipeline.job_files import Job
from unmurk.pipeline.planning import Outputs

log = logging.getLogger("unmurk")


def warn_of_unused_options(
    jobs: list[Job], outputs: Outputs, *, duration: float | None, track: bool
) -> None:
    kinds = {job.source.kind for job in jobs}
    writes_files = outputs.has_pictures or outputs.yolo or outputs.coco or str(outputs.json) != "-"
    for option, is_unused, reason in (
        ("--duration", duration is not None and not kinds & {"url", "camera"}, "no source is live"),
        ("--track", track and kinds == {"photo"}, "no source is a video"),
        ("--strip", outputs.strip and not outputs.has_pictures, "no picture is written without -o"),
        ("--overwrite", outputs.overwrite and not writes_files, "no file is written"),
    ):
        if is_unused and jobs:
            log.warning("%s has no effect: %s", option, reason)
