"""Measuring, on real pictures, the range of each tensor that int8 arithmetic rounds."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from unmurk.runtime import int8
from unmurk.runtime.general import compile_graph, explained, openvino_core
from unmurk.runtime.model_file import read_bytes
from unmurk.runtime.quiet import import_openvino
from unmurk.runtime.wide import to_planes

_PEAK_QUANTILE = 0.99
_SHARED_ZERO = 10
# Steps that differ less between channels leave the weights, which take them in, more precise.
_PER_CHANNEL_SHARE = 0.6
# But the first layers hold the faint detail of dark and hazy pictures, and need the finest steps.
_FIRST_LAYERS = 2


def measure_grids(path: Path, pictures: Iterable[NDArray[np.uint8]]) -> dict[str, int8.Grid]:
    """`pictures` are [H, W, 3], each of a size that the model takes."""
    ops = import_openvino("opset13")
    with explained(path):
        graph = openvino_core().read_model(read_bytes(path))
        graph.reshape([1, 3, -1, -1])
        plan = int8.Plan(graph)
        axes = np.array([0, 2, 3])
        extremes = [
            reduce(tensor, axes)
            for tensor in plan.tensors.values()
            for reduce in (ops.reduce_min, ops.reduce_max)
        ]
        probe = compile_graph(import_openvino().Model(extremes, graph.get_parameters()), "f32")
    seen = [probe(to_planes(picture[None])).to_tuple() for picture in pictures]
    by_tensor = [np.stack(values) for values in zip(*seen, strict=True)]
    pixels, *features = plan.tensors
    grids = {pixels: int8.Grid(np.full(3, 1 / 255, np.float32), zero=0)}
    for depth, name in enumerate(features, 1):
        share = 1 if depth <= _FIRST_LAYERS else _PER_CHANNEL_SHARE
        grids[name] = _grid(
            by_tensor[2 * depth], by_tensor[2 * depth + 1], share, name in plan.joined
        )
    return grids


def _grid(
    lows: NDArray[np.float32], highs: NDArray[np.float32], share: float, shares_zero: bool
) -> int8.Grid:
    """From each picture's extremes [pictures, channels]."""
    below = np.quantile(-lows, _PEAK_QUANTILE, axis=0).clip(1e-6)
    above = np.quantile(highs, _PEAK_QUANTILE, axis=0).clip(1e-6)
    above = above**share * above.max() ** (1 - share)
    top = int8.LEVELS - 1
    zero = _SHARED_ZERO if shares_zero else int(np.ceil(top * np.median(below / (below + above))))
    zero = min(zero, top - 1)
    return int8.Grid(np.maximum(below / zero, above / (top - zero)).astype(np.float32), zero)
