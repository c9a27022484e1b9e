"""The size of a model file's network, and the arithmetic that it does."""

import math
from pathlib import Path

import numpy as np

from unmurk.backends.onnx_file import explained, free_size, read_model
from unmurk.backends.sessions import open_session
from unmurk.errors import UnmurkError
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
    # Each weight of a layer is used once for each place in this map.
    layers = [
        (node.output[0] if node.op_type == "Conv" else node.input[0], node.input[1])
        for node in model.graph.node
        if node.op_type in ("Conv", "ConvTranspose")
    ]
    shapes = {name: f"{name}/shape" for layer in layers for name in layer}
    for name, shape in shapes.items():
        model.graph.node.add(op_type="Shape", input=[name], output=[shape])
        model.graph.output.add(name=shape)
    try:
        session = open_session(model.SerializeToString())
        with explained(path):
            found = session(np.zeros((1, 3, height, width), np.float32))
    except UnmurkError:
        return None
    return sum(
        int(found[shapes[places]][2:].prod() * found[shapes[weights]].prod())
        for places, weights in layers
    )
