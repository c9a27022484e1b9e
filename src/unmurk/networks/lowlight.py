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
# What `scene` holds: need, floor (R, G, B), toe, shoulder, colour, code.
SCENE_PARTS = (1, 3, 1, 1, 1, CODE)
LEAST_LOG_FLOOR = -4.5  # A gain of 90 already turns three 8-bit levels into mid-grey.
DARK, BRIGHT = 0.38, 0.49  # The brightness range over which the effect fades out.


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


def need_of(statistics: Tensor) -> Tensor:
    """How much a photo needs brightening: 1 if dark, falling to exactly 0 if well exposed."""
    peak, _, lights, brightest = torch.exp(statistics[:, 3:7] - 2).split(1, 1)
    brightness = 0.5 * peak + 0.3 * lights + 0.2 * brightest
    return ((BRIGHT - brightness) / (BRIGHT - DARK)).clamp(0, 1)


class Lowlight(nn.Module):
    """With `spares_bright`, the effect fades to exactly nothing as a photo nears good exposure.

    In training mode it is always in full, so that every example teaches.
    """

    task = "lowlight"
    architecture = "lowlight"
    size_multiple = 8

    def __init__(
        self, *, spares_bright: bool = True, hidden: int = 20, fine: int = 8, coarse: int = 8
    ) -> None:
        super().__init__()
        self.settings: dict[str, Any] = {
            "spares_bright": spares_bright,
            "hidden": hidden,
            "fine": fine,
            "coarse": coarse,
        }
        last = nn.Conv2d(hidden, sum(SCENE_PARTS) - 1, 1)
        last.weight.data *= 0.1
        self.meter = nn.Sequential(
            nn.Conv2d(STATISTICS, hidden, 1),
            nn.SiLU(),
            nn.Conv2d(hidden, hidden, 1),
            nn.SiLU(),
            last,
        )
        self.denoiser = PyramidDenoiser(CODE, fine, coarse)

    def forward(self, image: Tensor, statistics: Tensor | None = None) -> LowlightOutput:
        """To restore a crop as its whole photo would be, pass that photo's `statistics`."""
        scene = self._decide(measure(image) if statistics is None else statistics)
        need, floor, toe, shoulder, colour, code = scene.split(SCENE_PARTS, 1)

        # The increment vanishes at white, so lamps and windows keep their detail. At black it is
        # the inverse of the gain; `toe` makes that gain differ in the deepest shadows.
        floor = torch.exp(floor * need)
        knee = 0.3 * floor
        shadow = (image + knee * torch.exp(toe * need)) / (image + knee)
        increment = (1 - image) * floor * shadow
        transmission = image + increment
        radiance = image / transmission

        radiance = radiance + shoulder * need * radiance * radiance * (1 - radiance)
        radiance = radiance + colour * need * (radiance - radiance.mean(1, keepdim=True))
        return LowlightOutput(self.denoiser(radiance, code, need), transmission, increment, scene)

    def _decide(self, statistics: Tensor) -> Tensor:
        """Turn a photo's statistics into the few numbers that steer every pixel."""
        floor, toe, shoulder, colour, code = self.meter(statistics).split(SCENE_PARTS[1:], 1)
        # A gain inverse to the mean level is nearly right, so the meter only has to adjust it.
        floor = 0.1 * floor + floor.mean(1, keepdim=True) + statistics[:, 3:4] - 2
        need = need_of(statistics)
        if self.training or not self.settings["spares_bright"]:
            need = need.clamp_min(1)
        bounded = [
            floor.clamp(LEAST_LOG_FLOOR, 1),
            2 * toe.tanh(),
            shoulder.tanh(),
            colour.tanh() / 2,
        ]
        return torch.cat([need, *bounded, code], 1)
