"""DIIE, the low-light paper's network: estimate an increment, divide by the transmission, correct.

The paper gives the layout but not every width. These are chosen to match its 4.7K parameters.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

SLOPE = 0.2  # With three channels, a plain ReLU soon switches a whole layer off.
LEAST_INCREMENT = 1e-3


class DiieOutput(NamedTuple):
    restored: Tensor
    transmission: Tensor
    increment: Tensor


def _conv(inputs: int = 3, outputs: int = 3) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


class ResBlock(nn.Sequential):
    def __init__(self) -> None:
        super().__init__(_conv(), nn.LeakyReLU(SLOPE), _conv())

    def forward(self, features: Tensor) -> Tensor:
        residual: Tensor = super().forward(features)  # type: ignore[no-untyped-call]
        return features + residual


def _block(inputs: int, depth: int, *, bias: float = 0.0) -> nn.Sequential:
    last = _conv()
    assert last.bias is not None
    nn.init.constant_(last.bias, bias)
    return nn.Sequential(_conv(inputs), *(ResBlock() for _ in range(depth)), last)


class TransmissionEstimation(nn.Module):
    """TEM: a U-Net with a pooling-only encoder, which gives the positive increment f."""

    def __init__(self) -> None:
        super().__init__()
        self.skip = _block(3, 3)
        self.t_up = nn.ModuleList(
            nn.Sequential(_block(6, 3), nn.ConvTranspose2d(3, 3, 2, stride=2)) for _ in range(3)
        )
        # The fourth T_UP is already at full size. Its bias starts f near a dark photo's level.
        self.t_up.append(_block(6, 3, bias=-2.5))

    def forward(self, image: Tensor) -> Tensor:
        pyramid = [image]
        for _ in range(3):
            pyramid.append(functional.avg_pool2d(pyramid[-1], 2))
        features = self.skip(pyramid[-1])
        for layer, pooled in zip(self.t_up, reversed(pyramid), strict=True):
            features = layer(torch.cat([features, pooled], 1))
        return torch.sigmoid(features) + LEAST_INCREMENT


class Correction(nn.Module):
    """CM: scale the radiance J by a colour map in 0..1, then subtract the estimated noise."""

    def __init__(self) -> None:
        super().__init__()
        self.colour = _block(6, 1, bias=2.0)
        self.noise = nn.Sequential(_conv(3, 9), nn.LeakyReLU(SLOPE), _conv(9, 3))

    def forward(self, image: Tensor, radiance: Tensor) -> Tensor:
        corrected = radiance * torch.sigmoid(self.colour(torch.cat([image, radiance], 1)))
        noise: Tensor = self.noise(corrected)
        return corrected - noise


class Diie(nn.Module):
    """Algorithm 1 of the paper. Without `correction` the result is J itself, as in its table 4."""

    task = "lowlight"
    architecture = "diie"
    size_multiple = 8

    def __init__(self, *, correction: bool = True) -> None:
        super().__init__()
        self.settings: dict[str, Any] = {"correction": correction}
        self.tem = TransmissionEstimation()
        self.cm = Correction() if correction else None

    def forward(self, image: Tensor, separate: bool = False) -> DiieOutput:
        """With `separate`, no gradient passes from CM back into TEM."""
        increment = self.tem(image)
        transmission = image + increment
        radiance = image / transmission
        restored = radiance
        if self.cm is not None:
            restored = self.cm(image, radiance.detach() if separate else radiance)
        return DiieOutput(restored, transmission, increment)
