"""Saving a network as one ONNX file, and loading that file back to fine-tune it.

A network has the attributes `task`, `architecture` and `settings` (its constructor's keyword
arguments), and may have `size_multiple` and `class_names`. One that is stored in its own way
defines `to_onnx(self) -> onnx.ModelProto`, `load_weights(self, weights: dict[str, Tensor])`,
or both.
"""

import copy
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import numpy_helper
from torch import nn

from unmurk.backends.onnx_file import read_model
from unmurk.errors import UnmurkError
from unmurk.models.metadata import DEFAULT_SIZE, ModelInfo, read_info, write_model
from unmurk.networks.condition_check import ConditionCheck
from unmurk.networks.cut import ResnetGenerator
from unmurk.networks.dehazer import Dehazer
from unmurk.networks.diie import Diie
from unmurk.networks.local_lowlight import LocalLowlight
from unmurk.networks.lowlight import Lowlight
from unmurk.networks.resnet_yolo import ResnetYolo
from unmurk.networks.tracing import trace
from unmurk.networks.yolo import YoloV9

# A file names its architecture, never a module: opening one runs no code but ours.
ARCHITECTURES: dict[str, type[nn.Module]] = {
    "condition": ConditionCheck,
    "cut": ResnetGenerator,
    "dehazer": Dehazer,
    "diie": Diie,
    "local": LocalLowlight,
    "lowlight": Lowlight,
    "resnet": ResnetYolo,
    "yolov9": YoloV9,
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
        network: nn.Module = ARCHITECTURES[info.architecture](**info.settings)
        load_weights = getattr(network, "load_weights", None)
        if load_weights:
            load_weights(weights)
        else:
            network.load_state_dict({name: weights[name] for name in network.state_dict()})
    except (KeyError, RuntimeError, TypeError) as error:
        raise UnmurkError(f"{path}: its weights do not fit '{info.architecture}'") from error
    return network.eval()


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
