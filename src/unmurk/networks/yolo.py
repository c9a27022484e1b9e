"""YOLOv9 s and t, with optional attention."""

import copy
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import onnx
import torch
import torch.nn.functional as F
from onnx import helper, numpy_helper
from torch import Tensor, nn

from unmurk.networks.attention import AttentionKind, make_attention
from unmurk.networks.folding import fold, load_folded
from unmurk.networks.gelan import AConv, ConvNorm, Elan, SppElan
from unmurk.networks.storage import trace

Scale: TypeAlias = Literal["s", "t"]
AttentionPlace: TypeAlias = Literal["backbone", "neck", "both"]
Pyramid: TypeAlias = tuple[Tensor, Tensor, Tensor]  # features at each of STRIDES

STRIDES = (8, 16, 32)
BINS = 16
_BASE_WIDTH = {"s": 32, "t": 16}
_BOX_GROUPS = 4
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


class Backbone(nn.Module):
    def __init__(self, base: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            ConvNorm(3, base, 3, stride=2),
            ConvNorm(base, 2 * base, 3, stride=2),
            Elan(2 * base, 2 * base, plain=True),
        )
        self.fine = nn.Sequential(AConv(2 * base, 4 * base), Elan(4 * base, 4 * base))
        self.middle = nn.Sequential(AConv(4 * base, 6 * base), Elan(6 * base, 6 * base))
        self.coarse = nn.Sequential(AConv(6 * base, 8 * base), Elan(8 * base, 8 * base))

    def forward(self, image: Tensor) -> Pyramid:
        fine = self.fine(self.stem(image))
        middle = self.middle(fine)
        return fine, middle, self.coarse(middle)


class TopDown(nn.Module):
    """Carries context from coarse to fine. The backbone's last block, SPPELAN, opens it."""

    def __init__(self, base: int, in_backbone: AttentionKind, in_neck: AttentionKind) -> None:
        super().__init__()
        self.coarse = SppElan(8 * base)
        self.backbone_attention = make_attention(in_backbone, 8 * base)
        self.middle = Elan(14 * base, 6 * base)
        self.neck_attention = make_attention(in_neck, 6 * base)
        self.fine = Elan(10 * base, 4 * base)

    def forward(self, pyramid: Pyramid) -> Pyramid:
        fine, middle, coarse = pyramid
        coarse = self.backbone_attention(self.coarse(coarse))
        middle = self.neck_attention(self.middle(torch.cat([_doubled(coarse), middle], dim=1)))
        return self.fine(torch.cat([_doubled(middle), fine], dim=1)), middle, coarse


def _doubled(features: Tensor) -> Tensor:
    # Autocast would raise this copy, and the concatenation after it, to float32.
    with torch.autocast(features.device.type, enabled=False):
        return F.interpolate(features, scale_factor=2.0)


class BottomUp(nn.Module):
    """Carries detail from fine to coarse."""

    def __init__(self, base: int) -> None:
        super().__init__()
        self.to_middle = AConv(4 * base, 3 * base)
        self.middle = Elan(9 * base, 6 * base)
        self.to_coarse = AConv(6 * base, 4 * base)
        self.coarse = Elan(12 * base, 8 * base)

    def forward(self, pyramid: Pyramid) -> Pyramid:
        fine, middle, coarse = pyramid
        middle = self.middle(torch.cat([self.to_middle(fine), middle], dim=1))
        return fine, middle, self.coarse(torch.cat([self.to_coarse(middle), coarse], dim=1))


class Head(nn.Module):
    """Anchor-free: a box tower and a class tower on each level."""

    def __init__(self, widths: Sequence[int], classes: int, class_width: int) -> None:
        super().__init__()
        self.boxes = nn.ModuleList(
            _tower(width, 4 * BINS, 4 * BINS, groups=_BOX_GROUPS) for width in widths
        )
        self.classes = nn.ModuleList(_tower(width, class_width, classes) for width in widths)
        with torch.no_grad():
            for name, bias in self.named_parameters():
                if name.startswith("classes") and name.endswith(".2.bias"):
                    bias.fill_(_FIRST_CLASS_LOGIT)
                elif name.endswith(".2.bias"):  # small boxes first, so that small objects match
                    bias.copy_(-0.4 * torch.arange(BINS).repeat(4))

    def forward(self, pyramid: Pyramid) -> Prediction:
        distances, classes = (
            torch.cat([tower(x).flatten(2) for tower, x in zip(towers, pyramid, strict=True)], 2)
            for towers in (self.boxes, self.classes)
        )
        anchors = torch.cat([_anchors(x, s) for x, s in zip(pyramid, STRIDES, strict=True)], 1)
        distances = distances.reshape(distances.shape[0], 4, BINS, -1)
        return Prediction(distances, classes, anchors[:2], anchors[2])


def _tower(inputs: int, hidden: int, outputs: int, *, groups: int = 1) -> nn.Sequential:
    return nn.Sequential(
        ConvNorm(inputs, hidden, 3),
        ConvNorm(hidden, hidden, 3, groups=groups),
        nn.Conv2d(hidden, outputs, 1, groups=groups),
    )


def _anchors(features: Tensor, stride: int) -> Tensor:
    """Rows x, y and stride for the cells of one level."""
    rows, columns = (
        (torch.arange(length, device=features.device).float() + 0.5) * stride
        for length in features.shape[2:]
    )
    y, x = torch.meshgrid(rows, columns, indexing="ij")
    return torch.stack([x, y, torch.full_like(x, stride)]).flatten(1)


class YoloV9(nn.Module):
    """Takes RGB `[N, 3, H, W]` in 0..1, with H and W multiples of 32.

    Gives `[N, 4 + classes, anchors]`: centre x, centre y, width and height in pixels, then each
    class's probability.
    """

    task = "detect"
    architecture = "yolov9"
    size_multiple = STRIDES[-1]

    def __init__(
        self,
        *,
        class_names: Sequence[str],
        scale: Scale = "s",
        attention: AttentionKind = "none",
        attention_in: AttentionPlace = "both",
        class_width: int = 0,
    ) -> None:
        super().__init__()
        base = _BASE_WIDTH[scale]
        self.widths = (4 * base, 6 * base, 8 * base)
        self.class_names = tuple(class_names)
        class_width = class_width or max(self.widths[0], min(len(class_names), 100))
        self.settings = {
            "class_names": list(class_names),
            "scale": scale,
            "attention": attention,
            "attention_in": attention_in,
            "class_width": class_width,
        }
        self.backbone = Backbone(base)
        self.top_down = TopDown(
            base,
            in_backbone="none" if attention_in == "neck" else attention,
            in_neck="none" if attention_in == "backbone" else attention,
        )
        self.bottom_up = BottomUp(base)
        self.head = Head(self.widths, len(class_names), class_width)

    def neck(self, pyramid: Pyramid) -> Pyramid:
        mixed: Pyramid = self.bottom_up(self.top_down(pyramid))
        return mixed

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
