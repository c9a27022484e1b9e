"""Synthetic haze by the scattering model, I = J·t + A·(1 − t) with t = exp(−β·depth).

Written once for NumPy and PyTorch: photos are [N,3,H,W] in 0..1, depths [N,1,H,W] from 0 (near) to
1 (far), and every photo gets its own weather.
"""

import math
from typing import NamedTuple

import numpy as np

from unmurk.datasets.random_generator import Array, RandomGenerator
from unmurk.image.operations import resize, shrink
from unmurk.image.pixels import Pixels, full_scale
from unmurk.restoration.filters import Map

# Optical depth, β·depth, of the far ground at densities 0 and 1.
THINNEST, THICKEST = 0.25, 6.0
# The nearest point stays visible, however thick the fog.
MAX_NEAR_DEPTH = 1.5
DEFAULT_DENSITY = (0.3, 0.9)
NATURAL_SHARE = 0.75
LAMP_SHARE = 0.3
WEATHER_SIDE = 2048  # The fields of a larger photo are drawn at this size and enlarged.


class Weather(NamedTuple):
    """Fields that broadcast against the photos."""

    transmission: Array
    airlight: Array
    light: Array  # the dimness and colour of the day, which fall on scene and haze alike
    glare: Array  # around headlights and the sun, which are brighter than the airlight

    def cover(self, clear: Array) -> Array:
        veiled = self.airlight + (clear - self.airlight) * self.transmission
        return 1 - (1 - veiled * self.light).clip(0, 1) * (1 - self.glare)


def add_haze(
    clear: Array, depth: Array, rng: RandomGenerator, density: tuple[float, float] = DEFAULT_DENSITY
) -> Array:
    """Haze each photo, at a density drawn from the range: 0 is a faint veil, 1 is thick fog."""
    return draw_weather(depth, rng, density, _draw_natural(depth, rng)).cover(clear)


def haze_photo(
    photo: Pixels,
    depth: Map,
    rng: RandomGenerator,
    density: tuple[float, float] = DEFAULT_DENSITY,
    *,
    plain: bool = False,
) -> Pixels:
    """`add_haze` for one photo [H,W,3] of any size and dtype, and its depth at any size."""
    depth = shrink(depth, WEATHER_SIDE)[None, None]
    weather = draw_weather(depth, rng, density, _draw_natural(depth, rng) & (not plain))
    hazy, white = np.empty_like(photo), np.float32(full_scale(photo))
    for channel in range(3):  # One at a time, to save memory.
        planes = (np.broadcast_to(field[0], (3, *field.shape[2:]))[channel] for field in weather)
        sized = (plane if plane.size == 1 else resize(plane, *photo.shape[:2]) for plane in planes)
        levels = Weather(*sized).cover(photo[..., channel] / white) * white
        hazy[..., channel] = levels if photo.dtype.kind == "f" else levels.round()
    return hazy


def _draw_natural(like: Array, rng: RandomGenerator) -> Array:
    return rng.uniform(0, 1, (like.shape[0], 1, 1, 1)) < NATURAL_SHARE


def draw_weather(
    depth: Array, rng: RandomGenerator, density: tuple[Array, Array], natural: Array
) -> Weather:
    """Draw each photo's weather.

    Where `natural` [N,1,1,1] is true it is patchy, tinted and often dim, as fog on a road is.
    Elsewhere it is the textbook kind: even, grey and bright.
    """
    xp = rng.xp
    each = (depth.shape[0], 1, 1, 1)
    each_channel = (depth.shape[0], 3, 1, 1)

    far = THINNEST * xp.exp(rng.uniform(*density, each) * math.log(THICKEST / THINNEST))
    nearness = rng.uniform(0, 1, each)
    near = far * xp.where(natural, 0.02 + 0.7 * nearness**3, 0.25 + 0.6 * nearness)
    near = MAX_NEAR_DEPTH * xp.tanh(near / MAX_NEAR_DEPTH)
    distance = depth.clip(1e-4, 1) ** rng.uniform(0.8, 1.8, each)
    # Outdoors the horizon is many times farther than the middle distance, and the sky is all fog.
    distance = distance + natural * rng.uniform(-1, 4, each).clip(0, 4) * distance**4
    patches = 1 + natural * rng.uniform(0.2, 0.8, each) ** 2 * swell(depth, rng, cycles=1.5)
    transmission = xp.exp(-(near + (far - near) * distance) * patches)

    # Fog is lit from above, and brighter towards the sun.
    height = 0.5 - rng.ramp(depth.shape[2]).reshape(1, 1, -1, 1)
    glow = rng.uniform(-0.05, 0.3, each) * height
    glow = glow + rng.uniform(0.15, 0.55, each) ** 2 * swell(depth, rng, cycles=0.7)
    tint = _tint(rng, each_channel, 0.03)
    airlight = (rng.uniform(0.78, 1.0, each) * xp.exp(natural * (glow + tint))).clip(0, 1)

    dimness = rng.uniform(-0.4, 0.75, each).clip(0, 1)
    cast = _tint(rng, each_channel, 0.2) * rng.uniform(0, 1, each) ** 3
    light = xp.exp(natural * (cast - dimness))
    has_lamps = natural & (rng.uniform(0, 1, each) < LAMP_SHARE)
    return Weather(transmission, airlight, light, _glare(depth, rng) * has_lamps)


def _glare(like: Array, rng: RandomGenerator) -> Array:
    """A few soft spots of light, from white to red."""
    count, _, height, width = like.shape
    lamps = (count, 1, 3, 1)
    radius = rng.uniform(0.08, 0.33, lamps) ** 2

    def bell(length: int) -> Array:
        return rng.xp.exp(
            -(((rng.ramp(length) - rng.uniform(0, 1, lamps)) / radius) ** 2).clip(0, 30)
        )

    glow = (bell(height) * rng.uniform(0.2, 1.3, lamps)).swapaxes(2, 3) @ bell(width)
    warmth = rng.uniform(0, 1, (count, 1, 1, 1)) ** 2
    return (glow * (1 - warmth * rng.ramp(3).reshape(1, 3, 1, 1) ** 0.5)).clip(0, 1)


def _tint(rng: RandomGenerator, shape: tuple[int, ...], spread: float) -> Array:
    """Log gains per channel, mostly along the axis from dust's amber to dusk's blue."""
    red_to_blue = (2 * rng.ramp(3) - 1).reshape(1, 3, 1, 1)
    return spread * (rng.normal((shape[0], 1, 1, 1)) * red_to_blue + 0.5 * rng.normal(shape))


def swell(like: Array, rng: RandomGenerator, cycles: float) -> Array:
    """A smooth random field within ±1, with up to `cycles` waves across the photo."""
    count, _, height, width = like.shape
    waves = 3

    def along(length: int) -> Array:
        frequency = rng.uniform(0, cycles, (count, 1, waves, 1))
        phase = rng.uniform(0, 1, (count, 1, waves, 1))
        return rng.xp.sin(2 * math.pi * (frequency * rng.ramp(length) + phase))

    return along(height).swapaxes(2, 3) @ along(width) / waves
