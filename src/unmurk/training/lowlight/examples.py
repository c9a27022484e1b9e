"""Training examples: crops of real pairs, and pairs made from single photos."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from unmurk.datasets.darkness import darken
from unmurk.datasets.haze import swell
from unmurk.datasets.pairs import Pair, read_pair
from unmurk.image.operations import resize
from unmurk.media.photos import read_rgb
from unmurk.networks.lowlight import measure
from unmurk.training.bank import PhotoBank
from unmurk.training.random_generator import TorchGenerator

MID_GREY = 0.51  # The mean to aim for, before allowing for what is black. Typically 0.45 after.
LIGHTS_SHARE = 0.015  # Of a photo: with this much of it near white, lights are spared in full.
MAX_BLACK = 0.08
MAX_GAIN = 12.0  # More would put a real night photo's own noise into its reference.


def window(pixels: NDArray[Any], shape: tuple[int, int], seed: int) -> NDArray[Any]:
    """A random part of `pixels` [H,W,C] of that shape. A smaller photo is mirrored to fill it."""
    generator = np.random.default_rng(seed)
    spare = np.subtract(pixels.shape[:2], shape)
    top, left = generator.integers(spare.clip(0) + 1)
    part = pixels[top : top + shape[0], left : left + shape[1]]
    below, right = (-spare).clip(0)
    return np.pad(part, ((0, below), (0, right), (0, 0)), mode="symmetric")


def load_pair(pair: Pair, shape: tuple[int, int], seed: int) -> dict[str, NDArray[Any]]:
    """A window on both photos, as six channels, and the statistics of the whole dark one."""
    dark, reference = read_pair(pair)
    whole = window(dark, (-(-dark.shape[0] // 8) * 8, -(-dark.shape[1] // 8) * 8), seed)
    statistics = measure(torch.from_numpy(whole).permute(2, 0, 1)[None] / 255)[0]
    return {
        "pixels": window(np.dstack([dark, reference]), shape, seed),
        "statistics": statistics.numpy(),
    }


def load_photo(path: Path, side: int, seed: int) -> dict[str, NDArray[Any]]:
    """A square with much of the scene in it. Shrinking also hides the photo's own noise."""
    photo = read_rgb(path)
    scale = side * np.random.default_rng(seed).uniform(1, 1.7) / min(photo.shape[:2])
    height, width = (round(length * scale) for length in photo.shape[:2])
    return {"pixels": window(resize(photo, height, width), (side, side), seed)}


def random_crops(
    bank: PhotoBank, slots: Tensor, shape: tuple[int, int], name: str = "pixels"
) -> Tensor:
    """A crop [N,C,*shape] in 0..1 of each slot's pixels, flipped at random on both axes."""
    pixels = bank[name]
    count = len(slots)

    def places(length: int, side: int) -> Tensor:
        steps = torch.arange(side, device=slots.device)
        start = torch.randint(length - side + 1, (count, 1), device=slots.device)
        is_flipped = torch.rand((count, 1), device=slots.device) < 0.5
        return start + torch.where(is_flipped, side - 1 - steps, steps)

    rows, columns = places(pixels.shape[1], shape[0]), places(pixels.shape[2], shape[1])
    crops = pixels[slots[:, None, None], rows[:, :, None], columns[:, None, :]]
    return crops.permute(0, 3, 1, 2).contiguous() / 255


def noise_like(samples: Tensor, count: int, rng: TorchGenerator) -> Tensor:
    """`count` draws of Gaussian noise with the covariance of `samples` [N,...]."""
    spread = (samples - samples.mean(0)) / len(samples) ** 0.5
    return torch.einsum("cn,n...->c...", rng.normal((count, len(samples))), spread)


def code_as_video(photos: Tensor, chance: float, rng: TorchGenerator) -> Tensor:
    """Some get one colour for each 2×2 pixels, and no rounding after it, as video frames have."""
    if not chance:
        return photos
    grey = photos.mean(1, keepdim=True)
    tint = functional.interpolate(functional.avg_pool2d(photos - grey, 2), scale_factor=2)
    is_video = rng.uniform(0, 1, (len(photos), 1, 1, 1)) < chance
    return torch.where(is_video, (grey + tint).clamp(0, 1), photos)


