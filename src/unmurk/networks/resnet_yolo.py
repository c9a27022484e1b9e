"""A detector shaped for int8 on a CPU: ResNet's plain 3×3 convolutions and ReLU.

Such layers do twice the work in a millisecond that GELAN's slices, joins and SiLU do. The backbone
is the first three stages of ResNet-18 behind a stem of stride 8, where ResNet's own has 4.
"""

from collections.abc import Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unmurk.networks.detector import BINS, DetectorNetwork, Head, Pyramid, upsample
from unmurk.networks.gelan import ConvNorm

_conv = partial(ConvNorm, activation=F.relu)
_linear = partial(ConvNorm, activation=nn.Identity())


class BasicBlock(nn.Module):
    """ResNet's pair of 3×3 convolutions around a shortcut. One that widens also halves the size."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.first = _conv(inputs, outputs, 3, stride=stride)
        self.second = _linear(outputs, outputs, 3)
        self.skip = nn.Identity() if stride == 1 else _linear(inputs, outputs, stride=stride)
        nn.init.constant_(self.second.norm.weight, 0.3)  # Near the shortcut alone at first.

    def forward(self, features: Tensor) -> Tensor:
        return F.relu(self.skip(features) + self.second(self.first(features)))


class PyramidPooling(nn.Module):
    """Widens the view with three 5×5 maxima in a row, on a quarter of the channels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.enter = _conv(channels, channels // 4)
        self.merge = _conv(channels + 3 * (channels // 4), channels)

    def forward(self, features: Tensor) -> Tensor:
        views = [self.enter(features)]
        for _ in range(3):
            views.append(F.max_pool2d(views[-1], 5, stride=1, padding=2))
        merged: Tensor = self.merge(torch.cat([features, *views[1:]], dim=1))
        return merged


def _stage(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(BasicBlock(inputs, outputs), BasicBlock(outputs, outputs))


class Backbone(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            _conv(3, width // 2, 7, stride=4), _conv(width // 2, width, 3, stride=2)
        )
        self.fine = _stage(width, width)
        self.middle = _stage(width, 2 * width)
        self.coarse = _stage(2 * width, 4 * width)

    def forward(self, image: Tensor) -> Pyramid:
        fine = self.fine(self.stem(image))
        middle = self.middle(fine)
        return fine, middle, self.coarse(middle)


class TopDown(nn.Module):
    """A feature pyramid: each level is narrowed, doubled and added to the next finer one."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        fine, middle, coarse = widths
        self.coarse = PyramidPooling(coarse)
        self.to_middle, self.middle = _conv(coarse, middle), _conv(middle, middle, 3)
        self.to_fine, self.fine = _conv(middle, fine), _conv(fine, fine, 3)

    def forward(self, pyramid: Pyramid) -> Pyramid:
        fine, middle, coarse = pyramid
        coarse = self.coarse(coarse)
        middle = self.middle(middle + upsample(self.to_middle(coarse)))
        return self.fine(fine + upsample(self.to_fine(middle))), middle, coarse


class ResnetYolo(DetectorNetwork):
    """`width` is the number of channels at stride 8; each coarser level has twice as many."""

    architecture = "resnet"

    def __init__(self, *, class_names: Sequence[str], width: int = 64) -> None:
        super().__init__()
        self.class_names = tuple(class_names)
        self.settings = {"class_names": list(class_names), "width": width}
        self.widths = width, 2 * width, 4 * width
        self.backbone = Backbone(width)
        self.top_down = TopDown(self.widths)
        self.head = Head(
            *(
                [_tower(channels, outputs) for channels in self.widths]
                for outputs in (4 * BINS, len(class_names))
            )
        )

    def neck(self, pyramid: Pyramid) -> Pyramid:
        mixed: Pyramid = self.top_down(pyramid)
        return mixed


def _tower(width: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(_conv(width, width), nn.Conv2d(width, outputs, 1))
