"""Changing how a training picture looks: its colours, the weather and the camera."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from unmurk.datasets.darkness import darken
from unmurk.datasets.haze import add_haze
from unmurk.datasets.jpeg import compress
from unmurk.training.detect.recipe import DetectRecipe
from unmurk.training.random_generator import TorchGenerator

_HAZE_DENSITY = (0.15, 0.8)
_STOPS_LOST = (1.5, 5.5)
_COARSENESS = (0.5, 3.0)  # JPEG qualities from about 75 down to 17


def jitter_colours(picture: Tensor, rng: TorchGenerator, recipe: DetectRecipe) -> Tensor:
    """Random hue, saturation, value and gamma. Hue turns about the grey axis."""
    each = (len(picture), 1, 1, 1)
    grey = picture.mean(1, keepdim=True)
    angle = 2 * math.pi * rng.uniform(-recipe.hue, recipe.hue, each)
    across = (picture.roll(1, dims=1) - picture.roll(-1, dims=1)) / math.sqrt(3)
    chroma = (picture - grey) * angle.cos() + across * angle.sin()
    picture = grey + chroma * (1 + rng.uniform(-recipe.saturation, recipe.saturation, each))
    picture = (picture * (1 + rng.uniform(-recipe.value, recipe.value, each))).clamp(0, 1)
    return picture ** rng.uniform(-recipe.gamma, recipe.gamma, each).exp()


def degrade(
    picture: Tensor,
    depth: Tensor,
    is_daylight: Tensor,
    is_grey: Tensor,
    rng: TorchGenerator,
    recipe: DetectRecipe,
) -> Tensor:
    """Add haze, darkness, monochrome, inversion and compression, each by its chance."""
    count = len(picture)
    each = (count, 1, 1, 1)
    degraded = picture.clone()

    def apply(chance: float, change: Callable[[Tensor], Tensor], first: int) -> None:
        """Work out a costly change for only as many pictures as its chance needs, from `first`."""
        if tried := math.ceil(chance * count):
            rows = torch.arange(first, first + tried, device=picture.device) % count
            is_changed = rng.chance(chance * count / tried, (tried, 1, 1, 1))
            degraded[rows] = torch.where(is_changed, change(rows), degraded[rows])

    def hazed(rows: Tensor) -> Tensor:
        # Haze over a night photo as it is would hide everything.
        lifted = torch.where(is_daylight[rows], picture[rows], picture[rows] ** 0.6)
        hazy: Tensor = add_haze(lifted, depth[rows], rng, _HAZE_DENSITY)
        return hazy

    def darkened(rows: Tensor) -> Tensor:
        dark = darken(picture[rows], rng, stops=_STOPS_LOST)
        return torch.where(is_daylight[rows], dark, picture[rows])

    def compressed(rows: Tensor) -> Tensor:
        coarseness = rng.uniform(*_COARSENESS, (len(rows), 1, 1, 1))
        coded: Tensor = compress(degraded[rows], coarseness, rng).clamp(0, 1)
        return coded

    hazy_count = math.ceil(recipe.haze * count)
    apply(recipe.haze, hazed, first=0)
    apply(recipe.darkness, darkened, first=hazy_count)
    # An infrared camera sees surfaces in other proportions than the eye does.
    response = rng.uniform(0.1, 1, (count, 3, 1, 1))
    grey = (degraded * response).sum(1, keepdim=True) / response.sum(1, keepdim=True)
    is_monochrome = rng.chance(recipe.monochrome, each)
    degraded = torch.where(is_monochrome, grey, degraded)
    is_inverted = (is_monochrome | is_grey) & rng.chance(recipe.inversion, each)
    degraded = torch.where(is_inverted, 1 - degraded, degraded)
    apply(recipe.compression, compressed, first=hazy_count // 2)
    return degraded
