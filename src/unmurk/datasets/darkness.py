"""Synthetic darkness: what a camera would have recorded of the same scene with far less light."""

from dataclasses import dataclass

import numpy as np

from unmurk.datasets.dice import Array, Dice, NumpyDice
from unmurk.datasets.haze import swell
from unmurk.datasets.jpeg import compress
from unmurk.media.arrays import Pixels, full_scale

_STRIP_PIXELS = 1 << 18


@dataclass(frozen=True)
class ToneCurve:
    """A camera's response: a power law with a straight toe near black and a soft shoulder."""

    gamma: Array
    toe: Array
    shoulder: Array

    @classmethod
    def draw(cls, dice: Dice, count: int) -> "ToneCurve":
        """One curve per photo, from near sRGB to the contrasty ones of consumer cameras."""
        each = (count, 1, 1, 1)
        return cls(
            dice.uniform(1.9, 2.5, each), dice.uniform(0.03, 0.2, each), dice.uniform(0, 1.2, each)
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
    dice: Dice,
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
    curve = ToneCurve.draw(dice, count)
    lost = dice.uniform(*stops, each)

    # Whatever was clipped to white was really brighter, so lamps and windows stay bright.
    clipped = ((clear.mean(axis=1, keepdims=True) - 0.85) / 0.15).clip(0, 1) ** 2
    exposure = clipped * lost * dice.uniform(-0.2, 1, each).clip(0, 1) - lost
    if unevenness:
        exposure = exposure + unevenness * swell(clear, dice, cycles=1)
    white_balance = 1 + 0.025 * dice.normal((count, 3, 1, 1))
    light = curve.to_light(clear) * dice.xp.exp2(exposure) * white_balance
    return _record(light, curve, dice, noise=noise, jpeg=jpeg)


def darken_photo(
    photo: Pixels, seed: list[int], *, stops: tuple[float, float], noise: float = 1.0
) -> Pixels:
    """`darken` for one photo [H,W,3] of any size and depth, evenly lit and not compressed."""
    dark = np.empty_like(photo)
    white, rows = np.float32(full_scale(photo)), max(16, _STRIP_PIXELS // photo.shape[1])
    for top in range(0, len(photo), rows):
        clear = (photo[top : top + rows].transpose(2, 0, 1)[None] / white).clip(0, 1)
        strip = darken(clear, _StripDice(seed, top), stops=stops, noise=noise, unevenness=0, jpeg=0)
        levels = strip[0].transpose(1, 2, 0) * white
        dark[top : top + rows] = levels if photo.dtype.kind == "f" else levels.round()
    return dark


class _StripDice(NumpyDice):
    """Draws the same camera for every strip of a photo, but new noise."""

    def __init__(self, seed: list[int], strip: int) -> None:
        super().__init__(seed)
        self._noise = NumpyDice([*seed, strip + 1])

    def normal(self, shape: tuple[int, ...]) -> Array:
        return super().normal(shape) if shape[2:] == (1, 1) else self._noise.normal(shape)


def _record(light: Array, curve: ToneCurve, dice: Dice, *, noise: Array, jpeg: float) -> Array:
    """Take linear light through a noisy sensor, `curve` and a file, to 8-bit values in 0..1."""
    each = (light.shape[0], 1, 1, 1)
    level = noise * dice.xp.exp2(dice.uniform(-5, 1.5, each))
    shot = dice.xp.exp2(dice.uniform(-16, -12, each))  # Variances, where white is 1.
    read = dice.xp.exp2(dice.uniform(-21, -18, each))
    light = light + level * (shot * light.clip(0, 1) + read) ** 0.5 * _grain(dice, light.shape)
    # Most cameras put black at zero; some crush it and some lift it.
    black = 0.03 * dice.uniform(-0.7, 1, each) ** 7
    pixels = (curve.to_pixels(light) * (1 - black) + black).clip(0, 1)
    if jpeg:
        compressed = compress(pixels, dice.uniform(0.08, 0.65, each), dice)
        pixels = dice.xp.where(dice.uniform(0, 1, each) < jpeg, compressed, pixels)
    return (pixels.clip(0, 1) * 255).round() / 255


def _grain(dice: Dice, shape: tuple[int, ...]) -> Array:
    """Noise of unit variance, which the camera has spread over neighbours and channels."""
    each = (shape[0], 1, 1, 1)
    grain = dice.normal(shape)
    grain = grain + dice.uniform(-0.7, 1.5, each) * grain.mean(axis=1, keepdims=True)
    coarseness = dice.uniform(-0.2, 1.6, each)
    for reach in (1, 2):
        spread = (coarseness - (reach - 1)).clip(0, 0.7)
        for axis in (2, 3):
            neighbours = dice.xp.roll(grain, reach, axis) + dice.xp.roll(grain, -reach, axis)
            grain = grain + spread * neighbours
    return grain / (grain**2).mean(axis=(1, 2, 3), keepdims=True) ** 0.5
