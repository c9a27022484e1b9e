"""Training pairs made on the device from clear photos and their depth."""

import torch
from torch import Tensor
from torch.nn import functional

from unmurk.datasets.haze import Weather, draw_weather, swell
from unmurk.datasets.jpeg import compress
from unmurk.training.random_generator import TorchGenerator

# What lies behind thicker fog than this is lost in noise, so the target keeps the rest of the fog.
MIN_RECOVERED = 0.25
# The share, in stops, of a day's dimness that the target keeps.
MOOD = 0.5
NATURAL_SHARE = 0.62
COMPRESS_ONE_IN = 6


def random_views(photos: Tensor, side: int, least_zoom: float, rng: TorchGenerator) -> Tensor:
    """A random, maybe mirrored, part of each uint8 photo [N,C,H,W], as [N,C,side,side] in 0..1."""
    count = len(photos)
    extent = rng.uniform(least_zoom, 1, (count, 2, 1))
    centre = rng.uniform(-1, 1, (count, 2, 1)) * (1 - extent)
    places = centre + extent * (2 * rng.ramp(side) - 1)
    across = places[:, :1] * (1 - 2 * rng.chance(0.5, (count, 1, 1)).float())
    grid = torch.stack(torch.broadcast_tensors(across, places[:, 1:].mT), 3)
    return functional.grid_sample(photos / 255, grid, align_corners=True)


def hazy_pairs(
    clear: Tensor, depth: Tensor, rng: TorchGenerator, clear_share: float
) -> tuple[Tensor, Tensor]:
    """Inputs and their targets. About `clear_share` of the inputs have no haze to remove."""
    each = (len(clear), 1, 1, 1)
    clear, depth = _add_foreground(_vary_look(clear, rng), _vary_depth(depth, rng), rng)
    weather = _any_weather(depth, rng)
    hazy, target = weather.cover(clear), _cleared(clear, weather)

    untouched = rng.chance(clear_share, each)
    hazy, target = (torch.where(untouched, clear, image) for image in (hazy, target))
    noise = rng.uniform(-0.006, 0.006, each).relu() * rng.normal(tuple(hazy.shape))
    hazy = hazy + noise
    if count := len(hazy) // COMPRESS_ONE_IN:
        hazy[:count] = compress(hazy[:count], rng.uniform(0.03, 0.3, (count, 1, 1, 1)), rng)
    hazy = (hazy.clamp(0, 1) * 255).round() / 255
    return hazy, torch.where(untouched, hazy, target)


def vary_fog(hazy: Tensor, rng: TorchGenerator) -> Tensor:
    """Real fog made thicker, and in other light, as windscreens and white balance give it."""
    airlight = functional.avg_pool2d(hazy, 16).amax((2, 3), keepdim=True)
    airlight = airlight.lerp(hazy.mean((2, 3), keepdim=True), 0.4)
    hazy = hazy.lerp(airlight, rng.uniform(-0.8, 0.6, (len(hazy), 1, 1, 1)).relu())
    spread = rng.uniform(-0.04, 0.1, (len(hazy), 1, 1, 1)).relu()
    return (hazy * (1 + spread * rng.normal((len(hazy), 3, 1, 1)))).clamp(0, 1)


def _any_weather(depth: Tensor, rng: TorchGenerator) -> Weather:
    """Thin, even haze as over a city, or natural fog up to the thickest."""
    natural = rng.chance(NATURAL_SHARE, (len(depth), 1, 1, 1))
    density = (0.25 * natural, 0.6 + 0.4 * natural)
    return draw_weather(depth, rng, density, natural)


def _cleared(clear: Tensor, weather: Weather) -> Tensor:
    """What a dehazer should make of `weather.cover(clear)`."""
    dimness = weather.light.mean(1, keepdim=True)
    # Under thick fog the cast is the fog's, and would only deepen as the scene darkens.
    thickness = 1 - weather.transmission.mean((2, 3), keepdim=True)
    left = weather._replace(
        transmission=(weather.transmission / MIN_RECOVERED).clamp(max=1),
        light=weather.light * dimness ** (MOOD - 1),
    )
    cleared: Tensor = left.cover(clear * (dimness / weather.light) ** thickness.square())
    return cleared


def _vary_look(clear: Tensor, rng: TorchGenerator) -> Tensor:
    """Foggy days are often drabber than the photos that people keep."""
    each = (len(clear), 1, 1, 1)
    grey = clear.mean(1, keepdim=True)
    vivid = grey + (clear - grey) * rng.uniform(0.35, 1.6, each).clamp(max=1.1)
    return vivid.clamp(0, 1) ** rng.uniform(0.95, 1.25, each)


def _vary_depth(depth: Tensor, rng: TorchGenerator) -> Tensor:
    """Keep the network from learning the depth estimate's rules in place of the look of haze."""
    share = rng.uniform(-0.6, 1, (len(depth), 1, 1, 1)).relu()
    return depth.lerp((0.5 + swell(depth, rng, cycles=1.5)).clamp(0, 1), share)


def _add_foreground(clear: Tensor, depth: Tensor, rng: TorchGenerator) -> tuple[Tensor, Tensor]:
    """Set the dark shapes of another photo in front of some.

    They stand for poles, trees and roofs: exact, intricate steps in depth, where halos would form.
    """
    each = (len(clear), 1, 1, 1)
    other = clear.roll(1, 0)
    darkness = rng.uniform(0.15, 0.45, each) - functional.avg_pool2d(other.mean(1, True), 3, 1, 1)
    region = swell(depth, rng, cycles=1.5) - 0.1
    cover = (torch.minimum(darkness, region) * 40).clamp(0, 1) * rng.chance(0.3, each)
    return clear.lerp(other, cover), depth * (1 - cover * rng.uniform(0.4, 1, each))
