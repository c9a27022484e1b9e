"""A detector shaped for int8 on a CPU: plain 3×3 convolutions and ReLU, as in RepVGG.

Such layers do twice the work in a millisecond that GELAN's slices, joins and SiLU do.
"""

from collections.abc import Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unmurk.networks.detector import BINS, DetectorNetwork, Head, Pyramid, upsample
from unmurk.networks.gelan import ConvNorm

_conv = partial(ConvNorm, activation=F.relu)


class BasicBlock(nn.Module):
    """ResNet's pair of 3×3 convolutions around a shortcut."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = _conv(channels, channels, 3)
        self.second = ConvNorm(channels, channels, 3, activation=nn.Identity())
        nn.init.constant_(self.second.norm.weight, 0.3)  # Near the identity at first.

    def forward(self, features: Tensor) -> Tensor:
        return F.relu(features + self.second(self.first(features)))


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


def _stage(inputs: int, outputs: int, blocks: int) -> nn.Sequential:
    halve = _conv(inputs, outputs, 3, stride=2)
    return nn.Sequential(halve, *(BasicBlock(outputs) for _ in range(blocks)))


class Backbone(nn.Module):
    def __init__(self, widths: Sequence[int], depths: Sequence[int]) -> None:
        super().__init__()
        self.stem = nn.Sequential(_stage(3, widths[0], 0), _stage(widths[0], widths[1], 0))
        self.fine, self.middle, self.coarse = map(_stage, widths[1:], widths[2:], depths)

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


class RepYolo(DetectorNetwork):
    """`widths` are the channels at strides 2 to 32, and `depths` the blocks at the last three."""

    architecture = "repyolo"

    def __init__(
        self,
        *,
        class_names: Sequence[str],
        widths: Sequence[int] = (16, 32, 64, 128, 256),
        depths: Sequence[int] = (1, 2, 1),
    ) -> None:
        super().__init__()
        self.class_names = tuple(class_names)
        self.settings = {
            "class_names": list(class_names),
            "widths": list(widths),
            "depths": list(depths),
        }
        self.widths = widths[2], widths[3], widths[4]
        self.backbone = Backbone(widths, depths)
        self.top_down = TopDown(self.widths)
        self.head = Head(
            *(
                [_tower(width, outputs) for width in self.widths]
                for outputs in (4 * BINS, len(class_names))
            )
        )

    def neck(self, pyramid: Pyramid) -> Pyramid:
        mixed: Pyramid = self.top_down(pyramid)
        return mixed


def _tower(width: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(_conv(width, width), nn.Conv2d(width, outputs, 1))
