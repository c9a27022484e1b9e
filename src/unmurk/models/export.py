"""Writing a restorer for other programs: one picture in, one picture out, at any size."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from unmurk.backends.onnx_file import explained, read_model
from unmurk.errors import UnmurkError, UsageError
from unmurk.models.catalog import terms_of
from unmurk.models.constant_folding import fold_constants
from unmurk.models.metadata import read_info, write_model

MAX_SIZE = 16384


def export_restorer(source: Path, out: Path, size: int | None = None) -> None:
    """Write a graph from `image` to `restored`, both float32 RGB `[N, 3, H, W]` in 0..1.

    With `size`, they are `[1, 3, size, size]` instead.
    """
    if size is not None and not 1 <= size <= MAX_SIZE:
        raise UsageError(f"size must lie in 1..{MAX_SIZE}, not {size}")
    info = read_info(source)
    if info is None:
        raise UnmurkError(f"{source}: not a model that unmurk trained")
    model = read_model(source)
    graph = model.graph
    _pad_and_crop(graph, info.size_multiple)
    shape: list[int | str] = [1, 3, size, size] if size else ["batch", 3, "height", "width"]
    for ports, name in ((graph.input, "image"), (graph.output, "restored")):
        del ports[:]
        ports.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
    del graph.value_info[:]
    with explained(source, "export"):
        model = fold_constants(model)
    _hide_broadcast_sums(model)
    # Folding renames weights, so the result can be run but not trained.
    info = dataclasses.replace(info, architecture="exported", settings={}, terms=terms_of(source))
    write_model(model, info, out)


def _pad_and_crop(graph: onnx.GraphProto, multiple: int) -> None:
    """Make a graph pad its input to a multiple, and crop and clip its output."""
    # The prefix is new even if the graph has been through here before.
    prefix = f"export{len(graph.node)}/"

    def step(op: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"{prefix}{len(graph.node)}"
        graph.node.append(helper.make_node(op, inputs, [output], **attributes))
        return output

    def constant(values: object, dtype: type = np.int64) -> str:
        name = f"{prefix}constant{len(graph.initializer)}"
        graph.initializer.append(numpy_helper.from_array(np.array(values, dtype), name))
        return name

    network = list(graph.node)
    del graph.node[:]
    shape, padded = step("Shape", "image"), "image"
    if multiple > 1:
        multiples = constant([1, 1, multiple, multiple])
        spare = step("Add", shape, constant([0, 0, multiple - 1, multiple - 1]))
        missing = step("Sub", step("Mul", step("Div", spare, multiples), multiples), shape)
        pads = step("Concat", constant([0] * 4), missing, axis=0)
        padded = step("Pad", "image", pads, mode="edge")
    names = {graph.input[0].name: padded, graph.output[0].name: f"{prefix}uncropped"}
    for node in network:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
    graph.node.extend(network)
    restored = f"{prefix}uncropped"
    if multiple > 1:
        restored = step("Slice", restored, constant([0] * 4), shape, constant(range(4)))
    step("Clip", restored, constant(0, np.float32), constant(1, np.float32), output="restored")


def _hide_broadcast_sums(model: onnx.ModelProto) -> None:
    """Rewrite sums that broadcast as differences: OpenCV 5 fails on them after a convolution."""
    per_channel = {
        value.name
        for value in onnx.shape_inference.infer_shapes(model).graph.value_info
        if [axis.dim_value for axis in value.type.tensor_type.shape.dim[2:]] == [1, 1]
    }
    nodes = list(model.graph.node)
    del model.graph.node[:]
    for node in nodes:
        if node.op_type == "Add" and len(per_channel.intersection(node.input)) == 1:
            whole, term = sorted(node.input, key=per_channel.__contains__)
            negated = f"{node.output[0]}/negated"
            model.graph.node.append(helper.make_node("Neg", [term], [negated]))
            node.op_type, node.input[:] = "Sub", [whole, negated]
        model.graph.node.append(node)
