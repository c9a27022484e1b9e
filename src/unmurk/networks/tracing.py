"""Tracing a PyTorch network into an ONNX graph."""

import io
import warnings
from collections.abc import Mapping

import onnx
import torch
from torch import nn

OPSET = 18


def trace(
    network: nn.Module,
    example: torch.Tensor,
    outputs: Mapping[str, Mapping[int, str]],
    inputs: Mapping[str, Mapping[int, str]] | None = None,
) -> onnx.ModelProto:
    """The graph of `network`, from its one input to `outputs` (each name with its free axes).

    The input is by default `image`, of any size. Weights keep their `state_dict` names.
    """
    inputs = inputs or {"image": {0: "batch", 2: "height", 3: "width"}}
    stream = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but its successor takes seconds and renames weights.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network,
            (example,),
            stream,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes={**inputs, **outputs},
            do_constant_folding=False,
            keep_initializers_as_inputs=True,  # Or weights that happen to be equal are merged.
        )
    model = onnx.load_model_from_string(stream.getvalue())
    del model.graph.input[1:]
    return model
