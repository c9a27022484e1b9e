"""The default low-light network: measure the scene, divide by a transmission, remove the noise.

The transmission is a curve of each pixel's own value, chosen once for the whole photo. So it
cannot make halos, and it does the same at any resolution.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from unmurk.networks.denoiser import PyramidDenoiser

STATISTICS = 16
CODE = 4  # How many numbers the scene passes to the denoiser.
# What `scene` holds: need, floor (R, G, B), slope, bend, black, code.
SCENE_PARTS = (1, 3, 1, 1, 1, CODE)


class LowlightOutput(NamedTuple):
    restored: Tensor
    transmission: Tensor
    increment: Tensor
    scene: Tensor


def _average(planes: Tensor) -> Tensor:
    return planes.mean((2, 3), keepdim=True)


def measure(image: Tensor) -> Tensor:
    """Whole-photo statistics [N,16,1,1] of tone, colour and noise. Nothing here is learnt."""
    cells = functional.pixel_unshuffle(image, 2)
    red, green = cells[:, 0:1] - cells[:, 3:4], cells[:, 4:5] - cells[:, 7:8]
    checks = cells[:, 4:5] + cells[:, 7:8] - cells[:, 5:6] - cells[:, 6:7]
    # Fine detail in colour, or on the diagonal, is mostly noise; the log favours flat areas.
    roughness = functional.avg_pool2d(torch.cat([checks, red - green], 1).abs(), 4)
    noise = _average(torch.log(roughness + 5e-4)) + 5

    small = functional.avg_pool2d(image, 4)
    grey = small.mean(1, keepdim=True)
    peak = small.amax(1, keepdim=True)
    square = grey * grey
    levels = _average(torch.cat([small, peak, square, square * square], 1))
    tones = torch.cat([levels[:, :4], levels[:, 4:5].sqrt(), levels[:, 5:].sqrt().sqrt()], 1)
    brightest = grey.amax((2, 3), keepdim=True)
    # Means of ever steeper curves: a soft, cumulative histogram on a log scale.
    shares = [_average(grey / (grey + knee)) for knee in (0.002, 0.008, 0.03, 0.12)]
    shadows = [_average(torch.exp(grey * -steepness)) for steepness in (40, 160)]
    tint = _average(peak / (grey + 0.01))
    return torch.cat(
        [
            torch.log(torch.cat([tones, brightest], 1) + 0.002) + 2,
            torch.cat([*shares, *shadows, tint], 1) * 4 - 2,
            noise,
        ],
        1,
    )


class Lowlight(nn.Module):
    """With `spares_bright`, the effect fades to exactly nothing as a photo nears good exposure."""

    task = "lowlight"
    architecture = "lowlight"
    size_multiple = 8

    def __init__(self, *, spares_bright: bool = True, hidden: int = 20) -> None:
        super().__init__()
        self.settings: dict[str, Any] = {"spares_bright": spares_bright, "hidden": hidden}
        last = nn.Conv2d(hidden, sum(SCENE_PARTS) - 1, 1)
        nn.init.normal_(last.weight, std=0.01)
        self.meter = nn.Sequential(
            nn.Conv2d(STATISTICS, hidden, 1),
            nn.Softplus(),
            nn.Conv2d(hidden, hidden, 1),
            nn.Softplus(),
            last,
        )
        self.denoiser = PyramidDenoiser(CODE)

    def forward(self, image: Tensor) -> LowlightOutput:
        return self.apply_scene(image, self.decide(measure(image)))

    def decide(self, statistics: Tensor) -> Tensor:
        """Turn a photo's statistics into the few numbers that steer every pixel."""
        floor, slope, bend, black, code = self.meter(statistics).split(SCENE_PARTS[1:], 1)
        floor = floor * 0.2 + floor.mean(1, keepdim=True) + statistics[:, 3:4] - 1.5
        exposure = torch.exp(statistics[:, 3:4] - 2) + 0.5 * torch.exp(statistics[:, 4:5] - 2)
        need = ((0.5 - exposure) * 7).clamp(0, 1)
        if self.training or not self.settings["spares_bright"]:
            need = need * 0 + 1
        return torch.cat([need, floor, slope, bend, black, code], 1)

    def apply_scene(self, image: Tensor, scene: Tensor) -> LowlightOutput:
        need, floor, slope, _, _, code = scene.split(SCENE_PARTS, 1)
        floor = torch.exp(floor * need)
        slope = (1 - floor) * torch.sigmoid(slope)
        transmission = torch.maximum(floor + slope * image, image)
        restored = self.denoiser(image / transmission, code, need)
        return LowlightOutput(restored, transmission, transmission - image, scene)
