"""DIIE, the low-light paper's network: estimate an increment, divide by the transmission, correct.

The paper gives the layout but not every width. These are chosen to match its 4.7K parameters.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

SLOPE = 0.2  # With three channels, a plain ReLU soon switches a whole layer off.
INPUT_GAIN = 8.0  # Brings a dark photo's values to the size that layers expect.
MIN_INCREMENT = 1e-3
_PLAIN, _DILATED = ((1, 1),) * 3, ((2, 4), (4, 8), (8, 16))


class DiieOutput(NamedTuple):
    restored: Tensor
    transmission: Tensor
    increment: Tensor


def _conv(inputs: int = 3, outputs: int = 3, *, dilation: int = 1, scale: float = 1) -> nn.Conv2d:
    conv = nn.Conv2d(inputs, outputs, 3, padding=dilation, dilation=dilation)
    for weight in conv.parameters():
        weight.data *= scale
    return conv


def _passing_conv(inputs: int) -> nn.Conv2d:
    """Starts by passing three channels on: so narrow a network never regains one that it lost."""
    conv = _conv(inputs, scale=0.1)
    conv.weight.data[:, :3, 1, 1] += torch.eye(3)
    return conv


def _deconvolution() -> nn.ConvTranspose2d:
    layer = nn.ConvTranspose2d(3, 3, 2, stride=2)
    for weight in layer.parameters():
        weight.data.zero_()
    layer.weight.data += torch.eye(3)[..., None, None]
    return layer


class ResBlock(nn.Module):
    def __init__(self, dilations: tuple[int, int] = (1, 1)) -> None:
        super().__init__()
        self.first = _conv(dilation=dilations[0])
        self.second = _conv(dilation=dilations[1], scale=0.3)

    def forward(self, features: Tensor) -> Tensor:
        residual: Tensor = self.second(functional.leaky_relu(self.first(features), SLOPE))
        return features + residual


def _block(inputs: int, dilations: Sequence[tuple[int, int]] = _PLAIN) -> nn.Sequential:
    return nn.Sequential(_passing_conv(inputs), *map(ResBlock, dilations), _passing_conv(3))


class TransmissionEstimation(nn.Module):
    """TEM: a U-Net with a pooling-only encoder, which gives the positive increment f."""

    def __init__(self, dilated: bool) -> None:
        super().__init__()
        self.skip = _block(3, _DILATED if dilated else _PLAIN)
        self.t_up = nn.ModuleList(nn.Sequential(_block(6), _deconvolution()) for _ in range(3))
        self.t_up.append(_block(6))  # The fourth is already at full size.

    def forward(self, image: Tensor) -> Tensor:
        pyramid = [image * INPUT_GAIN]
        for _ in range(3):
            pyramid.append(functional.avg_pool2d(pyramid[-1], 2))
        features = self.skip(pyramid[-1])
        for layer, pooled in zip(self.t_up, reversed(pyramid), strict=True):
            features = layer(torch.cat([features, pooled], 1))
        return functional.softplus(2 * features - 1) / (2 * INPUT_GAIN) + MIN_INCREMENT


class Correction(nn.Module):
    """CM: scale the radiance J by a colour map in 0..1, then subtract the estimated noise."""

    def __init__(self) -> None:
        super().__init__()
        self.colour = nn.Sequential(_conv(6), ResBlock(), _conv())
        self.noise = nn.Sequential(_conv(3, 9), nn.LeakyReLU(SLOPE), _conv(9, 3, scale=0.1))

    def forward(self, image: Tensor, radiance: Tensor) -> Tensor:
        logits = self.colour(torch.cat([image * INPUT_GAIN, radiance], 1))
        corrected = radiance * torch.sigmoid(logits + 2)  # It starts by changing little.
        noise: Tensor = self.noise(corrected)
        return corrected - noise


class Diie(nn.Module):
    """Algorithm 1 of the paper. Without `correction` the result is J itself, as in its table 4.

    `dilated` spreads the kernels of the skip block's ResBlocks, at no cost, so that they see a
    whole 600×400 photo. The paper wants global features from that block, but names no dilation.
    """

    task = "lowlight"
    architecture = "diie"
    size_multiple = 8

    def __init__(self, *, correction: bool = True, dilated: bool = False) -> None:
        super().__init__()
        self.settings: dict[str, Any] = {"correction": correction, "dilated": dilated}
        self.tem = TransmissionEstimation(dilated)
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
