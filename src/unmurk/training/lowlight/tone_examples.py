"""Thumbnails of dark scenes and their references, from which the tone mapper learns."""

import torch
from torch import Tensor
from torch.nn import functional

from unmurk.datasets.darkness import ToneCurve
from unmurk.datasets.haze import swell
from unmurk.training.lowlight.examples import expose, light_as_night
from unmurk.training.random_generator import TorchGenerator

LIT = (0.45, 0.98)  # The grey levels of what is well lit already.
NIGHT_LEVEL = 0.27  # A photo with a lower mean is taken to be a night scene.
_SKY_SHARE = 0.5  # Of the night scenes.


def _underexpose(photos: Tensor, stops: Tensor, rng: TorchGenerator) -> Tensor:
    curve = ToneCurve.draw(rng, len(photos))
    dark: Tensor = curve.to_pixels(curve.to_light(photos) * torch.exp2(-stops))
    return dark.clamp(0, 1)


def day_pairs(photos: Tensor, rng: TorchGenerator) -> tuple[Tensor, Tensor]:
    """Photos underexposed by a random camera, and the same at a standard exposure."""
    each = (len(photos), 1, 1, 1)
    reference, gain = expose(photos)
    already = 2 * gain.log2().clamp_min(0)
    stops = (1.5 - already).clamp_min(0).lerp((6.5 - already).clamp_min(1), rng.uniform(0, 1, each))
    dark = _underexpose(torch.where(gain > 1, photos, reference), stops, rng)
    black = 0.04 * rng.uniform(-0.7, 1, each) ** 7  # Some cameras crush or lift their blacks.
    return (dark * (1 - black) + black).clamp(0, 1), reference


def night_pairs(photos: Tensor, rng: TorchGenerator) -> tuple[Tensor, Tensor]:
    """Photos lit as by night, and the same with the shadows opened but the sky left dark.

    Photos that are dark already are taken for real nights, and only varied.
    """
    each = (len(photos), 1, 1, 1)
    is_real = photos.mean((1, 2, 3), keepdim=True) < NIGHT_LEVEL
    night = light_as_night(photos, rng)
    height = rng.ramp(photos.shape[2]).view(-1, 1) + 0.15 * swell(photos, rng, cycles=4)
    sky = ((rng.uniform(0.15, 0.6, each) - height) * 30).clamp(0, 1) * rng.chance(_SKY_SHARE, each)
    glow = rng.uniform(0.05, 0.3, each) ** 2 * (1 + height)
    night = night.lerp(glow * (1 + 0.2 * rng.normal((len(photos), 3, 1, 1))).abs(), sky)
    # Something in it is lit, which tells a night scene from one that is merely underexposed.
    brightest = functional.avg_pool2d(night.mean(1, True), 4).amax((2, 3), keepdim=True)
    night = (night * (rng.uniform(0.55, 1.1, each) / (brightest + 0.01)).clamp(1, 3)).clamp_max(1)
    tint = 1 - rng.uniform(-0.3, 0.5, each).relu() * rng.ramp(3).view(3, 1, 1)
    night = torch.where(is_real, (photos * tint) ** rng.uniform(0.9, 1.7, each), night)
    return night, _open_shadows(night, sky * ~is_real)


def _open_shadows(night: Tensor, sky: Tensor) -> Tensor:
    """A gamma curve on brightness alone that exposes the ground well, and keeps black black."""
    level = night.amax(1, keepdim=True)
    darkest = functional.avg_pool2d(level, 8).amin((2, 3), keepdim=True)
    black = (0.75 * darkest).clamp_max(0.08)
    above = ((level - black) / (1 - black)).clamp_min(0)

    def lift(levels: Tensor, power: Tensor) -> Tensor:
        return levels * ((levels + 0.015) / 1.015) ** (power - 1)

    sample, ground = above[..., ::4, ::4], 1 - 0.8 * sky[..., ::4, ::4]
    power = torch.full_like(black, 0.6)
    for _ in range(4):
        mean = (lift(sample, power) * ground).sum((2, 3), True) / ground.sum((2, 3), True)
        power = (power * -0.8 / (mean + 1e-3).clamp_max(0.9).log()).clamp(0.3, 0.8)
    return night * (lift(above, power) / (level + 1e-4))


def lost_lit_contrast(dark: Tensor, toned: Tensor) -> Tensor:
    """The share of its contrast that what was well lit has lost, in each photo [N]."""
    before, after = dark.mean(1), toned.mean(1)
    lit = (before > LIT[0]) & (before < LIT[1])
    both = lit[..., 1:] & lit[..., :-1]
    had, has = ((grey.diff().abs() * both).sum((1, 2)) for grey in (before, after))
    return (had - has).relu() / (had + 0.2)
