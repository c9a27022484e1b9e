"""The global low-light network: measure the photo, divide by a transmission, remove the noise.

The transmission is a curve of each pixel's own value, chosen once for the whole photo. So the
brightening makes no halos, and is the same at any resolution.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from unmurk.networks.denoiser import PyramidDenoiser
from unmurk.networks.tone_mapper import average

STATISTICS = 18
NOISE_STATISTICS = 4  # The last of them.
HIDDEN = 20
CODE = 4  # The global parameters that go to the denoiser.
# The meter's outputs: floor (R, G, B), toe, shoulder, grade (saturation, black, restraint), code.
LEARNT_PARTS = (3, 1, 1, 3, CODE)
MIN_LOG_FLOOR = -4.5  # A gain of 90 already turns three 8-bit levels into mid-grey.
CEILING_SLOPE = 0.2
DIM_LEVEL = 0.33  # A root mean square that few well-exposed photos fall below.
DARK, BRIGHT = 0.72, 0.85  # The brightness range over which the effect fades out.


class LowlightOutput(NamedTuple):
    restored: Tensor
    transmission: Tensor
    increment: Tensor
    scene: Tensor
    """The global parameters, under the name that model files give them."""


def _roughness(image: Tensor, cell: int) -> Tensor:
    """Detail within 2×2 pixels that is mostly noise: on the diagonal, and in colour."""
    red, green = (functional.pixel_unshuffle(image[:, c : c + 1], 2).split(1, 1) for c in (0, 1))
    checks = green[0] + green[3] - green[1] - green[2]
    speckles = red[0] - red[3] - green[0] + green[3]
    detail = functional.avg_pool2d(torch.cat([checks, speckles], 1).abs(), cell)
    return average(torch.log(detail + 5e-4))  # The log lets flat areas count for most.


def measure_noise(image: Tensor) -> Tensor:
    """Statistics [N,4,1,1] of a photo's noise at full and at half size."""
    half = functional.avg_pool2d(image, 2)
    return torch.cat([_roughness(image, 4), _roughness(half, 2)], 1) + 5


def measure(image: Tensor) -> Tensor:
    """Whole-photo statistics [N,18,1,1] of tone, colour and noise, each of about unit size."""
    half = functional.avg_pool2d(image, 2)
    small = functional.avg_pool2d(half, 2)
    grey, peak = small.mean(1, keepdim=True), small.amax(1, keepdim=True)
    levels = [
        average(peak),
        grey.amax((2, 3), keepdim=True),
        functional.avg_pool2d(grey, 2).amin((2, 3), keepdim=True),
        average(grey * grey).sqrt(),
        average(small),
    ]
    # Means of ever steeper curves: a soft, cumulative histogram on a log scale.
    shares = [average(grey / (grey + knee)) for knee in (0.12, 0.03, 0.008, 0.002)]
    shares += [average(torch.exp(grey * -steepness)) for steepness in (8, 60)]
    shares.append(average(grey / (peak + 0.01)))
    tones = [torch.log(torch.cat(levels, 1) + 0.002) + 2, torch.cat(shares, 1) * 4 - 2]
    return torch.cat([*tones, measure_noise(image)], 1)


def _brightest(statistics: Tensor) -> Tensor:
    return torch.exp(statistics[:, 1:2] - 2)


def _need(statistics: Tensor) -> Tensor:
    """How much a photo needs brightening: 1 if dark, falling to exactly 0 if well exposed.

    It is well exposed if little of it lies in deep shadow, something in it is bright, and it is
    not dim all over.
    """
    lit, level = (statistics[:, 7:8] + 2) / 4, torch.exp(statistics[:, 3:4] - 2)
    shadowed = (BRIGHT - lit - 0.25 * _brightest(statistics)) / (BRIGHT - DARK)
    return torch.maximum(shadowed, (DIM_LEVEL - level) / 0.13).clamp(0, 1)


def _greyness(statistics: Tensor) -> Tensor:
    """1 for a black-and-white photo, such as an infrared camera's, and 0 for one with colour."""
    peak, grey = statistics[:, :1].exp(), statistics[:, 4:7].exp().mean(1, keepdim=True)
    return (1.5 - 100 * (peak / grey - 1)).clamp(0, 1)


def _divide(image: Tensor, floor: Tensor, toe: Tensor) -> tuple[Tensor, Tensor]:
    """The radiance J = I / (I + f), and the increment f.

    f vanishes at white, so nothing is clipped. In the shadows it is `floor`, the inverse of the
    gain, and in the deepest of them `toe` times that.
    """
    knee = 0.3 * floor
    numerator, denominator = (floor - floor * image) * (image + knee * toe), image + knee
    scaled = image * denominator  # Spares J a second division.
    return scaled / (scaled + numerator), numerator / denominator


