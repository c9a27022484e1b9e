"""Loading a LibreYOLO checkpoint of YOLOv9 s or t into our network."""

import logging
import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from unmurk.detection.class_names import COCO_CLASSES
from unmurk.errors import UnmurkError
from unmurk.networks.storage import save_network
from unmurk.networks.yolo import Scale, YoloV9

_SCALE_OF_STEM_WIDTH: dict[int, Scale] = {32: "s", 16: "t"}

# From our names to theirs: first the blocks, and then, in this order, their parts.
_BLOCKS = {
    "backbone.stem.0.": "backbone.conv0.",
    "backbone.stem.1.": "backbone.conv1.",
    "backbone.stem.2.": "backbone.elan1.",
    "backbone.fine.0.": "backbone.down2.",
    "backbone.fine.1.": "backbone.elan2.",
    "backbone.middle.0.": "backbone.down3.",
    "backbone.middle.1.": "backbone.elan3.",
    "backbone.coarse.0.": "backbone.down4.",
    "backbone.coarse.1.": "backbone.elan4.",
    "top_down.coarse.": "backbone.spp.",
    "top_down.middle.": "neck.elan_up1.",
    "top_down.fine.": "neck.elan_up2.",
    "bottom_up.to_middle.": "neck.down1.",
    "bottom_up.middle.": "neck.elan_down1.",
    "bottom_up.to_coarse.": "neck.down2.",
    "bottom_up.coarse.": "neck.elan_down2.",
    "head.boxes.": "head.cv2.",
    "head.classes.": "head.cv3.",
}
_PARTS = (
    (r"bottlenecks\.(\d)\.first\.(conv|norm)\.", r"0.m.\1.cv1.conv1.\2."),
    (r"bottlenecks\.(\d)\.first\.shortcut\.", r"0.m.\1.cv1.conv2.conv."),
    (r"bottlenecks\.(\d)\.first\.shortcut_norm\.", r"0.m.\1.cv1.conv2.norm."),
    (r"bottlenecks\.(\d)\.second\.", r"0.m.\1.cv2."),
    (r"(first|second)\.enter\.", r"\1.0.cv1."),
    (r"(first|second)\.merge\.", r"\1.0.cv3."),
    (r"spp\.merge\.", "spp.cv5."),
    ("bypass", "0.cv2"),
    ("leave", "1"),
    ("enter", "cv1"),
    ("first", "cv2"),
    ("second", "cv3"),
    ("merge", "cv4"),
    ("reduce", "cv"),
    ("norm", "bn"),
)

log = logging.getLogger("unmurk")


def convert(checkpoint: Path, target: Path, training_data: str) -> None:
    network = load_checkpoint(checkpoint)
    log.info("Converting %s, once.", checkpoint.name)
    save_network(network, target, training_data=training_data, knows_haze=False)


def load_checkpoint(path: Path) -> YoloV9:
    """The network in eval mode. Only tensors and plain values are unpickled, never code."""
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise UnmurkError(
            f"{path}: holds pickled code, which unmurk does not run, or is damaged; "
            "export it to ONNX with the tool that wrote it"
        ) from error
    except (OSError, RuntimeError, EOFError, LookupError, ValueError) as error:
        raise UnmurkError(f"{path}: not a PyTorch checkpoint, or damaged") from error
    try:
        return _build(checkpoint.get("model", checkpoint), checkpoint.get("names"))
    except (AttributeError, LookupError, RuntimeError, TypeError) as error:
        raise UnmurkError(f"{path}: not a LibreYOLO checkpoint of YOLOv9 s or t") from error


def _build(stored: Mapping[str, Tensor], names: Any) -> YoloV9:
    # Earlier releases called the head "detect".
    weights = {re.sub(r"^detect\.", "head.", name): tensor for name, tensor in stored.items()}
    classes, class_width = weights["head.cv3.0.2.weight"].shape[:2]
    names = names or (COCO_CLASSES if classes == len(COCO_CLASSES) else range(classes))
    network = YoloV9(
        class_names=[str(names[index]) for index in range(classes)],
        scale=_SCALE_OF_STEM_WIDTH[len(weights["backbone.conv0.conv.weight"])],
        class_width=class_width,
    )
    network.load_state_dict(
        {
            name: weights[_their_name(name)] if tensor.is_floating_point() else tensor
            for name, tensor in network.state_dict().items()
        }
    )
    return network.eval()


def _their_name(name: str) -> str:
    block = next(block for block in _BLOCKS if name.startswith(block))
    name = _BLOCKS[block] + name.removeprefix(block)
    for ours, theirs in _PARTS:
        name = re.sub(ours, theirs, name)
    return name
