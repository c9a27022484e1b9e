"""Simplifying a graph for other programs, whose compilers often lack casts and shape arithmetic."""

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator


def fold_constants(model: onnx.ModelProto) -> onnx.ModelProto:
    """Work out all that does not depend on the input's values, and drop what is then unused."""
    node_count = None
    # A folded shape can make later shapes known, so this repeats until nothing changes.
    while node_count != (node_count := len(model.graph.node)):
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
        _fold(model.graph, {entry.domain: entry.version for entry in model.opset_import})
        _drop_unused(model.graph)
    return model


def _fold(graph: onnx.GraphProto, opsets: dict[str, int]) -> None:
    types = {value.name: value.type.tensor_type for value in (*graph.input, *graph.value_info)}
    known = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    outputs, aliases = {value.name for value in graph.output}, dict[str, str]()
    for node in graph.node:
        node.input[:] = [aliases.get(name, name) for name in node.input]
        if outputs.intersection(node.output):
            continue
        given = {name: known[name] for name in node.input if name in known}
        first = types.get(node.input[0]) if node.input else None
        sizes = [axis.dim_value for axis in first.shape.dim] if first else []
        if node.op_type == "Shape" and sizes and all(sizes):
            given[node.input[0]] = np.broadcast_to(np.float32(0), sizes)
        if given.keys() >= set(node.input) - {""}:
            results = ReferenceEvaluator(node, opsets=opsets).run(None, given)
            for name, result in zip(node.output, map(np.asarray, results), strict=True):
                known[name] = result
                graph.initializer.append(numpy_helper.from_array(result, name))
        elif node.op_type == "Identity" or (
            node.op_type == "Cast" and first and node.attribute[-1].i == first.elem_type
        ):
            aliases[node.output[0]] = node.input[0]


def _drop_unused(graph: onnx.GraphProto) -> None:
    needed, stored = ({each.name for each in part} for part in (graph.output, graph.initializer))
    for position in reversed(range(len(graph.node))):
        if needed.isdisjoint(set(graph.node[position].output) - stored):
            del graph.node[position]
        else:
            needed.update(graph.node[position].input)
    for part in graph.initializer, graph.value_info:
        for position in reversed(range(len(part))):
            if part[position].name not in needed:
                del part[position]
