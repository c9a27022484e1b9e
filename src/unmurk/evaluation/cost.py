"""The size of a model file's network, and the arithmetic that it does."""

import math
from pathlib import Path

import onnx

from unmurk.backends.onnx_file import explained, free_size, read_model
from unmurk.errors import UnmurkError
from unmurk.models.constant_folding import fold_constants
from unmurk.models.metadata import read_info


def parameter_count(path: Path) -> int:
    info = read_info(path)
    if info and info.parameters:
        return info.parameters
    return sum(math.prod(tensor.dims) for tensor in read_model(path).graph.initializer)


def multiply_adds(path: Path, height: int, width: int) -> int | None:
    """Those of the convolutions, as papers count them. None if the graph takes no such picture."""
    model = read_model(path)
    free_size(model, path)
    axes = model.graph.input[0].type.tensor_type.shape.dim
    for axis, size in zip(axes, (1, 3, height, width), strict=False):
        axis.dim_value = size
    try:
        with explained(path):
            graph = onnx.shape_inference.infer_shapes(fold_constants(model), strict_mode=True).graph
    except UnmurkError:
        return None
    shapes = {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    for value in (*graph.input, *graph.value_info, *graph.output):
        shapes[value.name] = [axis.dim_value for axis in value.type.tensor_type.shape.dim]
    counts = []
    for node in graph.node:
        if node.op_type in ("Conv", "ConvTranspose"):
            # Each weight of a layer is used once for each place in this map.
            places = shapes.get(node.output[0] if node.op_type == "Conv" else node.input[0], [])
            counts.append(math.prod(places[2:] or [0]) * math.prod(shapes.get(node.input[1], [0])))
    return sum(counts) if all(counts) else None
