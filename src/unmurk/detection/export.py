"""Writing a detector in the form that Frigate, OpenCV and Ultralytics-style programs expect."""

from pathlib import Path

import onnx

from unmurk.backends.onnx_file import explained, read_model
from unmurk.detection.letterbox import MAX_SIZE, STRIDE
from unmurk.errors import UnmurkError, UsageError
from unmurk.files import whole_file
from unmurk.models.catalog import terms_of
from unmurk.models.constant_folding import fold_constants
from unmurk.models.metadata import read_info


def label_file(exported: Path) -> Path:
    return exported.with_suffix(".txt")


def export_detector(source: Path, out: Path, size: int | None = None) -> None:
    """Write a float32 graph from `[1, 3, size, size]` to `[1, 4 + classes, anchors]`.

    The class names go into its metadata, and one a line into `label_file(out)`.
    """
    info = read_info(source)
    if info is None or info.task != "detect":
        raise UnmurkError(f"{source}: not a detector that unmurk trained or converted")
    size = info.size if size is None else size
    if size % STRIDE or not STRIDE <= size <= MAX_SIZE:
        raise UsageError(f"size must be a multiple of {STRIDE}, up to {MAX_SIZE}, not {size}")
    model = read_model(source)
    anchors = sum((size // stride) ** 2 for stride in (STRIDE // 4, STRIDE // 2, STRIDE))
    _fix_shape(model.graph.input[0], [1, 3, size, size])
    _fix_shape(model.graph.output[0], [1, 4 + len(info.class_names), anchors])
    _rename_input(model.graph, "images")
    with explained(source, "export"):
        model = fold_constants(model)
    model.producer_name, model.doc_string = "unmurk", f"Trained on: {info.training_data}"
    metadata = {
        "task": "detect",
        "names": repr(dict(enumerate(info.class_names))),
        "imgsz": repr([size, size]),
        "stride": str(STRIDE),
        "batch": "1",
        "license": terms_of(source),
        "knows_haze": str(info.knows_haze),
    }
    onnx.helper.set_model_props(model, metadata)
    with whole_file(out) as graph, whole_file(label_file(out)) as labels:
        graph.write_bytes(model.SerializeToString())
        labels.write_text("".join(f"{name}\n" for name in info.class_names), "utf-8")


def _fix_shape(port: onnx.ValueInfoProto, shape: list[int]) -> None:
    port.CopyFrom(onnx.helper.make_tensor_value_info(port.name, onnx.TensorProto.FLOAT, shape))


def _rename_input(graph: onnx.GraphProto, name: str) -> None:
    for node in graph.node:
        node.input[:] = [name if given == graph.input[0].name else given for given in node.input]
    graph.input[0].name = name