def expose(photos: Tensor) -> tuple[Tensor, Tensor]:
    """Photos brought to a standard exposure by a curve that clips nothing, and the gain of each.

    What is black counts for less, so that a night sky stays black instead of turning grey.
    """

    def lift(pixels: Tensor, gain: Tensor) -> Tensor:
        return gain * pixels / (1 + (gain - 1) * pixels)

    def mean(pixels: Tensor) -> Tensor:
        return pixels.mean((1, 2, 3), keepdim=True)

    # A lifted black would come up as grey fog.
    black = 0.8 * functional.avg_pool2d(photos.mean(1, keepdim=True), 8).amin((2, 3), keepdim=True)
    black = black.clamp_max(MAX_BLACK) * (1.5 - 5 * mean(photos)).clamp(0, 1)
    photos = ((photos - black) / (1 - black)).clamp_min(0)
    sample = photos[:, :, ::4, ::4]
    grey = sample.mean(1, keepdim=True)
    goal = MID_GREY * mean(grey / (grey + 0.002 + 0.08 * mean(grey)))
    gain = torch.ones_like(goal)
    for _ in range(5):
        shortfall = (goal + 1e-4) / (mean(lift(sample, gain)) + 1e-4)
        gain = (gain * shortfall**1.6).clamp(0.4, MAX_GAIN)
    return lift(photos, gain), gain


def light_as_night(photos: Tensor, rng: TorchGenerator) -> Tensor:
    """Day photos made to look like night: pools of tinted light, lamps, and deep shadow between."""
    each = (len(photos), 1, 1, 1)
    grey = photos.mean(1, keepdim=True)
    pools = swell(photos, rng, cycles=1.5)
    pools = (pools - pools.amax((2, 3), keepdim=True)) * rng.uniform(0, 6, each)
    contrast = (grey + 0.01) ** rng.uniform(0, 1.2, each)
    warmth = (1 - 2 * rng.ramp(3)).view(3, 1, 1) * rng.uniform(-0.6, 0.9, each) ** 3
    tint = warmth + 0.08 * rng.normal((len(photos), 3, 1, 1))
    lit: Tensor = photos * contrast * (pools + tint + rng.uniform(-0.6, 0.2, each)).exp()
    lamps = ((grey - 0.85) / 0.15).clamp(0, 1) ** 2 * rng.chance(0.6, each)
    glow = 0.05 * rng.uniform(-0.8, 1, each) ** 3  # Below 0, it crushes the shadows instead.
    return (lit.lerp(photos, lamps) + glow).clamp(0, 1)


def synthetic_pairs(photos: Tensor, rng: TorchGenerator) -> tuple[Tensor, Tensor]:
    """Dark inputs and their references, from photos that may be bright or already dark."""
    each = (len(photos), 1, 1, 1)
    # Large photos are soft at the scale of pixels, and shrunken ones are not.
    blurred = functional.avg_pool2d(functional.pad(photos, (1, 1, 1, 1), mode="replicate"), 3, 1)
    photos = photos.lerp(blurred, rng.uniform(-2, 1, each).clamp_min(0))
    reference, gain = expose(photos)
    already = 2 * gain.log2().clamp_min(0)  # stops
    least, most = (1.5 - already).clamp_min(0), (6.5 - 1.5 * already).clamp_min(1)
    stops = least.lerp(most, rng.uniform(0, 1, each))
    # A camera that raises its gain to keep a photo from being very dark raises its noise too.
    noise = 1.6 * torch.exp2((4 - stops - already) / 2.5)
    source = torch.where(gain > 1, photos, reference)
    dark = darken(source, rng, stops=(stops, stops), noise=noise, unevenness=0, jpeg=0.7)
    return dark, _spare_lights(reference, dark)


def _spare_lights(reference: Tensor, dark: Tensor) -> Tensor:
    """Where a dark photo has lights in it, brighten it less, and least where it is lit."""
    lights = ((dark.amax(1, keepdim=True) - 0.6) / 0.3).clamp(0, 1).mean((2, 3), keepdim=True)
    restraint = 0.3 * (lights / LIGHTS_SHARE).clamp_max(1)
    return reference - restraint * reference * (reference - dark)
