"""A denoiser that does its thinking at half size and below.

The photo is split into bands of detail. A small U-Net decides, place by place, how much of each
band is noise, and adds a correction of its own.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

FINE, COARSE = 4, 12  # Channels at half size, where each costs most, and below it.
BAND_GAIN = 8.0  # Brings detail, a few hundredths of the range, to the size that layers expect.


def _halve(planes: Tensor) -> Tensor:
    return functional.avg_pool2d(planes, 2)


def _double(planes: Tensor) -> Tensor:
    return functional.interpolate(planes, scale_factor=2, mode="bilinear")


def _layer(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


class PyramidDenoiser(nn.Module):
    def __init__(self, code: int) -> None:
        super().__init__()
        self.steer = nn.Conv2d(code, FINE + COARSE + 1, 1)
        self.down2 = _layer(8, FINE)
        self.down4 = _layer(FINE + 3, COARSE)
        self.down8 = _layer(COARSE + 3, COARSE)
        self.up4 = _layer(COARSE, FINE)
        self.up2 = _layer(FINE, FINE)
        self.head4 = nn.Conv2d(FINE, 4, 1)
        self.head2 = nn.Conv2d(FINE, 9, 1)
        for head in (self.head4, self.head2):
            nn.init.normal_(head.weight, std=0.02)

    def forward(self, image: Tensor, code: Tensor, amount: Tensor, colour: Tensor) -> Tensor:
        """`code` [N,C,1,1] describes the scene.

        An `amount` [N,1,1,1] of 0 changes nothing, and a `colour` of 0 makes only grey changes.
        """
        half = _halve(image)
        quarter = _halve(half)
        eighth = _halve(quarter)
        level = half.mean(1, keepdim=True)
        band1 = functional.pixel_unshuffle(image.mean(1, keepdim=True) - _double(level), 2)
        band2 = half - _double(quarter)
        band4 = quarter - _double(eighth)

        bias2, bias4, speckle = self.steer(code).split((FINE, COARSE, 1), 1)
        detail = torch.cat([band1, band2], 1) * BAND_GAIN
        at2 = torch.relu(self.down2(torch.cat([detail, level], 1)) + bias2)
        at4 = torch.relu(self.down4(torch.cat([_halve(at2), band4 * BAND_GAIN], 1)) + bias4)
        at8 = torch.relu(self.down8(torch.cat([_halve(at4), eighth], 1)))
        at4 = torch.relu(self.up4(at4 + _double(at8)))
        at2 = torch.relu(self.up2(at2 + _double(at4)))

        cut4, add4 = self.head4(at4).split((1, 3), 1)
        cut2, add2, cut1, add1 = self.head2(at2).split((1, 3, 1, 4), 1)
        change4 = add4 / BAND_GAIN - cut4 * band4
        change2 = add2 / BAND_GAIN - cut2 * band2 + _double(change4)
        change2 = change2 * colour + change2.mean(1, keepdim=True) * (1 - colour)
        # The finest band's colour is cut evenly, by `speckle`; only its grey is treated by place.
        speckle = torch.sigmoid(speckle) * amount
        change1 = (add1 / BAND_GAIN - cut1 * band1) * amount + speckle * band1
        smooth = _double(change2 * amount + speckle * half)
        return (1 - speckle) * image + smooth + functional.pixel_shuffle(change1, 2)
