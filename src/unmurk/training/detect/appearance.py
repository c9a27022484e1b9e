"""Changing how a training picture looks: its colours, the weather and the camera."""

import math

import torch
from torch import Tensor

from unmurk.datasets.darkness import darken
from unmurk.datasets.haze import add_haze
from unmurk.training.detect.recipe import DetectRecipe
from unmurk.training.dice import TorchDice

_HAZE_DENSITY = (0.15, 0.8)
_STOPS_LOST = (1.5, 5.5)


def jitter_colours(picture: Tensor, dice: TorchDice, recipe: DetectRecipe) -> Tensor:
    """Random hue, saturation, value and gamma. Hue turns about the grey axis."""
    each = (len(picture), 1, 1, 1)
    grey = picture.mean(1, keepdim=True)
    angle = 2 * math.pi * dice.uniform(-recipe.hue, recipe.hue, each)
    across = (picture.roll(1, dims=1) - picture.roll(-1, dims=1)) / math.sqrt(3)
    chroma = (picture - grey) * angle.cos() + across * angle.sin()
    picture = grey + chroma * (1 + dice.uniform(-recipe.saturation, recipe.saturation, each))
    picture = (picture * (1 + dice.uniform(-recipe.value, recipe.value, each))).clamp(0, 1)
    return picture ** dice.uniform(-recipe.gamma, recipe.gamma, each).exp()


def degrade(
    picture: Tensor, depth: Tensor, is_daylight: Tensor, dice: TorchDice, recipe: DetectRecipe
) -> Tensor:
    """Haze, darkness (only where `is_daylight`) and monochrome, each by its chance."""
    each = (len(picture), 1, 1, 1)
    weather = dice.uniform(0, 1, each)
    degraded = picture
    if recipe.haze:
        # Haze over a night photo as it is would hide everything.
        hazy = add_haze(torch.where(is_daylight, picture, picture**0.6), depth, dice, _HAZE_DENSITY)
        degraded = torch.where(weather < recipe.haze, hazy, degraded)
    if recipe.darkness:
        is_dark = (weather > 1 - recipe.darkness) & is_daylight
        degraded = torch.where(is_dark, darken(picture, dice, stops=_STOPS_LOST), degraded)
    if recipe.monochrome:
        # An infrared camera sees surfaces in other proportions than the eye does.
        response = dice.uniform(0.1, 1, (len(picture), 3, 1, 1))
        grey = (degraded * response).sum(1, keepdim=True) / response.sum(1, keepdim=True)
        degraded = torch.where(dice.chance(recipe.monochrome, each), grey, degraded)
    return degraded
