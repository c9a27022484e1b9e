"""The shipped dehazer: decide on a thumbnail, invert the scattering model on the photo.

Haze turns a scene J into I = J·t + A·(1 − t). A small U-Net looks at a thumbnail of fixed size, so
its decisions and its cost are the same for every photo size. It gives the airlight A as a smooth
field, and the transmission as t = a·I + b with smooth a and b: as in the guided filter, t then has
the photo's own edges. No layer writes pixels, so the network cannot invent content.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

CELL = 4  # thumbnail pixels to one side of a cell of the finest map
CUES = 11
SLOPE = 0.1
THICK_FOG = 0.45  # the transmission below which colour is always partly muted


class Dehazed(NamedTuple):
    restored: Tensor
    transmission: Tensor
    scene: Tensor
    """The global parameters, under the name that model files give them."""


class _ClampThatRecovers(torch.autograd.Function):
    """A clamp whose gradient can pull a value back into range, but never push it further out."""

    @staticmethod
    def forward(context: Any, values: Tensor, low: float, high: float) -> Tensor:
        clamped = values.clamp(low, high)
        context.save_for_backward(values - clamped)
        return clamped

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        (excess,), (gradient,) = context.saved_tensors, gradients
        return gradient * (excess * gradient >= 0), None, None


def _convolve(inputs: int, outputs: int, kernel: int = 3) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)
    nn.init.kaiming_normal_(layer.weight, SLOPE)
    return nn.Sequential(layer, nn.LeakyReLU(SLOPE))


def _head(inputs: int, outputs: int, kernel: int = 1) -> nn.Conv2d:
    """A layer that starts out silent."""
    layer = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def _resize(maps: Tensor, size: Any) -> Tensor:
    return functional.interpolate(maps, size=size, mode="bilinear", align_corners=False)


def _summarise(maps: Tensor) -> Tensor:
    return torch.cat([maps.mean((2, 3), keepdim=True), maps.amax((2, 3), keepdim=True)], 1)


def _haze_cues(image: Tensor, side: int) -> Tensor:
    """Each cell's mean, darkest and brightest colour, its dark channel and its contrast."""
    thumbnail = _resize(image, (side, side))
    mean = functional.avg_pool2d(thumbnail, CELL)
    brightest = functional.max_pool2d(thumbnail, CELL)
    darkest = 1 - functional.max_pool2d(1 - thumbnail, CELL)
    # The roots spread out the small values, which are the ones that tell haze from none.
    dark_channel = (darkest.amin(1, keepdim=True).clamp(min=0) + 0.01).sqrt()
    contrast = ((brightest - darkest).mean(1, keepdim=True) + 0.002).sqrt()
    return torch.cat([mean, darkest, brightest, dark_channel, contrast * 2], 1) * 3 - 1.5


class Dehazer(nn.Module):
    """`widths` are the channels of the U-Net's levels, finest first, and `thumbnail` its side."""

    task = "dehaze"
    architecture = "dehazer"
    size_multiple = 1

    def __init__(
        self,
        *,
        widths: tuple[int, ...] = (16, 32, 48, 64),
        scene_width: int = 24,
        least_transmission: float = 0.15,
        thumbnail: int = 256,
    ) -> None:
        super().__init__()
        self.settings = {
            "widths": list(widths),
            "scene_width": scene_width,
            "least_transmission": least_transmission,
            "thumbnail": thumbnail,
        }
        self.least_transmission, self.thumbnail = least_transmission, thumbnail
        self.feature_widths = [CUES, *widths]
        self.encoder = nn.ModuleList(
            nn.Sequential(_convolve(inputs, outputs), _convolve(outputs, outputs))
            for inputs, outputs in pairwise(self.feature_widths)
        )
        self.judge = nn.Sequential(
            _convolve(2 * sum(self.feature_widths), 96, 1), nn.Conv2d(96, scene_width, 1)
        )
        self.smoothing = nn.Identity()  # Video hooks this to smooth the global parameters.
        self.advise = nn.ModuleList(_head(scene_width, width) for width in widths)
        self.decoder = nn.ModuleList(_convolve(width, width) for width in widths)
        self.narrow = nn.ModuleList(nn.Conv2d(wide, narrow, 1) for narrow, wide in pairwise(widths))
        self.guide = _head(widths[0], 4)
        self.broad = _head(widths[-2], 2)
        self.lighting = _head(scene_width, 5)

    def encode(self, image: Tensor) -> list[Tensor]:
        """The cues and each level's features, finest first. PatchNCE compares these."""
        features = [_haze_cues(image, self.thumbnail)]
        if self.training:  # Convolution and enlarging are much faster in this layout.
            features[0] = features[0].contiguous(memory_format=torch.channels_last)
        for level, block in enumerate(self.encoder):
            features.append(block(functional.avg_pool2d(features[-1], 2) if level else features[0]))
        return features

    def forward(self, image: Tensor, stride: int = 1) -> Dehazed:
        """`image` is [N,3,H,W] in 0..1. While training, `restored` may leave that range.

        A `stride` gives only every so many rows and columns, which is enough for a loss.
        """
        features = self.encode(image)
        summary = torch.cat([_summarise(maps) for maps in features], 1)
        parameters = self.smoothing(self.judge(summary))
        decoded = self._decode(features[1:], parameters)
        lighting = self.lighting(parameters) * 0.25
        clamp = _ClampThatRecovers.apply if self.training else torch.clamp

        guide = self.guide(decoded[0]) * 0.25
        broad = _resize(self.broad(decoded[-2]), (self.thumbnail // CELL,) * 2)
        offset = guide[:, 3:] + lighting[:, 4:] + 0.8
        muting = clamp(broad[:, 1:] * 0.25, 0.0, 1.0)
        maps = torch.cat([guide[:, :3], offset, broad[:, :1] * 0.1, muting], 1).contiguous()
        if stride > 1:
            image = image[..., ::stride, ::stride].contiguous()
        maps = _resize(maps, image.shape[2:])
        slope, offset, glow, muting = maps[:, :3], maps[:, 3:4], maps[:, 4:5], maps[:, 5:]

        transmission = (slope * (image - 0.5)).mean(1, keepdim=True) * 3 + offset
        transmission = clamp(transmission, self.least_transmission, 1.0)
        # The airlight's brightness varies over the photo. Its colour may not, or it could paint.
        signal = image - (lighting[:, :3] + 0.8) - glow
        radiance = image + signal * (1 / transmission - 1)
        # In thick fog, colour is mostly a cast and compression blocks. There the photo keeps some
        # of the hue and saturation that it has, and takes only its new brightness.
        muting = torch.maximum(muting, (THICK_FOG - transmission) * 2)
        brightening = (radiance.mean(1, keepdim=True) + 0.02) / (image.mean(1, keepdim=True) + 0.02)
        radiance = radiance + ((image + 0.02) * brightening - 0.02 - radiance) * muting
        # Haze is brighter than what it hides, so a dim photo would turn dark without a gain.
        restored = radiance * lighting[:, 3:4].exp()
        return Dehazed(
            restored if self.training else restored.clamp(0, 1), transmission, parameters
        )

    def _decode(self, features: list[Tensor], parameters: Tensor) -> list[Tensor]:
        decoded: list[Tensor] = []
        for level in reversed(range(len(features))):
            maps = features[level] + self.advise[level](parameters)
            if decoded:
                coarser = self.narrow[level](decoded[0])
                maps = maps + functional.interpolate(coarser, scale_factor=2, mode="bilinear")
            decoded.insert(0, self.decoder[level](maps))
        return decoded
