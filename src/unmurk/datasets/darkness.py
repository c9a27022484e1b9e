"""Synthetic darkness: what a camera would have recorded of the same scene with far less light."""

from dataclasses import dataclass

import numpy as np

from unmurk.datasets.haze import swell
from unmurk.datasets.jpeg import compress
from unmurk.datasets.random_generator import Array, NumpyGenerator, RandomGenerator
from unmurk.image.pixels import Pixels, full_scale

_STRIP_PIXELS = 1 << 18


@dataclass(frozen=True)
class ToneCurve:
    """A camera's response: a power law with a straight toe near black and a soft shoulder."""

    gamma: Array
    toe: Array
    shoulder: Array

    @classmethod
    def draw(cls, rng: RandomGenerator, count: int) -> "ToneCurve":
        """One curve per photo, from near sRGB to the contrasty ones of consumer cameras."""
        each = (count, 1, 1, 1)
        return cls(
            rng.uniform(1.9, 2.5, each), rng.uniform(0.03, 0.2, each), rng.uniform(0, 1.2, each)
        )

    def to_light(self, pixels: Array) -> Array:
        straight = pixels / (1 + self.shoulder * (1 - pixels))
        return ((straight + self.toe) ** self.gamma - self._black) / self._span

    def to_pixels(self, light: Array) -> Array:
        straight = (light.clip(0, 1) * self._span + self._black) ** (1 / self.gamma) - self.toe
        return straight * (1 + self.shoulder) / (1 + self.shoulder * straight)

    @property
    def _black(self) -> Array:
        return self.toe**self.gamma

    @property
    def _span(self) -> Array:
        return (1 + self.toe) ** self.gamma - self._black


def darken(
    clear: Array,
    rng: RandomGenerator,
    *,
    stops: tuple[Array, Array] = (1.5, 7.0),
    noise: Array = 1.0,
    unevenness: float = 1.0,
    jpeg: float = 0.5,
) -> Array:
    """Underexpose photos [N,3,H,W] in 0..1, each with a random camera. The result is 8-bit exact.

    `stops` is the range of light lost, `noise` scales the sensor noise, `unevenness` is how far
    the light varies across the frame (in stops), and `jpeg` is the share that gets compressed.
    `stops` and `noise` are numbers, or arrays [N,1,1,1].
    """
    count = clear.shape[0]
    each = (count, 1, 1, 1)
    curve = ToneCurve.draw(rng, count)
    lost = rng.uniform(*stops, each)

    # Whatever was clipped to white was really brighter, so lamps and windows stay bright.
    clipped = ((clear.mean(axis=1, keepdims=True) - 0.85) / 0.15).clip(0, 1) ** 2
    exposure = clipped * lost * rng.uniform(-0.2, 1, each).clip(0, 1) - lost
    if unevenness:
        exposure = exposure + unevenness * swell(clear, rng, cycles=1)
    white_balance = 1 + 0.025 * rng.normal((count, 3, 1, 1))
    light = curve.to_light(clear) * rng.xp.exp2(exposure) * white_balance
    return _record(light, curve, rng, noise=noise, jpeg=jpeg)


def darken_photo(
    photo: Pixels, seed: list[int], *, stops: tuple[float, float], noise: float = 1.0
) -> Pixels:
    """`darken` for one photo [H,W,3] of any size and depth, evenly lit and not compressed."""
    dark = np.empty_like(photo)
    white, rows = np.float32(full_scale(photo)), max(16, _STRIP_PIXELS // photo.shape[1])
    for top in range(0, len(photo), rows):
        clear = (photo[top : top + rows].transpose(2, 0, 1)[None] / white).clip(0, 1)
        strip = darken(
            clear, _StripGenerator(seed, top), stops=stops, noise=noise, unevenness=0, jpeg=0
        )
        levels = strip[0].transpose(1, 2, 0) * white
        dark[top : top + rows] = levels if photo.dtype.kind == "f" else levels.round()
    return dark


class _StripGenerator(NumpyGenerator):
    """Draws the same camera for every strip of a photo, but new noise."""

    def __init__(self, seed: list[int], strip: int) -> None:
        super().__init__(seed)
        self._noise = NumpyGenerator([*seed, strip + 1])

    def normal(self, shape: tuple[int, ...]) -> Array:
        return super().normal(shape) if shape[2:] == (1, 1) else self._noise.normal(shape)


def _record(
    light: Array, curve: ToneCurve, rng: RandomGenerator, *, noise: Array, jpeg: float
) -> Array:
    """Take linear light through a noisy sensor, `curve` and a file, to 8-bit values in 0..1."""
    each = (light.shape[0], 1, 1, 1)
    level = noise * rng.xp.exp2(rng.uniform(-5, 1.5, each))
    shot = rng.xp.exp2(rng.uniform(-16, -12, each))  # Variances, where white is 1.
    read = rng.xp.exp2(rng.uniform(-21, -18, each))
    light = light + level * (shot * light.clip(0, 1) + read) ** 0.5 * _grain(rng, light.shape)
    # Most cameras put black at zero; some crush it and some lift it.
    black = 0.03 * rng.uniform(-0.7, 1, each) ** 7
    pixels = (curve.to_pixels(light) * (1 - black) + black).clip(0, 1)
    if jpeg:
        compressed = compress(pixels, rng.uniform(0.08, 0.65, each), rng)
        pixels = rng.xp.where(rng.uniform(0, 1, each) < jpeg, compressed, pixels)
    return (pixels.clip(0, 1) * 255).round() / 255


def _grain(rng: RandomGenerator, shape: tuple[int, ...]) -> Array:
    """Noise of unit variance, which the camera has spread over neighbours and channels."""
    each = (shape[0], 1, 1, 1)
    grain = rng.normal(shape)
    grain = grain + rng.uniform(-0.7, 1.5, each) * grain.mean(axis=1, keepdims=True)
    coarseness = rng.uniform(-0.2, 1.6, each)
    for reach in (1, 2):
        spread = (coarseness - (reach - 1)).clip(0, 0.7)
        for axis in (2, 3):
            neighbours = rng.xp.roll(grain, reach, axis) + rng.xp.roll(grain, -reach, axis)
            grain = grain + spread * neighbours
    return grain / (grain**2).mean(axis=(1, 2, 3), keepdims=True) ** 0.5
