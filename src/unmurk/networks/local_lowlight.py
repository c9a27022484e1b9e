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

    Its first global parameter is the caller's `denoise` control: 1 unless it is replaced.
    """

    task = "lowlight"
    architecture = "local"
    size_multiple = 16
    tolerates_bfloat16 = True  # Only the convolutions that estimate noise are rounded.

    def __init__(
        self, *, spares_bright: bool = True, denoiser: Literal["pyramid", "unet"] = "pyramid"
    ) -> None:
        super().__init__()
        self.settings = {"spares_bright": spares_bright, "denoiser": denoiser}
        self.tones = ToneMapper()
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
        decided = [one, need if self.settings["spares_bright"] else one, _greyness(thumbnail)]
        decided += [measure_noise(image), self.tones.decide(thumbnail)]
        parameters = self.smoothing(torch.cat(decided, 1))
        sizes = (1, 1, 1, NOISE_STATISTICS, sum(CURVE_PARTS))
        denoise, need, greyness, noise, curve = parameters.split(sizes, 1)

        toned, transmission, log_gain = self.tones(image, thumbnail, curve, need)
        restored = self.denoise(toned, log_gain, noise, denoise, need, 1 - greyness)
        return LowlightOutput(restored, transmission, transmission - image, parameters)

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
