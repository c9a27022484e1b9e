"""Preparing a detector for int8 arithmetic, provided that it costs next to no accuracy."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import onnx

from unmurk.backends import qdq, quantisation
from unmurk.backends.calibration import measure_parameters, measure_ranges
from unmurk.backends.onnx_file import read_model
from unmurk.backends.sessions import default_backend
from unmurk.datasets.labels import LabelledPhoto, LabelledSet
from unmurk.detection.letterbox import letterbox
from unmurk.errors import UnmurkError, UsageError
from unmurk.evaluation.detection_report import Progress, evaluate, scoring_detector
from unmurk.files import whole_file
from unmurk.media.photos import read_rgb
from unmurk.models.metadata import read_info

MAX_MAP50_LOST = 0.005
CALIBRATION_PHOTOS = 300


class Comparison(NamedTuple):
    photos: int
    f32_map50: float
    int8_map50: float


def calibrate(
    source: Path,
    out: Path,
    photos: Sequence[LabelledPhoto],
    validation: Mapping[str, LabelledSet],
    progress: Progress = iter,
) -> dict[str, Comparison]:
    """Write `source` to `out`, which may be the same file, with the ranges that int8 needs.

    The ranges come from a sample of `photos`; the weights stay as they are. Nothing is written if
    the mean mAP50 over the `validation` sets falls by more than `MAX_MAP50_LOST`.
    """
    if default_backend() != "openvino":
        raise UsageError("calibrate on an x86 processor; the model then runs in int8 on Arm too")
    info = read_info(source)
    if info is None or info.task != "detect":
        raise UsageError(f"{source}: not a detector that unmurk trained or converted")
    sample = photos[:: -(-len(photos) // CALIBRATION_PHOTOS)]
    pictures = [letterbox(read_rgb(photo.path), info.size)[0] for photo in progress(sample)]
    model = read_model(source)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    metadata[quantisation.METADATA_KEY] = quantisation.parameters_to_text(
        measure_parameters(source, pictures)
    )
    metadata[qdq.METADATA_KEY] = qdq.ranges_to_text(measure_ranges(source, pictures))
    onnx.helper.set_model_props(model, metadata)

    with whole_file(out) as trial:
        trial.write_bytes(model.SerializeToString())
        detectors = [scoring_detector(trial, arithmetic=kind) for kind in ("f32", "fastest")]
        results = {
            name: Comparison(
                len(labelled.photos),
                *(evaluate(each, labelled, progress=progress).overall.map50 for each in detectors),
            )
            for name, labelled in validation.items()
        }
        lost = fmean(result.f32_map50 - result.int8_map50 for result in results.values())
        if lost > MAX_MAP50_LOST:
            raise UnmurkError(
                f"{source}: int8 would cost {100 * lost:.2f} mAP50, more than the "
                f"{100 * MAX_MAP50_LOST} allowed, so nothing was written"
            )
    return results
