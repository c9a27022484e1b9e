"""The two denoisers of the low-light networks. Both convolve only at half size and below."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

BAND_GAIN = 8.0  # Brings detail, a few hundredths of the range, to the size that layers expect.


def _halve(planes: Tensor) -> Tensor:
    return functional.avg_pool2d(planes, 2)


def _double(planes: Tensor) -> Tensor:
    return functional.interpolate(planes, scale_factor=2, mode="bilinear")


def _joined(parts: list[Tensor]) -> Tensor:
    """The parts' channels together, in the layout in which training's convolutions are fastest."""
    joined = torch.cat(parts, 1)
    return joined.contiguous(memory_format=torch.channels_last)


def _layer(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


class PyramidDenoiser(nn.Module):
    """Splits the photo into bands of detail. A small U-Net decides how much of each is noise.

    `fine` and `coarse` are the channels at half size, where each costs most, and below it.
    With `local`, it is also told the gain at each place, and removes larger colour blotches.
    """

    def __init__(self, code: int, *, fine: int = 4, coarse: int = 12, local: bool = False) -> None:
        super().__init__()
        self.widths = fine, coarse
        self.steer = nn.Conv2d(code, fine + coarse + 1, 1)
        self.down2 = _layer(8 + local, fine)
        self.down4 = _layer(fine + 3, coarse)
        self.down8 = _layer(coarse + 3, coarse)
        self.up4 = _layer(coarse, fine)
        self.up2 = _layer(fine, fine)
        self.head4 = nn.Conv2d(fine, 4, 1)
        self.head2 = nn.Conv2d(fine, 9, 1)
        self.head8 = nn.Conv2d(coarse, 1, 1) if local else None
        for head in (self.head4, self.head2):
            nn.init.normal_(head.weight, std=0.02)

    def forward(
        self,
        image: Tensor,
        code: Tensor,
        amount: Tensor,
        colour: Tensor,
        log_gain: Tensor | None = None,
    ) -> Tensor:
        """`code` [N,C,1,1] describes the photo's noise, and `log_gain` is at half size.

        An `amount` [N,1,1,1] of 0 changes nothing, and a `colour` of 0 makes only grey changes.
        """
        half = _halve(image)
        quarter = _halve(half)
        eighth = _halve(quarter)
        level = half.mean(1, keepdim=True)
        band1 = functional.pixel_unshuffle(image.mean(1, keepdim=True) - _double(level), 2)
        band2 = half - _double(quarter)
        band4 = quarter - _double(eighth)

        bias2, bias4, speckle = self.steer(code).split((*self.widths, 1), 1)
        cues = [torch.cat([band1, band2], 1) * BAND_GAIN, level]
        broad = eighth
        if log_gain is not None:
            cues.append(log_gain * 0.5)
            band8 = eighth - _double(_halve(eighth))
            broad = band8 * BAND_GAIN
        at2 = torch.relu(self.down2(_joined(cues)) + bias2)
        at4 = torch.relu(self.down4(_joined([_halve(at2), band4 * BAND_GAIN])) + bias4)
        at8 = torch.relu(self.down8(_joined([_halve(at4), broad])))
        at4 = torch.relu(self.up4(at4 + _double(at8)))
        at2 = torch.relu(self.up2(at2 + _double(at4)))

        cut4, add4 = self.head4(at4).contiguous().split((1, 3), 1)
        cut2, add2, cut1, add1 = self.head2(at2).contiguous().split((1, 3, 1, 4), 1)
        change4 = add4 / BAND_GAIN - cut4 * band4
        if self.head8 is not None:
            blotches = band8 - band8.mean(1, keepdim=True)
            change4 = change4 - _double(torch.sigmoid(self.head8(at8) - 1) * blotches)
        change2 = add2 / BAND_GAIN - cut2 * band2 + _double(change4)
        change2 = change2 * colour + change2.mean(1, keepdim=True) * (1 - colour)
        # The finest band's colour is cut evenly, by `speckle`; only its grey is treated by place.
        speckle = torch.sigmoid(speckle) * amount
        change1 = (add1 / BAND_GAIN - cut1 * band1) * amount + speckle * band1
        smooth = _double(change2 * amount + speckle * half)
        return (1 - speckle) * image + smooth + functional.pixel_shuffle(change1, 2)


class UNetDenoiser(nn.Module):
    """A far larger U-Net that estimates the noise itself. It is called like `PyramidDenoiser`.

    `widths` are the channels at half size and at each further halving.
    """

    def __init__(self, code: int, widths: Sequence[int] = (24, 40, 56, 64)) -> None:
        super().__init__()
        self.widths = tuple(widths)
        self.steer = nn.Conv2d(code, sum(widths), 1)
        self.first = _layer(16, widths[0])
        self.down = nn.ModuleList(nn.Conv2d(a, b, 2, 2) for a, b in pairwise(widths))
        self.encoder = nn.ModuleList(_layer(width, width) for width in widths)
        self.up = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairwise(widths))
        self.decoder = nn.ModuleList(_layer(width, width) for width in widths)
        self.head = _layer(widths[0], 12)
        self.bypass = nn.Conv2d(16, 12, 1, bias=False)
        for head in (self.head, self.bypass):
            nn.init.normal_(head.weight, std=0.005)

    def forward(
        self, image: Tensor, code: Tensor, amount: Tensor, colour: Tensor, log_gain: Tensor
    ) -> Tensor:
        smooth = _double(_halve(_halve(image)))
        detail = functional.pixel_unshuffle(image - functional.interpolate(smooth, None, 2), 2)
        cues = _joined([detail * BAND_GAIN, smooth * 2 - 0.8, log_gain * 0.5])
        biases = self.steer(code).split(self.widths, 1)
        levels: list[Tensor] = []
        for enter, encode, bias in zip([self.first, *self.down], self.encoder, biases, strict=True):
            maps = enter(levels[-1] if levels else cues) + bias
            levels.append(maps + encode(torch.relu(maps)))
        maps = levels.pop()
        for index in reversed(range(len(self.decoder))):
            maps = maps + self.decoder[index](torch.relu(maps))
            if levels:
                maps = levels.pop() + _double(self.up[index - 1](maps))
        noise = self.head(torch.relu(maps)) + self.bypass(cues)
        change = functional.pixel_shuffle(noise.to(image.dtype).contiguous(), 2) / BAND_GAIN
        return image + (change * colour + change.mean(1, keepdim=True) * (1 - colour)) * amount
