"""Rewriting an OpenVINO graph so that its convolutions run on 8-bit integers.

Each tensor that feeds convolutions is quantised, with a scale for every channel. It passes through
concatenation, slicing and max-pooling in that form, and the convolution that reads it takes the
scales into its own weights. Everything else, attention included, stays in float.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unmurk import compiler
from unmurk.telemetry import import_openvino

LEVELS = 256
METADATA_KEY = "unmurk.int8"
FORMAT_VERSION = 1

_CONVOLUTIONS = ("Convolution", "GroupConvolution")
_MOVERS = ("Concat", "Interpolate", "MaxPool", "Slice", "Split", "VariadicSplit")
_FEATURE_MAKERS = ("Add", "GroupConvolution", "Multiply", "Parameter", "Relu", "Swish")


@dataclass(frozen=True, eq=False)
class QuantisationParameters:
    """A tensor's mapping from integers to values: `(level - zero_point) * scales[channel]`."""

    scales: NDArray[np.float32]
    zero_point: int


def weight_bits() -> int:
    """The bits that a weight may have here. Without VNNI, x86 sums in 16 bits, which 8 overflow."""
    features = set(compiler.host().features.split(","))
    return 7 if "+sse2" in features and not features & {"+avx512vnni", "+avxvnni"} else 8


def parameters_to_text(parameters: Mapping[str, QuantisationParameters]) -> str:
    tensors = {
        name: {"zero": each.zero_point, "steps": [float(f"{scale:.4g}") for scale in each.scales]}
        for name, each in parameters.items()
    }
    return json.dumps({"format_version": FORMAT_VERSION, "tensors": tensors}, separators=(",", ":"))


def parameters_from_text(text: str) -> dict[str, QuantisationParameters]:
    """Parse stored parameters. A later format gives none, and the model then runs in float."""
    stored = json.loads(text)
    return {
        name: QuantisationParameters(np.array(each["steps"], np.float32), each["zero"])
        for name, each in (
            stored["tensors"] if stored["format_version"] <= FORMAT_VERSION else {}
        ).items()
    }


class Quantiser:
    """Finds the parts of a graph that can run on integers, after folding its constants."""

    def __init__(self, graph: Any) -> None:
        openvino = import_openvino().passes
        manager = openvino.Manager()
        manager.register_pass(openvino.ConstantFolding())
        manager.run_passes(graph)
        for node in graph.get_ordered_ops():
            if node.get_type_name() == "AvgPool":
                _average_by_convolution(node)
        self._graph = graph
        self.tensors: dict[str, Any] = {}
        """The tensors to quantise, by name, in order from the graph's input."""
        self.joined: set[str] = set()
        """The names of tensors that are concatenated, and so must share a zero point."""
        self._integer_nodes: set[str] = set()
        for node in graph.get_ordered_ops():
            if node.get_type_name() in _CONVOLUTIONS and _is_constant(node.input_value(1)):
                source = node.input_value(0).get_node()
                if source.get_type_name() in _FEATURE_MAKERS + _MOVERS:
                    self._integer_nodes.add(node.get_name())
                    self._trace_back(node.input_value(0), joined=False)

    def _trace_back(self, tensor: Any, *, joined: bool) -> None:
        node = tensor.get_node()
        if not _moves_whole_channels(node):
            self.tensors[tensor.any_name] = tensor
            self.joined |= {tensor.any_name} if joined else set()
            return
        self._integer_nodes.add(node.get_name())
        joins = node.get_type_name() == "Concat"
        for source in node.input_values() if joins else [node.input_value(0)]:
            self._trace_back(source, joined=joined or joins)

    def apply(
        self, parameters: Mapping[str, QuantisationParameters], *, weight_bits: int = 8
    ) -> None:
        """Rewrite the graph in place. `parameters` has an entry for each of `tensors`."""
        ops = import_openvino().opset13
        nodes = self._graph.get_ordered_ops()
        scales = {
            _key(_round(t, parameters[name])): parameters[name].scales
            for name, t in self.tensors.items()
        }
        for node in nodes:
            rounded = [port for port in node.inputs() if _key(port.get_source_output()) in scales]
            incoming = [scales[_key(port.get_source_output())] for port in rounded]
            if node.get_name() in self._integer_nodes:
                if node.get_type_name() in _CONVOLUTIONS:
                    _round_weights(node, incoming[0], weight_bits)
                else:
                    moved = _move_scales(node, np.concatenate(incoming))
                    scales |= zip(map(_key, node.outputs()), moved, strict=False)
            elif node.get_type_name() != "ShapeOf":
                for port, scale in zip(rounded, incoming, strict=True):
                    restored = ops.multiply(port.get_source_output(), _by_channel(scale))
                    port.replace_source_output(restored.output(0))
        self._graph.validate_nodes_and_infer_types()


