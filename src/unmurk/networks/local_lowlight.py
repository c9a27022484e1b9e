"""The default low-light network: local tone mapping, then a denoiser."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from unmurk.networks.denoiser import PyramidDenoiser, UNetDenoiser
from unmurk.networks.lowlight import NOISE_STATISTICS, LowlightOutput, measure_noise
from unmurk.networks.tone_mapper import (
    CURVE_PARTS,
    ToneMapper,
    average,
    make_thumbnail,
    peak,
)


def need_for_light(thumbnail: Tensor) -> Tensor:
    """1 for a photo that is dim or has much in deep shadow, and exactly 0 if well exposed."""
    level = peak(thumbnail)
    shadow = average(((0.25 - level) / 0.15).clamp(0, 1))
    mean = average(level)
    shadowed = (shadow + 0.5 * (0.45 - mean) - 0.15) / 0.15
    dim = (0.35 - average(thumbnail.mean(1, keepdim=True))) / 0.12
    return torch.maximum(shadowed, dim).clamp(0, 1)


def _greyness(thumbnail: Tensor) -> Tensor:
    """1 for a black-and-white photo, such as an infrared camera's, and 0 for one with colour."""
    grey = average(thumbnail.mean(1, keepdim=True)) + 0.002
    return (1.5 - 100 * ((average(peak(thumbnail)) + 0.002) / grey - 1)).clamp(0, 1)


class LocalLowlight(nn.Module):
    """With `spares_bright`, the effect fades to exactly nothing as a photo nears good exposure.

    Its first two global parameters are the caller's to replace: the `denoise` control, which is 1,
    and how far to denoise the smaller copies as well, which is 0.
    """

    task = "lowlight"
    architecture = "local"
    tolerates_bfloat16 = True  # Only the convolutions that estimate noise are rounded.

    def __init__(
        self, *, spares_bright: bool = True, denoiser: Literal["pyramid", "unet"] = "pyramid"
    ) -> None:
        super().__init__()
        self.settings = {"spares_bright": spares_bright, "denoiser": denoiser}
        self.tones = ToneMapper()
        # The large denoiser also runs on smaller copies, where coarse noise looks fine-grained.
        self.halvings = 2 if denoiser == "unet" else 0
        self.size_multiple = 16 << self.halvings
        code = NOISE_STATISTICS + 1
        self.denoiser = (
            UNetDenoiser(code)
            if denoiser == "unet"
            else PyramidDenoiser(code, fine=6, coarse=10, local=True)
        )
        self.smoothing = nn.Identity()  # Video hooks this to smooth the global parameters.

    def forward(self, image: Tensor) -> LowlightOutput:
        thumbnail = make_thumbnail(image)
        need = need_for_light(thumbnail)
        one = need * 0 + 1
        decided = [
            one,
            one * 0,
            need if self.settings["spares_bright"] else one,
            _greyness(thumbnail),
        ]
        decided.append(self.tones.decide(thumbnail))
        decided += map(measure_noise, self._copies(image))
        parameters = self.smoothing(torch.cat(decided, 1))
        sizes = [1, 1, 1, 1, sum(CURVE_PARTS), *[NOISE_STATISTICS] * (1 + self.halvings)]
        control, coarse, need, greyness, curve, *noises = parameters.split(sizes, 1)

        toned, transmission, log_gain = self.tones(image, thumbnail, curve, need)
        amounts = [need, *[need * torch.maximum(coarse, control - 1)] * self.halvings]
        scales = zip(self._copies(toned), self._copies(log_gain), noises, amounts, strict=True)
        change = None
        for copy, gain, noise, amount in reversed(list(scales)):
            given = (
                copy
                if change is None
                else copy + functional.interpolate(change, scale_factor=2, mode="bilinear")
            )
            restored = self.denoise(given, gain, noise, control, amount, 1 - greyness)
            change = restored - copy
        return LowlightOutput(restored, transmission, transmission - image, parameters)

    def _copies(self, planes: Tensor) -> list[Tensor]:
        """`planes` at each size that is denoised, the largest first."""
        copies = [planes]
        for _ in range(self.halvings):
            copies.append(functional.avg_pool2d(copies[-1], 2))
        return copies

    def denoise(
        self,
        toned: Tensor,
        log_gain: Tensor,
        noise: Tensor,
        control: Tensor,
        need: Tensor,
        colour: Tensor,
    ) -> Tensor:
        """Up to 1, `control` scales the correction. Beyond that, it asks for a smoother one."""
        code = torch.cat([noise, 2 * (control - 1).clamp_min(0)], 1)
        amount = need * control.clamp_max(1)
        denoised: Tensor = self.denoiser(
            toned, code, amount, colour, functional.avg_pool2d(log_gain, 2)
        )
        return denoised
