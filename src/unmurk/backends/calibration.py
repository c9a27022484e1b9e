"""Measuring, on real pictures, the range of each tensor that int8 arithmetic rounds."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unmurk.backends import qdq
from unmurk.backends.onnx_file import explained, read_bytes, read_model
from unmurk.backends.openvino import compile_graph, openvino_core
from unmurk.backends.quantisation import LEVELS, QuantisationParameters, Quantiser
from unmurk.image.pixels import Rgb8, to_planes
from unmurk.telemetry import import_openvino

_PEAK_QUANTILE = 0.99
_RANGE_QUANTILE = 0.5  # One scale serves all channels, so rare peaks are better clipped.
_SHARED_ZERO_POINT = 10
# Scales that differ less between channels leave the weights, which take them in, more precise.
_PER_CHANNEL_SHARE = 0.6
# But the first layers hold the faint detail of dark and hazy pictures, and need the finest scales.
_FIRST_LAYERS = 2


def measure_parameters(path: Path, pictures: Iterable[Rgb8]) -> dict[str, QuantisationParameters]:
    """Measure each tensor's quantisation parameters on pictures [H,W,3] that the model takes."""
    with explained(path):
        graph = _read_graph(path)
        quantiser = Quantiser(graph)
        by_tensor = _extremes(graph, quantiser.tensors.values(), pictures)
    pixels, *features = quantiser.tensors
    parameters = {pixels: QuantisationParameters(np.full(3, 1 / 255, np.float32), zero_point=0)}
    for depth, name in enumerate(features, 1):
        share = 1 if depth <= _FIRST_LAYERS else _PER_CHANNEL_SHARE
        parameters[name] = _parameters(
            by_tensor[2 * depth], by_tensor[2 * depth + 1], share, name in quantiser.joined
        )
    return parameters


def measure_ranges(path: Path, pictures: Iterable[Rgb8]) -> dict[str, qdq.Range]:
    """Measure the range of each whole tensor that ONNX Runtime quantises."""
    names = sorted(set(qdq.tensors_to_quantise(read_model(path).graph).values()))
    with explained(path):
        graph = _read_graph(path)
        outputs = (output for node in graph.get_ops() for output in node.outputs())
        by_name = {name: output for output in outputs for name in output.names}
        by_tensor = _extremes(graph, (by_name[name] for name in names), pictures)
    return {
        name: (
            float(np.quantile(lows.min(1), 1 - _RANGE_QUANTILE)),
            float(np.quantile(highs.max(1), _RANGE_QUANTILE)),
        )
        for name, lows, highs in zip(names, by_tensor[::2], by_tensor[1::2], strict=True)
    }


def _read_graph(path: Path) -> Any:
    graph = openvino_core().read_model(read_bytes(path))
    graph.reshape([1, 3, -1, -1])
    return graph


def _extremes(
    graph: Any, tensors: Iterable[Any], pictures: Iterable[Rgb8]
) -> list[NDArray[np.float32]]:
    """Each tensor's minima and then its maxima, [pictures, channels]."""
    ops, axes = import_openvino().opset13, np.array([0, 2, 3])
    extremes = [reduce(t, axes) for t in tensors for reduce in (ops.reduce_min, ops.reduce_max)]
    probe = compile_graph(import_openvino().Model(extremes, graph.get_parameters()), "f32")
    seen = [probe(to_planes(picture[None])).to_tuple() for picture in pictures]
    return [np.stack(values) for values in zip(*seen, strict=True)]


def _parameters(
    lows: NDArray[np.float32], highs: NDArray[np.float32], share: float, shares_zero_point: bool
) -> QuantisationParameters:
    """Choose one tensor's parameters from its extremes in each picture, [pictures, channels]."""
    below = np.quantile(-lows, _PEAK_QUANTILE, axis=0).clip(1e-6)
    above = np.quantile(highs, _PEAK_QUANTILE, axis=0).clip(1e-6)
    above = above**share * above.max() ** (1 - share)
    top = LEVELS - 1
    own_zero_point = int(np.ceil(top * np.median(below / (below + above))))
    zero_point = min(_SHARED_ZERO_POINT if shares_zero_point else own_zero_point, top - 1)
    scales = np.maximum(below / zero_point, above / (top - zero_point))
    return QuantisationParameters(scales.astype(np.float32), zero_point)
