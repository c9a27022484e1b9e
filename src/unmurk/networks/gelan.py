"""The blocks of YOLOv9's GELAN (Wang et al., 2024)."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class ConvNorm(nn.Module):
    """Convolution, batch normalisation and an activation, by default SiLU.

    With `shortcut` it is a RepConv: a 1×1 branch runs beside the kernel until it is folded in.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: int = 1,
        *,
        stride: int = 1,
        groups: int = 1,
        shortcut: bool = False,
        activation: Callable[[Tensor], Tensor] = F.silu,
    ) -> None:
        super().__init__()
        self.activation = activation
        self.conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
        self.norm = _batch_norm(outputs)
        self.shortcut = nn.Conv2d(inputs, outputs, 1, bias=False) if shortcut else None
        self.shortcut_norm = _batch_norm(outputs) if shortcut else None

    def forward(self, features: Tensor) -> Tensor:
        total = self.norm(self.conv(features))
        if self.shortcut is not None and self.shortcut_norm is not None:
            total = total + self.shortcut_norm(self.shortcut(features))
        return self.activation(total)


def _batch_norm(channels: int) -> nn.BatchNorm2d:
    return nn.BatchNorm2d(channels, eps=1e-3, momentum=0.03)


class Bottleneck(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = ConvNorm(channels, channels, 3, shortcut=True)
        self.second = ConvNorm(channels, channels, 3)
        # Near the identity at first, or gradients explode through so many of these.
        nn.init.constant_(self.second.norm.weight, 0.1)

    def forward(self, features: Tensor) -> Tensor:
        change: Tensor = self.second(self.first(features))
        return features + change


class CrossStage(nn.Module):
    """RepNCSP and the 3×3 convolution after it: half the channels pass three bottlenecks."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        half = channels // 2
        self.enter = ConvNorm(channels, half)
        self.bottlenecks = nn.Sequential(*(Bottleneck(half) for _ in range(3)))
        self.bypass = ConvNorm(channels, half)
        self.merge = ConvNorm(channels, channels)
        self.leave = ConvNorm(channels, channels, 3)

    def forward(self, features: Tensor) -> Tensor:
        halves = [self.bottlenecks(self.enter(features)), self.bypass(features)]
        result: Tensor = self.leave(self.merge(torch.cat(halves, dim=1)))
        return result


class Elan(nn.Module):
    """Layer aggregation: RepNCSPELAN, or with `plain` the ELAN of single convolutions."""

    def __init__(self, inputs: int, outputs: int, *, plain: bool = False) -> None:
        super().__init__()
        self.half_width = half = outputs // 2
        self.enter = ConvNorm(inputs, outputs)
        self.first = ConvNorm(half, half, 3) if plain else CrossStage(half)
        self.second = ConvNorm(half, half, 3) if plain else CrossStage(half)
        self.merge = ConvNorm(2 * outputs, outputs)

    def forward(self, features: Tensor) -> Tensor:
        halves = self.enter(features).split([self.half_width] * 2, dim=1)
        first = self.first(halves[1])
        result: Tensor = self.merge(torch.cat([*halves, first, self.second(first)], dim=1))
        return result


class AConv(nn.Module):
    """Halves the resolution, after a 2×2 mean."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.reduce = ConvNorm(inputs, outputs, 3, stride=2)

    def forward(self, features: Tensor) -> Tensor:
        result: Tensor = self.reduce(F.avg_pool2d(features, 2, stride=1))
        return result


class SppElan(nn.Module):
    """Widens the view with three 5×5 maxima in a row."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.enter = ConvNorm(channels, channels // 2)
        self.merge = ConvNorm(2 * channels, channels)

    def forward(self, features: Tensor) -> Tensor:
        views = [self.enter(features)]
        for _ in range(3):
            views.append(F.max_pool2d(views[-1], 5, stride=1, padding=2))
        result: Tensor = self.merge(torch.cat(views, dim=1))
        return result
