"""Saving a network as one ONNX file, and loading that file back to fine-tune it.

A network has the attributes `task`, `architecture` and `settings` (its constructor's keyword
arguments), and may have `size_multiple` and `class_names`. One that is stored in its own way
defines `to_onnx(self) -> onnx.ModelProto`, `load_weights(self, weights: dict[str, Tensor])`,
or both.
"""

import copy
import io
import pkgutil
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import numpy_helper
from torch import nn

from unmurk.backends.onnx_file import read_model
from unmurk.errors import UnmurkError
from unmurk.models.metadata import DEFAULT_SIZE, ModelInfo, read_info, write_model

OPSET = 18

# A file names its architecture, never a module: opening one runs no code but ours.
ARCHITECTURES: dict[str, str] = {
    "condition": "unmurk.networks.condition_check:ConditionCheck",
    "cut": "unmurk.networks.cut:ResnetGenerator",
    "dehazer": "unmurk.networks.dehazer:Dehazer",
    "diie": "unmurk.networks.diie:Diie",
    "local": "unmurk.networks.local_lowlight:LocalLowlight",
    "lowlight": "unmurk.networks.lowlight:Lowlight",
    "repyolo": "unmurk.networks.repyolo:RepYolo",
    "yolov9": "unmurk.networks.yolo:YoloV9",
}


def save_network(
    network: nn.Module,
    path: Path,
    *,
    training_data: str,
    terms: str = "",
    size: int = DEFAULT_SIZE,
    knows_haze: bool = True,
) -> None:
    """Write `network` to `path`. The network itself keeps its device and mode."""
    frozen: Any = copy.deepcopy(network).cpu().float().eval()
    model = frozen.to_onnx() if hasattr(frozen, "to_onnx") else _restorer_to_onnx(frozen)
    info = ModelInfo(
        task=frozen.task,
        architecture=frozen.architecture,
        settings=dict(frozen.settings),
        class_names=tuple(getattr(frozen, "class_names", ())),
        training_data=training_data,
        terms=terms,
        size=size,
        parameters=sum(parameter.numel() for parameter in frozen.parameters()),
        size_multiple=getattr(frozen, "size_multiple", 1),
        tolerates_bfloat16=getattr(frozen, "tolerates_bfloat16", False),
        knows_haze=knows_haze and frozen.task == "detect",
    )
    write_model(model, info, path)


def load_network(path: Path) -> nn.Module:
    """Rebuild the network in a file that `save_network` wrote, on the CPU, in eval mode."""
    info = read_info(path)
    if info is None or info.architecture not in ARCHITECTURES:
        raise UnmurkError(f"{path}: not one of unmurk's architectures, so it cannot be trained")
    weights = {
        tensor.name: torch.from_numpy(numpy_helper.to_array(tensor).copy())
        for tensor in read_model(path).graph.initializer
    }
    try:
        network: nn.Module = pkgutil.resolve_name(ARCHITECTURES[info.architecture])(**info.settings)
        load_weights = getattr(network, "load_weights", None)
        if load_weights:
            load_weights(weights)
        else:
            network.load_state_dict({name: weights[name] for name in network.state_dict()})
    except (KeyError, RuntimeError, TypeError) as error:
        raise UnmurkError(f"{path}: its weights do not fit '{info.architecture}'") from error
    return network.eval()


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


def _restorer_to_onnx(network: nn.Module) -> onnx.ModelProto:
    side = max(64, 4 * getattr(network, "size_multiple", 1))
    side -= side % getattr(network, "size_multiple", 1)
    example = torch.full((1, 3, side, 2 * side), 0.25)
    with torch.no_grad():
        results = network(example)._asdict()
    outputs = {
        name: {0: "batch"} | ({} if name == "scene" else {2: f"{name}_rows", 3: f"{name}_columns"})
        for name, result in results.items()
        if result is not None
    }
    model = trace(network, example, outputs)
    stored = {tensor.name for tensor in model.graph.initializer}
    model.graph.initializer.extend(
        numpy_helper.from_array(tensor.numpy(), name)
        for name, tensor in network.state_dict().items()
        if name not in stored
    )
    return model
