import json

import onnx
import pytest

from unmurk.backends.onnx_file import read_model
from unmurk.detection.export import export_detector
from unmurk.models.catalog import find_model
from unmurk.models.metadata import export_knows_haze, read_info

CONVERTED = "COCO (converted from LibreYOLO)"


@pytest.mark.parametrize(
    ("stored", "knows_haze"),
    [
        ({"training_data": "ExDark"}, True),
        ({"training_data": CONVERTED}, False),
        ({"training_data": "ExDark", "knows_haze": False}, False),
        ({"training_data": CONVERTED, "knows_haze": True}, True),
    ],
)
def test_knowing_haze_is_read_from_its_field_or_else_as_released(
    make_square_detector, stored, knows_haze
):
    stored |= {"format_version": 1, "task": "detect", "architecture": "yolov9"}
    assert read_info(make_square_detector(unmurk=json.dumps(stored))).knows_haze is knows_haze


@pytest.mark.parametrize(
    ("producer", "trained_on", "metadata", "knows_haze"),
    [
        ("unmurk", "ExDark", {}, True),
        ("unmurk", CONVERTED, {}, False),
        ("unmurk", "ExDark", {"knows_haze": "False"}, False),
        ("pytorch", "ExDark", {}, False),
    ],
)
def test_whether_an_export_knows_haze(producer, trained_on, metadata, knows_haze):
    model = onnx.ModelProto(producer_name=producer, doc_string=f"Trained on: {trained_on}")
    onnx.helper.set_model_props(model, metadata)
    assert export_knows_haze(model) is knows_haze


def test_the_shipped_detector_and_its_export_know_haze(tmp_path):
    assert read_info(find_model("detect")).knows_haze
    export_detector(find_model("detect"), tmp_path / "out.onnx", 64)
    metadata = read_model(tmp_path / "out.onnx").metadata_props
    assert {entry.key: entry.value for entry in metadata}["knows_haze"] == "True"
