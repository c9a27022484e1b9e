"""What all detector networks share: three feature levels, an anchor-free head, and storage."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
import onnx
import torch
import torch.nn.functional as F
from onnx import helper, numpy_helper
from torch import Tensor, nn

from unmurk.networks.folding import fold, load_folded
from unmurk.networks.tracing import trace

Pyramid: TypeAlias = tuple[Tensor, Tensor, Tensor]  # features at each of STRIDES

STRIDES = (8, 16, 32)
BINS = 16
_FIRST_CLASS_LOGIT = -7.0  # nearly every anchor is background


class Prediction(NamedTuple):
    """What a head says at each anchor. Distances run left, top, right, bottom, in strides."""

    distance_logits: Tensor  # [N, 4, BINS, anchors]
    class_logits: Tensor  # [N, classes, anchors]
    centres: Tensor  # [2, anchors]: x and y in pixels
    strides: Tensor  # [anchors]

    def xyxy(self) -> Tensor:
        """Boxes `[N, 4, anchors]` in pixels."""
        bins = torch.arange(BINS, device=self.strides.device, dtype=torch.float32).view(BINS, 1)
        distances = (self.distance_logits.float().softmax(2) * bins).sum(2) * self.strides
        return torch.cat([self.centres - distances[:, :2], self.centres + distances[:, 2:]], dim=1)


class Head(nn.Module):
    """An anchor-free head: a box tower and a class tower on each level.

    A tower ends in a convolution with `4 * BINS` outputs, or with one for each class.
    """

    def __init__(self, boxes: Iterable[nn.Sequential], classes: Iterable[nn.Sequential]) -> None:
        super().__init__()
        self.boxes, self.classes = nn.ModuleList(boxes), nn.ModuleList(classes)
        with torch.no_grad():
            for layer in _last_layers(self.boxes):  # Small boxes first, so small objects match.
                layer.get_parameter("bias").copy_(-0.4 * torch.arange(BINS).repeat(4))
            for layer in self.classifiers():
                layer.get_parameter("bias").fill_(_FIRST_CLASS_LOGIT)

    def classifiers(self) -> list[nn.Module]:
        """Each level's layer that has one filter for each class."""
        return _last_layers(self.classes)

    def forward(self, pyramid: Pyramid) -> Prediction:
        distances, classes = (
            torch.cat([tower(x).flatten(2) for tower, x in zip(towers, pyramid, strict=True)], 2)
            for towers in (self.boxes, self.classes)
        )
        anchors = torch.cat([_anchors(x, s) for x, s in zip(pyramid, STRIDES, strict=True)], 1)
        distances = distances.reshape(distances.shape[0], 4, BINS, -1)
        return Prediction(distances, classes, anchors[:2], anchors[2])


def _last_layers(towers: nn.ModuleList) -> list[nn.Module]:
    return [list(tower.children())[-1] for tower in towers]


def _anchors(features: Tensor, stride: int) -> Tensor:
    """Rows x, y and stride for the cells of one level."""
    rows, columns = (
        (torch.arange(length, device=features.device).float() + 0.5) * stride
        for length in features.shape[2:]
    )
    y, x = torch.meshgrid(rows, columns, indexing="ij")
    return torch.stack([x, y, torch.full_like(x, stride)]).flatten(1)


def upsample(features: Tensor) -> Tensor:
    """Double the height and width by repeating each value."""
    # Autocast would raise this copy, and the concatenation after it, to float32.
    with torch.autocast(features.device.type, enabled=False):
        return F.interpolate(features, scale_factor=2.0)


class DetectorNetwork(nn.Module, ABC):
    """A backbone, a neck and a head. It takes RGB `[N, 3, H, W]` in 0..1, H and W multiples of 32.

    It gives `[N, 4 + classes, anchors]`: centre x, centre y, width and height in pixels, then each
    class's probability.
    """

    task = "detect"
    size_multiple = STRIDES[-1]
    architecture: ClassVar[str]
    settings: dict[str, Any]
    class_names: tuple[str, ...]
    widths: tuple[int, int, int]
    """The channels of each level that the neck gives."""
    backbone: nn.Module
    top_down: nn.Module
    head: Head

    @abstractmethod
    def neck(self, pyramid: Pyramid) -> Pyramid:
        """Mix the backbone's levels into those that the head reads."""

    def forward(self, image: Tensor) -> Tensor:
        prediction: Prediction = self.head(self.neck(self.backbone(image)))
        xyxy = prediction.xyxy()
        near, far = xyxy[:, :2], xyxy[:, 2:]
        return torch.cat([(near + far) / 2, far - near, prediction.class_logits.sigmoid()], dim=1)

    def auxiliary_branch(self) -> nn.Module:
        """PGI's second path from the backbone's pyramid to a `Prediction`, for training only.

        It starts as a copy of the main path, so that it does not disturb trained weights.
        """
        return nn.Sequential(copy.deepcopy(self.top_down), copy.deepcopy(self.head))

    def to_onnx(self) -> onnx.ModelProto:
        """The folded graph, with its kernels stored in half precision."""
        folded = copy.deepcopy(self).eval()
        fold(folded)
        model = trace(folded, torch.zeros(1, 3, 64, 96), {"output0": {0: "batch", 2: "anchors"}})
        _store_kernels_in_half(model.graph)
        return model

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        load_folded(self, weights)


def _store_kernels_in_half(graph: onnx.GraphProto) -> None:
    kernels = [tensor for tensor in graph.initializer if len(tensor.dims) == 4]
    widened = {tensor.name: f"{tensor.name}.float" for tensor in kernels}
    for node in graph.node:
        node.input[:] = [widened.get(name, name) for name in node.input]
    for tensor in kernels:
        half = numpy_helper.to_array(tensor).astype(np.float16)
        tensor.CopyFrom(numpy_helper.from_array(half, tensor.name))
        cast = helper.make_node(
            "Cast", [tensor.name], [widened[tensor.name]], to=onnx.TensorProto.FLOAT
        )
        graph.node.insert(0, cast)
