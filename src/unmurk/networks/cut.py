"""The two networks of contrastive unpaired translation (CUT: Park et al., ECCV 2020).

Both take photos [N,3,H,W] in 0..1.
"""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn


class Translated(NamedTuple):
    restored: Tensor


def _initialise(network: nn.Module, gain: float) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.xavier_normal_(layer.weight, gain)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


class BlurDown(nn.Module):
    """Halve the size behind a binomial filter, which unlike a strided layer does not alias."""

    kernel: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        taps = torch.tensor([0.25, 0.5, 0.25])
        kernel = taps.outer(taps).repeat(channels, 1, 1, 1)
        self.register_buffer("kernel", kernel, persistent=False)
        self.channels = channels

    def forward(self, maps: Tensor) -> Tensor:
        padded = nn.functional.pad(maps, (1, 1, 1, 1), mode="reflect")
        return nn.functional.conv2d(padded, self.kernel, stride=2, groups=self.channels)


class ResnetBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            nn.Conv2d(channels, channels, 3, padding=1, padding_mode="reflect"),
            *_norm_relu(channels),
            nn.Conv2d(channels, channels, 3, padding=1, padding_mode="reflect"),
            nn.InstanceNorm2d(channels),
        )

    def forward(self, maps: Tensor) -> Tensor:
        changed: Tensor = maps + self.residual(maps)
        return changed


def _norm_relu(channels: int) -> list[nn.Module]:
    return [nn.InstanceNorm2d(channels), nn.ReLU()]


class ResnetGenerator(nn.Module):
    """Two halvings, `blocks` residual blocks, two doublings. It paints every pixel anew."""

    task = "dehaze"
    architecture = "cut"
    size_multiple = 8

    def __init__(self, *, width: int = 64, blocks: int = 9) -> None:
        super().__init__()
        self.settings = {"width": width, "blocks": blocks}
        self.feature_widths = [3, 2 * width, 4 * width, 4 * width, 4 * width]
        encoded_blocks = (blocks + 1) // 2
        # Each stage ends at one of the layers that PatchNCE samples.
        self.encoder = nn.ModuleList(
            [
                nn.Sequential(
                    nn.Conv2d(3, width, 7, padding=3, padding_mode="reflect"),
                    *_norm_relu(width),
                    nn.Conv2d(width, 2 * width, 3, padding=1),
                ),
                nn.Sequential(
                    *_norm_relu(2 * width),
                    BlurDown(2 * width),
                    nn.Conv2d(2 * width, 4 * width, 3, padding=1),
                ),
                nn.Sequential(*_norm_relu(4 * width), BlurDown(4 * width), ResnetBlock(4 * width)),
                nn.Sequential(*(ResnetBlock(4 * width) for _ in range(1, encoded_blocks))),
            ]
        )
        self.decoder = nn.Sequential(
            *(ResnetBlock(4 * width) for _ in range(encoded_blocks, blocks))
        )
        for inputs, outputs in pairwise([4 * width, 2 * width, width]):
            self.decoder.append(nn.Upsample(scale_factor=2, mode="bilinear"))
            self.decoder.extend([nn.Conv2d(inputs, outputs, 3, padding=1), *_norm_relu(outputs)])
        self.decoder.extend([nn.Conv2d(width, 3, 7, padding=3, padding_mode="reflect"), nn.Tanh()])
        _initialise(self, gain=0.02)

    def encode(self, image: Tensor) -> list[Tensor]:
        """The pixels, both halvings' convolutions, and the first and middle residual blocks."""
        features = [image * 2 - 1]
        for stage in self.encoder:
            features.append(stage(features[-1]))
        return features

    def forward(self, image: Tensor) -> Translated:
        return Translated(self.decoder(self.encode(image)[-1]) * 0.5 + 0.5)


class PatchDiscriminator(nn.Module):
    """PatchGAN: scores [N,1,h,w], one for each patch of about 70 pixels; 1 means real.

    Instance normalisation hides a photo's overall contrast. Without it (`normalised=False`) the
    discriminator can judge a generator that changes little else.
    """

    def __init__(self, *, width: int = 64, normalised: bool = True) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for level, (inputs, outputs) in enumerate(pairwise([3, *(width << n for n in range(4))])):
            self.layers.append(nn.Conv2d(inputs, outputs, 4, 2 if level < 3 else 1, padding=1))
            if normalised and level:
                self.layers.append(nn.InstanceNorm2d(outputs))
            self.layers.append(nn.LeakyReLU(0.2))
        self.layers.append(nn.Conv2d(8 * width, 1, 4, padding=1))
        _initialise(self, gain=0.02 if normalised else 1)

    def forward(self, image: Tensor) -> Tensor:
        scores: Tensor = self.layers(image * 2 - 1)
        return scores
