"""Writing a restorer for other programs: one picture in, one picture out, at any size."""

import dataclasses
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from unmurk.errors import UnmurkError, UsageError
from unmurk.runtime.general import explained
from unmurk.runtime.model_file import read_info, read_model, write_model
from unmurk.runtime.quiet import import_onnxruntime

MOST_SIZE = 16384


def export_restorer(source: Path, out: Path, size: int | None = None) -> None:
    """Write a graph from `image` to `restored`, both float32 RGB `[N, 3, H, W]` in 0..1.

    With `size`, they are `[1, 3, size, size]` instead.
    """
    if size is not None and not 1 <= size <= MOST_SIZE:
        raise UsageError(f"size must lie in 1..{MOST_SIZE}, not {size}")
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
    _drop_unused(graph)
    with explained(source, "export"):
        model = folded(model)
    _hide_broadcast_sums(model)
    # Folding renames weights, so the result can be run but not trained.
    write_model(model, dataclasses.replace(info, architecture="exported", settings={}), out)


def folded(model: onnx.ModelProto) -> onnx.ModelProto:
    """With casts and shape arithmetic worked out, as accelerators' compilers often lack them."""
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # failures are raised as well
    # The basic level keeps to standard operators.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder) / "folded.onnx")
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        result = read_model(Path(options.optimized_model_filepath))
    del result.opset_import[:]  # it lists every domain that the runtime knows
    result.opset_import.extend(model.opset_import)
    return result


def _pad_and_crop(graph: onnx.GraphProto, multiple: int) -> None:
    """Do inside the graph what `Restorer` does around it."""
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
    """OpenCV 5 takes any sum after a convolution for a residual, and fails if it broadcasts."""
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


def _drop_unused(graph: onnx.GraphProto) -> None:
    needed = {output.name for output in graph.output}
    for position in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[position].output):
            del graph.node[position]
        else:
            needed.update(graph.node[position].input)
