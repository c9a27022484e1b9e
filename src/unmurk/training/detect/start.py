"""The network that a run starts from."""

from collections.abc import Sequence
from typing import Any

import torch

from unmurk.detection.class_names import find_class
from unmurk.errors import UsageError
from unmurk.networks.storage import load_network
from unmurk.networks.yolo import YoloV9
from unmurk.runtime.catalog import find_model
from unmurk.training.detect.recipe import DetectRecipe


def starting_network(recipe: DetectRecipe, class_names: Sequence[str]) -> YoloV9:
    """A new network, or `recipe.start_from` with the recipe's attention and these classes.

    A class that the earlier model knew by name keeps what was learnt for it.
    """
    settings: dict[str, Any] = {
        "class_names": class_names,
        "attention": recipe.attention,
        "attention_in": recipe.attention_in,
    }
    if not recipe.start_from:
        return YoloV9(scale=recipe.scale, class_width=recipe.class_width, **settings)
    earlier = load_network(find_model(recipe.start_from))
    if not isinstance(earlier, YoloV9):
        raise UsageError(f"{recipe.start_from}: not a detector")
    network = YoloV9(**{**earlier.settings, **settings})
    is_same_kind = earlier.settings["attention"] == recipe.attention
    _inherit(network, earlier, with_attention=recipe.keep_attention and is_same_kind)
    return network


@torch.no_grad()
def _inherit(network: YoloV9, earlier: YoloV9, *, with_attention: bool) -> None:
    weights = earlier.state_dict()
    for name, tensor in network.state_dict().items():
        if name not in weights or ("attention" in name and not with_attention):
            continue
        if name.startswith("head.classes") and name.rpartition(".")[0].endswith(".2"):
            for index, class_name in enumerate(network.class_names):
                if (known := find_class(class_name, earlier.class_names)) is not None:
                    tensor[index] = weights[name][known]
        else:
            tensor.copy_(weights[name])