def _average_by_convolution(pool: Any) -> None:
    """Replace a mean by a depthwise convolution, which is three times as fast on integers."""
    settings, source = pool.get_attributes(), pool.input_value(0)
    if any(settings["pads_begin"] + settings["pads_end"]) or len(settings["kernel"]) != 2:
        return
    shape = source.partial_shape[1].get_length(), 1, 1, *settings["kernel"]
    weights = np.full(shape, 1 / np.prod(settings["kernel"]), np.float32)
    convolution = import_openvino().opset13.group_convolution(
        source, weights, settings["strides"], [0, 0], [0, 0], [1, 1]
    )
    pool.output(0).replace(convolution.output(0))


def _key(tensor: Any) -> tuple[str, int]:
    return tensor.get_node().get_name(), tensor.get_index()


def _is_constant(tensor: Any) -> bool:
    return bool(tensor.get_node().get_type_name() == "Constant")


def _by_channel(values: NDArray[Any]) -> NDArray[np.float32]:
    return values.astype(np.float32).reshape(1, -1, 1, 1)


def _moves_whole_channels(node: Any) -> bool:
    kind = node.get_type_name()
    if kind == "Concat":
        return bool(node.get_attributes()["axis"] == 1)
    if kind in ("Slice", "Split", "VariadicSplit"):
        settings = node.input_values()[1:]
        if not all(map(_is_constant, settings)):
            return False
        axes = settings[-1 if kind == "Slice" else 0].get_node().data
        return bool(axes.ravel().tolist() == [1])
    return kind in _MOVERS


def _move_scales(node: Any, scales: NDArray[np.float32]) -> list[NDArray[np.float32]]:
    """The scales of each output of a node that only moves channels."""
    if node.get_type_name() == "Slice":
        return [
            scales[slice(*(value.get_node().data.item() for value in node.input_values()[1:4]))]
        ]
    if node.get_type_name() in ("Split", "VariadicSplit"):
        widths = [output.partial_shape[1].get_length() for output in node.outputs()]
        return np.split(scales, np.cumsum(widths)[:-1])
    return [scales]


def _round(tensor: Any, parameters: QuantisationParameters) -> Any:
    """Make every reader of `tensor` read it quantised."""
    readers = tensor.get_target_inputs()
    low, high = np.float32(-parameters.zero_point), np.float32(LEVELS - 1 - parameters.zero_point)
    limits = _by_channel(low * parameters.scales), _by_channel(high * parameters.scales), low, high
    rounded = import_openvino().opset13.fake_quantize(tensor, *limits, LEVELS).output(0)
    for reader in readers:
        reader.replace_source_output(rounded)
    return rounded


def _round_weights(node: Any, input_scales: NDArray[np.float32], bits: int) -> None:
    ops = import_openvino().opset13
    weights = node.input_value(1).get_node().data  # [groups,] outputs, inputs, height, width
    weights = weights * input_scales.reshape(*weights.shape[:-4], 1, -1, 1, 1)
    largest = np.abs(weights).max(axis=(-3, -2, -1), keepdims=True)
    scale = np.maximum(largest, 1e-12) / np.float32(2 ** (bits - 1) - 1)
    whole = ops.constant(np.rint(weights / scale).astype(np.int8))
    node.input(1).replace_source_output(ops.multiply(ops.convert(whole, "f32"), scale).output(0))