def _grade(
    radiance: Tensor, image: Tensor, shoulder: Tensor, grade: Tensor, colour: Tensor
) -> Tensor:
    """Bend the light tones, then set the saturation and the black point.

    `restraint` draws what is lit back towards how it was, so that lamps keep their detail.
    """
    saturation, black, restraint = grade.split(1, 1)
    bend = (shoulder - restraint - shoulder * radiance) * radiance + restraint * image
    radiance = radiance + radiance * bend
    contrast = 1 + 0.5 * black
    vividness = contrast * (1 + saturation) * colour
    grey = radiance.mean(1, keepdim=True) * (contrast - vividness) - 0.5 * black
    graded: Tensor = radiance * vividness + grey
    return graded


class Lowlight(nn.Module):
    """With `spares_bright`, the effect fades to exactly nothing as a photo nears good exposure.

    In training mode it is always in full, so that every example teaches. With `steady_exposure`,
    the tone curve is chosen blind to noise, which changes with how a picture was coded.
    """

    task = "lowlight"
    architecture = "lowlight"
    size_multiple = 8
    tolerates_bfloat16 = True  # Its convolutions only estimate noise.

    def __init__(self, *, spares_bright: bool = True, steady_exposure: bool = False) -> None:
        super().__init__()
        self.settings: dict[str, Any] = {
            "spares_bright": spares_bright,
            "steady_exposure": steady_exposure,
        }
        self.denoiser = PyramidDenoiser(CODE)
        head = nn.Conv2d(HIDDEN, sum(LEARNT_PARTS), 1)
        head.weight.data *= 0.1
        self.meter = nn.Sequential(
            nn.Conv2d(STATISTICS, HIDDEN, 1),
            nn.SiLU(),
            nn.Conv2d(HIDDEN, HIDDEN, 1),
            nn.SiLU(),
            head,
        )
        self.smoothing = nn.Identity()  # Video hooks this to smooth the global parameters.

    def forward(
        self, image: Tensor, statistics: Tensor | None = None, jitter: Tensor | None = None
    ) -> LowlightOutput:
        """To restore a crop as its whole photo would be, pass that photo's `statistics`.

        `jitter` is added to what the meter sees of them, to regularise it in training.
        """
        statistics = measure(image) if statistics is None else statistics
        parameters = self.smoothing(self._decide(statistics, jitter))
        need, greyness, brightest, *learnt = parameters.split((1, 1, 1, *LEARNT_PARTS), 1)
        floor, toe, shoulder, grade, code = learnt
        colour = 1 - greyness * need
        radiance, increment = _divide(image, torch.exp(floor * need), torch.exp(toe * need))
        graded = _grade(radiance, image, shoulder * need, grade * need, colour)
        restored = self.denoiser(graded, code, need, colour)
        # Whatever was learnt, only the brightest thing in the photo may reach white.
        slope = CEILING_SLOPE * need
        restored = torch.minimum(restored, slope * image + (1 - slope * brightest))
        return LowlightOutput(restored, image + increment, increment, parameters)

    def _decide(self, statistics: Tensor, jitter: Tensor | None) -> Tensor:
        """Turn a photo's statistics into its global parameters."""
        seen = statistics if jitter is None else statistics + jitter
        floor, toe, shoulder, grade, code = self.meter(seen).split(LEARNT_PARTS, 1)
        if self.settings["steady_exposure"]:
            tones, noise = seen.split((STATISTICS - NOISE_STATISTICS, NOISE_STATISTICS), 1)
            curve = self.meter(torch.cat([tones, 0 * noise], 1))
            floor, toe, shoulder, grade, _ = curve.split(LEARNT_PARTS, 1)
        # A gain inverse to the mean level is nearly right, so the meter only has to adjust it.
        floor = 0.1 * floor + floor.mean(1, keepdim=True) + statistics[:, :1] - 2
        need, greyness = _need(statistics), _greyness(statistics)
        if self.training or not self.settings["spares_bright"]:
            need = need.clamp_min(1)
        if self.training:
            greyness = greyness * 0
        parts = [floor.clamp(MIN_LOG_FLOOR, 1), 2 * toe.tanh(), shoulder.tanh(), grade.tanh() / 2]
        return torch.cat([need, greyness, _brightest(statistics), *parts, code], 1)
