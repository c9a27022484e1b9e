"""Reading an ONNX graph as planes."""

import math
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

from unmurk.compiler import layers
from unmurk.compiler.formulas import FORMULAS, clip
from unmurk.compiler.planes import FULL, UNIFORM, Plane, ancestors, common_grid, replaceable
from unmurk.compiler.program import NoSuchOutput, Unsupported
from unmurk.compiler.tensors import Array, Operators, Tensor, require

Imported = tuple[list[Plane], tuple[Plane, ...]]

# The name of the output that holds the global parameters, in all stored files.
_GLOBAL_OUTPUT = "scene"
# Wider networks run better on OpenVINO or ONNX Runtime.
MAX_WEIGHTS = 1_000_000
MAX_PLANES = 100_000

_PROBE_PRIMES = ((1009, 1013), (1019, 1021))
_PROBE_MULTIPLE = 3 * 5 * 256


def import_graph(model: onnx.ModelProto, image: list[Plane], output: str | None = None) -> Imported:
    """Apply a graph to `image`. The colours are those of the named output, or else the first."""
    if output and output not in (entry.name for entry in model.graph.output):
        raise NoSuchOutput
    stored = model.graph.initializer
    if sum(math.prod(tensor.dims) for tensor in stored) > MAX_WEIGHTS:
        raise Unsupported(f"it has over {MAX_WEIGHTS:,} weights")
    # Arithmetic on shapes is folded away. That is sound only if the size makes no difference.
    first, second = (_import_at(model, image, output, primes) for primes in _PROBE_PRIMES)
    if first != second:
        raise Unsupported("it computes with the photo's size")
    colours, parameters = first
    if len(ancestors(colours)) > MAX_PLANES:
        raise Unsupported("it would take too long to compile")
    return colours, parameters


def _import_at(
    model: onnx.ModelProto, image: list[Plane], output: str | None, primes: tuple[int, int]
) -> Imported:
    operators = Operators(primes, _PROBE_MULTIPLE)
    values: dict[str, Any] = {tensor.name: _array(tensor) for tensor in model.graph.initializer}
    inputs = [entry for entry in model.graph.input if entry.name not in values]
    if len(inputs) != 1 or inputs[0].type.tensor_type.elem_type != onnx.TensorProto.FLOAT:
        raise Unsupported("it does not take one float32 picture")
    values |= {inputs[0].name: operators.tensor(image), "": None}
    opsets = {entry.domain: entry.version for entry in model.opset_import}
    parameters: tuple[Plane, ...] = ()

    for step in model.graph.node:
        try:
            results = _apply(step, [values[name] for name in step.input], operators, opsets)
            values.update(zip(step.output, results, strict=True))
            if _GLOBAL_OUTPUT in step.output and model.graph.output[0].name != _GLOBAL_OUTPUT:
                parameters = replaceable(operators.channels(values[_GLOBAL_OUTPUT]))
                require(all(plane.inputs[0].grid == UNIFORM for plane in parameters))
                values[_GLOBAL_OUTPUT] = operators.tensor(parameters)
        except Exception as error:
            # A strange graph can trip any step. Another backend judges whether it is valid.
            reason = str(error) if isinstance(error, Unsupported) else ""
            raise Unsupported(reason or f"of the way it uses {step.op_type}") from error

    shown = values.get(output or next((entry.name for entry in model.graph.output), ""))
    if not isinstance(shown, Tensor) or shown != operators.tensor(shown.planes):
        raise Unsupported("its output is not a picture")
    colours = shown.planes * 3 if output and len(shown.planes) == 1 else shown.planes
    if len(colours) != 3 or not (output or common_grid(colours) == FULL):
        raise Unsupported("its output is not a picture of the photo's size")
    return [clip(layers.resize(plane, FULL, linear=True), 0, 1) for plane in colours], parameters


def _apply(
    step: onnx.NodeProto, inputs: list[Any], operators: Operators, opsets: dict[str, int]
) -> list[Any]:
    op = step.op_type
    attributes = {entry.name: onnx.helper.get_attribute_value(entry) for entry in step.attribute}
    if step.domain or any(isinstance(value, onnx.GraphProto) for value in attributes.values()):
        raise Unsupported(f"it uses {op}")
    if op == "Constant" and "value" in attributes:
        return [_array(attributes["value"])]
    if op == "Shape":
        return [
            np.array(inputs[0].shape[attributes.get("start") : attributes.get("end")], np.int64)
        ]
    if not any(isinstance(value, Tensor) for value in inputs):
        return _fold_constants(step, inputs, opsets)
    if op in FORMULAS:
        return [operators.pointwise(FORMULAS[op], *inputs, **attributes)]
    if not op[0].isupper() or not hasattr(operators, op):
        raise Unsupported(f"it uses {op}")
    result = getattr(operators, op)(*inputs, **attributes)
    return [result] if isinstance(result, Tensor) else list(result)


def _fold_constants(step: onnx.NodeProto, inputs: list[Any], opsets: dict[str, int]) -> list[Any]:
    # These would fill the memory with a constant of the probe's size, or freeze a random one.
    require(not step.op_type.startswith(("Random", "Bernoulli")))
    if step.op_type in ("ConstantOfShape", "Expand", "Tile", "Range", "Resize"):
        require(all(value is None or abs(value).max(initial=0) < 1000 for value in inputs))
    named = {name: value for name, value in zip(step.input, inputs, strict=True) if name}
    evaluator = ReferenceEvaluator(step, opsets=opsets)
    return [np.asarray(result) for result in evaluator.run(None, named)]


def _array(tensor: onnx.TensorProto) -> Array:
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        raise Unsupported("its weights are in another file")
    return numpy_helper.to_array(tensor)
