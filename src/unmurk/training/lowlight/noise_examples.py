"""Crops with noise as phones leave it, and their clean targets, from which a denoiser learns."""

import torch
from torch import Tensor
from torch.nn import functional

from unmurk.datasets.darkness import darken
from unmurk.datasets.jpeg import compress
from unmurk.networks.tone_mapper import FLARE, average, peak, resize
from unmurk.training.random_generator import TorchGenerator

_COMPRESSED_SHARE = 0.75
_CLEAN_SHARE = 0.3  # Without crops that need nothing, a denoiser smooths clean texture too.
# The size of a cell of noise in pixels, and the most that it has of grey and of colour.
_COARSE_NOISE = ((16, 0, 0.6), (8, 0.3, 1), (4, 1, 1.1), (2, 1.3, 0.8))


def _blur(image: Tensor) -> Tensor:
    padded = functional.pad(image, (1, 1, 1, 1), mode="replicate")
    rows = padded[:, :, 1:-1] * 2 + padded[:, :, 2:] + padded[:, :, :-2]
    return (rows[..., 1:-1] * 2 + rows[..., 2:] + rows[..., :-2]) / 16


def _sometimes(most: float, share: float, count: int, rng: TorchGenerator) -> Tensor:
    """For about `share` of the photos a number up to `most`, and 0 for the others."""
    return rng.uniform(most - most / share, most, (count, 1, 1, 1)).relu()


def _coarse_noise(like: Tensor, rng: TorchGenerator) -> Tensor:
    """What a camera's own denoiser leaves: coarse grain, and purple and green blotches."""
    count, _, height, width = like.shape
    noise = like.new_zeros((count, 3, 1, 1))
    for cell, of_grey, of_colour in _COARSE_NOISE:
        size = (height // cell, width // cell)
        drawn = rng.normal((count, 3, *size))
        grey = drawn.mean(1, keepdim=True)
        colour = (drawn - grey) * _sometimes(of_colour, 0.7, count, rng)
        noise = resize(noise, size) + colour + grey * _sometimes(1.7 * of_grey, 0.7, count, rng)
    return resize(noise, (height, width))


def as_phone_shots(photos: Tensor, rng: TorchGenerator) -> tuple[Tensor, Tensor]:
    """Dark crops that are noisy, sharpened and compressed, and what they would be without that."""
    count, each = len(photos), (len(photos), 1, 1, 1)
    # Large photos are soft at the scale of pixels, and shrunken ones are not.
    clean = photos.lerp(_blur(_blur(photos)), _sometimes(1, 0.5, count, rng))
    stops = rng.uniform(1, 6.5, each)
    # A camera that raises its gain to keep a photo from being very dark raises its noise too.
    noise = 1.8 * torch.exp2((4 - stops) / 2.5)
    is_clean = rng.chance(_CLEAN_SHARE, each)
    stops, noise = torch.where(is_clean, 0.7 * stops - 0.7, stops), noise * ~is_clean
    dark = darken(clean, rng, stops=(stops, stops), noise=noise, unevenness=0, jpeg=0)
    level = dark.mean(1, keepdim=True)
    coarse = _sometimes(1, 0.6, count, rng) ** 1.5 * 0.03 * torch.exp2((2 - stops) / 2.5)
    dark = dark + ~is_clean * coarse * (1.1 - level) * _coarse_noise(dark, rng)
    sharpening = _sometimes(1.2, 0.4, count, rng)
    dark, clean = (image + sharpening * (image - _blur(image)) for image in (dark, clean))

    dark = dark.clamp(0, 1)
    coded = round(_COMPRESSED_SHARE * count)
    if coded:
        # A third are off the 8×8 grid, as the blocks of a cropped photo are.
        moved = coded // 3
        dark[:moved] = dark[:moved].roll((3, 5), (2, 3))
        coarseness = torch.where(is_clean, 0.08, rng.uniform(0.2, 0.85, each) ** 2)
        dark[:coded] = compress(dark[:coded], coarseness[:coded], rng)
        dark[:moved] = dark[:moved].roll((-3, -5), (2, 3))
    return (dark.clamp(0, 1) * 255).round() / 255, clean


def brighten_at_random(dark: Tensor, rng: TorchGenerator) -> tuple[Tensor, Tensor]:
    """Crops under a curve such as the tone mapper might choose, and the log of its gain."""
    each = (len(dark), 1, 1, 1)
    level = peak(dark)
    mean = average(level) + FLARE
    gain = (rng.uniform(0.2, 0.65, each) / mean).clamp(1, 40)
    log_gain = gain.log() - rng.uniform(-0.1, 0.45, each) * ((level + FLARE) / mean).log()
    square = level * level
    return dark * (torch.exp(-2 * log_gain) * (1 - square) + square).rsqrt(), log_gain


def in_tones_of(toned: Tensor, clean: Tensor) -> Tensor:
    """`clean` with the tones and colours of the noisy `toned`, by least squares on each crop.

    So a denoiser is taught nothing about exposure or white balance, even by real pairs.
    """
    level = peak(clean)
    level = level - average(level)
    colours = clean - average(clean)
    terms = [torch.ones_like(level), colours, colours * level, level, level * level, level**3]
    basis = torch.cat(terms, 1).flatten(2)
    ridge = 1e-6 * basis.shape[2] * torch.eye(basis.shape[1], device=basis.device)
    weights = torch.linalg.solve_ex(basis @ basis.mT + ridge, basis @ toned.flatten(2).mT).result
    matched: Tensor = weights.mT @ basis
    return matched.view_as(toned).clamp(0, 1)
