"""Marking an ONNX graph for int8 on ONNX Runtime, which is what runs detectors on Arm.

A QuantizeLinear and a DequantizeLinear (QDQ) go after each tensor, and the runtime fuses what lies
between them into integer operators. Unlike OpenVINO, it takes one range for a whole tensor.
"""

import json
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

METADATA_KEY = "unmurk.int8.ranges"

Range = tuple[float, float]

_ACTIVATIONS = {"Relu": 0.0, "Sigmoid": -6.0}  # with the input below which each is all but 0
_COMBINERS = ("Add", "AveragePool", "Concat", "Mul")
_MOVERS = ("MaxPool", "Resize", "Split")
_FLOAT_LAYERS = 1  # The first holds the faint detail of dark and hazy pictures.


def tensors_to_quantise(graph: onnx.GraphProto) -> dict[str, str]:
    """Each tensor to quantise, with the name of the tensor whose range it takes.

    Attention and the head's last layers stay in float.
    """
    makers = {name: node.op_type for node in graph.node for name in node.output}
    readers = _readers(graph)
    tensors: dict[str, str] = {}
    first_layers = [node for node in graph.node if node.op_type == "Conv"][:_FLOAT_LAYERS]
    for node in graph.node:
        source, result = node.input[0] if node.input else "", node.output[0]
        if node.op_type == "Conv":
            reads_features = makers.get(source) in (*_ACTIVATIONS, *_COMBINERS, *_MOVERS)
            makes_features = readers[result] & {*_ACTIVATIONS, "Add"} and "attention" not in result
            if reads_features and makes_features and node not in first_layers:
                tensors |= {source: tensors.get(source, source), result: result}
        elif node.op_type in _MOVERS and source in tensors:
            tensors |= dict.fromkeys(node.output, tensors[source])
        elif node.op_type in (*_ACTIVATIONS, *_COMBINERS) and tensors.keys() >= set(node.input):
            tensors[result] = result
    return tensors


def ranges_to_text(ranges: Mapping[str, Range]) -> str:
    rounded = {name: [float(f"{end:.4g}") for end in ends] for name, ends in ranges.items()}
    return json.dumps(rounded, separators=(",", ":"))


def is_calibrated(model: onnx.ModelProto) -> bool:
    return any(entry.key == METADATA_KEY for entry in model.metadata_props)


def quantise(model: onnx.ModelProto, *, weight_bits: int) -> None:
    """Rewrite a calibrated `model` in place, by the ranges in its metadata."""
    stored = {entry.key: entry.value for entry in model.metadata_props}
    graph, ranges = model.graph, json.loads(stored[METADATA_KEY])
    tensors, readers = tensors_to_quantise(graph), _readers(graph)
    weights = {tensor.name: tensor for tensor in graph.initializer}
    weights |= {n.output[0]: weights[n.input[0]] for n in graph.node if _widens(n, weights)}
    nodes: list[onnx.NodeProto] = []
    scales: dict[str, np.float32] = {}

    def constants(name: str, *values: ArrayLike) -> list[str]:
        names = [f"{name}/int8/{number}" for number in range(len(values))]
        graph.initializer.extend(map(numpy_helper.from_array, map(np.asarray, values), names))
        return names

    def stored_as(name: str, whole: NDArray[np.integer], scale: NDArray[np.float32]) -> str:
        inputs = constants(name, whole, scale, np.zeros(len(scale), whole.dtype))
        nodes.append(helper.make_node("DequantizeLinear", inputs, [f"{name}/int8"], axis=0))
        return f"{name}/int8"

    for node in graph.node:
        if node.op_type == "Conv" and node.output[0] in tensors:
            kernel, bias = (numpy_helper.to_array(weights[n]).astype("f4") for n in node.input[1:])
            largest = np.maximum(np.abs(kernel).max((1, 2, 3)), np.abs(bias) * 1e-4 + 1e-9)
            scale = largest / np.float32(2 ** (weight_bits - 1) - 1)
            whole = np.rint(kernel / scale.reshape(-1, 1, 1, 1)).astype(np.int8)
            node.input[1] = stored_as(node.input[1], whole, scale)
            scale = scale * scales[node.input[0]]
            node.input[2] = stored_as(node.input[2], np.rint(bias / scale).astype(np.int32), scale)
        nodes.append(node)
        for place, name in enumerate(node.output):
            if name in tensors:
                low, high = ranges[tensors[name]]
                floors = [_ACTIVATIONS[kind] for kind in readers[name] & _ACTIVATIONS.keys()]
                low, high = min(0, max([low, *floors])), max(high, 1e-6)
                scales[name] = np.float32((high - low) / 255)
                shared = constants(name, scales[name], np.uint8(round(-low / scales[name])))
                node.output[place], levels = f"{name}/float", f"{name}/levels"
                nodes += [
                    helper.make_node("QuantizeLinear", [node.output[place], *shared], [levels]),
                    helper.make_node("DequantizeLinear", [levels, *shared], [name]),
                ]
    needed = {name for node in nodes for name in node.input}
    kept = [node for node in nodes if node.output[0] in needed or not _widens(node, weights)]
    graph.CopyFrom(
        helper.make_graph(kept, graph.name, graph.input, graph.output, graph.initializer)
    )


def _widens(node: onnx.NodeProto, weights: Mapping[str, onnx.TensorProto]) -> bool:
    """Whether a node only casts a kernel that is stored in half precision."""
    return node.op_type == "Cast" and node.input[0] in weights


def _readers(graph: onnx.GraphProto) -> defaultdict[str, set[str]]:
    """The kinds of operator that read each tensor."""
    readers = defaultdict(set)
    for node in graph.node:
        for name in node.input:
            readers[name].add(node.op_type)
    return readers
