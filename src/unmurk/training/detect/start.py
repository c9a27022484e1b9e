"""The network that a run starts from."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from unmurk.detection.class_names import find_class
from unmurk.errors import UsageError
from unmurk.models.catalog import find_model
from unmurk.networks.detector import DetectorNetwork
from unmurk.networks.resnet_yolo import ResnetYolo
from unmurk.networks.storage import load_network
from unmurk.networks.yolo import YoloV9
from unmurk.training.detect.recipe import DetectRecipe


def load_detector(model: str) -> DetectorNetwork:
    network = load_network(find_model(model))
    if not isinstance(network, DetectorNetwork):
        raise UsageError(f"{model}: not a detector")
    return network


def starting_network(
    recipe: DetectRecipe, class_names: Sequence[str], earlier: DetectorNetwork | None
) -> DetectorNetwork:
    """A new network, or a copy of `earlier` with the recipe's attention and these classes.

    A class that the earlier model knew by name keeps what was learnt for it.
    """
    settings: dict[str, Any] = {
        "class_names": class_names,
        "attention": recipe.attention,
        "attention_in": recipe.attention_in,
    }
    if earlier is None and recipe.architecture == "resnet":
        return ResnetYolo(class_names=class_names)
    if earlier is None:
        return YoloV9(scale=recipe.scale, class_width=recipe.class_width, **settings)
    network = type(earlier)(
        **{name: settings.get(name, value) for name, value in earlier.settings.items()}
    )
    is_same_kind = earlier.settings.get("attention") == recipe.attention
    _inherit(network, earlier, with_attention=recipe.keep_attention and is_same_kind)
    return network


def frozen_parts(network: DetectorNetwork, recipe: DetectRecipe) -> list[nn.Module]:
    """The parts whose weights and statistics the recipe leaves as they are."""
    return {
        "none": [],
        "stem": [network.backbone.get_submodule("stem")],
        "backbone": [network.backbone],
        "neck": [part for part in network.children() if part is not network.head],
    }[recipe.freeze]


@torch.no_grad()
def _inherit(network: DetectorNetwork, earlier: DetectorNetwork, *, with_attention: bool) -> None:
    weights = earlier.state_dict()
    by_class = {p for layer in network.head.classifiers() for p in layer.parameters()}
    for name, tensor in network.state_dict(keep_vars=True).items():
        if name not in weights or ("attention" in name and not with_attention):
            continue
        if tensor in by_class:
            for index, class_name in enumerate(network.class_names):
                if (known := find_class(class_name, earlier.class_names)) is not None:
                    tensor[index] = weights[name][known]
        else:
            tensor.copy_(weights[name])
