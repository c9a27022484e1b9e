"""Attention modules. Each maps features `[N, C, H, W]` to features of the same shape."""

from typing import Literal, TypeAlias

import torch
from torch import Tensor, nn

AttentionKind: TypeAlias = Literal["none", "ema", "se", "ca"]


def _pool_along_each_axis(features: Tensor) -> Tensor:
    """Row means, then column means, as one strip `[N, C, H + W, 1]`."""
    return torch.cat([features.mean(3), features.mean(2)], dim=2).unsqueeze(3)


def _rows_and_columns(strip: Tensor, height: int) -> tuple[Tensor, Tensor]:
    return strip[:, :, :height], strip[:, :, height:].transpose(2, 3)


class EMA(nn.Module):
    """Efficient multi-scale attention (Ouyang et al., 2023). `groups` must divide `channels`."""

    def __init__(self, channels: int, *, groups: int = 8) -> None:
        super().__init__()
        if channels % groups:
            raise ValueError(f"{channels} channels cannot be split into {groups} groups")
        self.width = channels // groups
        self.pointwise = nn.Conv2d(self.width, self.width, 1)
        self.norm = nn.GroupNorm(self.width, self.width)
        self.spatial = nn.Conv2d(self.width, self.width, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        height, width = features.shape[2:]
        grouped = features.reshape(-1, self.width, height, width)
        gates = self.pointwise(_pool_along_each_axis(grouped)).sigmoid()
        rows, columns = _rows_and_columns(gates, height)
        axial = self.norm(grouped * rows * columns)
        local = self.spatial(grouped)
        weights = _weigh_channels(local, by=axial) + _weigh_channels(axial, by=local)
        return (grouped * weights.sigmoid()).reshape(features.shape)


def _weigh_channels(features: Tensor, *, by: Tensor) -> Tensor:
    return (features * by.mean((2, 3), keepdim=True).softmax(1)).sum(1, keepdim=True)


class SqueezeExcitation(nn.Module):
    """Channel attention (Hu et al., 2018)."""

    def __init__(self, channels: int, *, reduction: int = 16) -> None:
        super().__init__()
        hidden = max(1, channels // reduction)
        self.squeeze = nn.Conv2d(channels, hidden, 1)
        self.excite = nn.Conv2d(hidden, channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        summary = self.squeeze(features.mean((2, 3), keepdim=True)).relu()
        gate: Tensor = self.excite(summary).sigmoid()
        return features * gate


class CoordinateAttention(nn.Module):
    """Attention along rows and along columns (Hou et al., 2021)."""

    def __init__(self, channels: int, *, reduction: int = 32) -> None:
        super().__init__()
        hidden = max(8, channels // reduction)
        self.squeeze = nn.Sequential(
            nn.Conv2d(channels, hidden, 1), nn.BatchNorm2d(hidden), nn.Hardswish()
        )
        self.row_gate = nn.Conv2d(hidden, channels, 1)
        self.column_gate = nn.Conv2d(hidden, channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        strip = self.squeeze(_pool_along_each_axis(features))
        rows, columns = _rows_and_columns(strip, features.shape[2])
        gate: Tensor = self.row_gate(rows).sigmoid() * self.column_gate(columns).sigmoid()
        return features * gate


class FadedIn(nn.Module):
    """`module` behind a learnt strength that starts at 0, so that adding it changes nothing."""

    def __init__(self, module: nn.Module, channels: int) -> None:
        super().__init__()
        self.module = module
        self.strength = nn.Parameter(torch.zeros(channels, 1, 1))

    def forward(self, features: Tensor) -> Tensor:
        change: Tensor = self.module(features) - features
        return features + (self.strength * change).to(features.dtype)


def make_attention(kind: AttentionKind, channels: int) -> nn.Module:
    if kind == "none":
        return nn.Identity()
    module = {"ema": EMA, "se": SqueezeExcitation, "ca": CoordinateAttention}[kind]
    return FadedIn(module(channels), channels)
