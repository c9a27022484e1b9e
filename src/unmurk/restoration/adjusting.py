"""Adjusting exposure, shadows and white balance after the models have run, in one pass."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unmurk import compiler
from unmurk.compiler import Roots, clip, combine, constant, lerp, power
from unmurk.image import conversion
from unmurk.image.formats import Format, Picture, arrays_of, checked_size, format_of
from unmurk.image.pixels import Rgb8

_GAMMA = 2.2
_MAX_GAIN, _MAX_HIGHLIGHT = 1.6, 1.1
_MAX_LIFT, _LIFT_POWER = 1.5, 3  # The curve keeps the order of tones while the lift is below 4.
_KEPT_SHARE = 0.92  # Of a dim foreground's brightness. More would flatten what was cleared.
_DIM, _LIT = 90 / 255, 120 / 255  # Between these levels, a foreground ceases to count as dim.
_SHARE_BESIDE_LAMPS = 0.25
_MAX_CAST = 2.5


class Adjustment(NamedTuple):
    """Gains on pixel values. The defaults change nothing."""

    gain: float = 1
    lift: float = 0
    """How much more gain the deepest shadows get, as a share."""
    red: float = 1
    green: float = 1
    blue: float = 1


def gain_for(stops: float) -> float:
    """The gain on pixel values that so many stops of light make."""
    return float(2 ** (stops / _GAMMA))


def reexposure(before: Rgb8, after: Rgb8) -> tuple[float, float]:
    """The gain and lift that give a sample's darkest third, if dim, nearly the level that it had.

    A plain gain keeps the contrast, so it goes as far as the highlights have room.
    """
    grey, now = before.mean(2) / 255, after / 255
    darkest = grey <= np.quantile(grey, 1 / 3)
    had, shadows = grey[darkest].mean(), now[darkest]
    has = shadows.mean() + 1e-4
    wanted = has + max(_KEPT_SHARE * had - has, 0) * np.interp(had, (_DIM, _LIT), (1, 0))
    room = _MAX_HIGHLIGHT / (np.quantile(now.max(2), 0.9) + 1e-4)
    gain = max(1, min(wanted / has, room, _MAX_GAIN))
    liftable = (shadows.mean(1) * (1 - shadows.max(1)) ** _LIFT_POWER).mean() + 1e-4
    return float(gain), float(np.clip((wanted / gain - has) / liftable, 0, _MAX_LIFT))


def share_beside_lamps(sample: Rgb8) -> float:
    """How much brightening a foggy night can take, since it spreads the glow of any lamps."""
    brightest = np.quantile(sample.max(2), 0.998) / 255
    return float(np.interp(brightest, (0.55, 0.9), (1, _SHARE_BESIDE_LAMPS)))


def gains_for_white(sample: Rgb8) -> list[float]:
    """Gains for red, green and blue that remove a sample's cast and keep its brightness.

    The light's colour is estimated from the edges, whose mean is grey (van de Weijer et al., 2007),
    and from the bright pixels. Unlike the plain mean, these are little misled by a lawn or a sky.
    """
    pixels = sample / 255
    usable = (pixels.max(2) < 0.98)[..., None]  # What is clipped has lost its colour.
    edges = np.abs(np.diff(pixels, axis=1)) * (usable[:, 1:] & usable[:, :-1])
    estimates = [edges.mean((0, 1)) + 1e-4, ((pixels * usable) ** 6).mean((0, 1)) ** (1 / 6) + 1e-3]
    light = np.sqrt(estimates[0] * estimates[1])
    gains: list[float] = (light.mean() / light).clip(1 / _MAX_CAST, _MAX_CAST).tolist()
    return gains


def adjust(picture: Picture, numbers: NDArray[np.float32], result: Format) -> Picture:
    """Apply the numbers of an `Adjustment`, and return a new picture in the format `result`."""
    made = result.empty(*checked_size(picture))
    run = _programs.get(format_of(picture), result)
    run(arrays_of(picture), arrays_of(made), 0, lambda _: numbers)
    return made


def _build(source: Format, result: Format) -> Roots:
    gain, lift, *balance = numbers = compiler.given_parameters(len(Adjustment._fields))
    colours = conversion.read_colours(source)
    # What is clipped to white stays white, or lamps would take the opposite cast.
    is_white = clip((combine("min", colours) - 0.85) / 0.13, 0, 1)
    colours = [lerp(c * by, c, is_white) for c, by in zip(colours, balance, strict=True)]
    brightest = combine("max", colours)
    level = clip(brightest, high=1)
    lifting = lift * power(constant(1) - level, _LIFT_POWER) + 1
    # One gain for all three channels keeps the hue. It rolls off, so that nothing is clipped.
    excess = clip(power(gain, 4) - 1, low=0) * power(level * lifting, 4)
    roll_off = power(power(excess + 1, 0.5), 0.5)
    scale = gain * lifting / (roll_off * clip(brightest, low=1))
    adjusted = [clip(colour * scale, high=1) for colour in colours]
    return Roots(conversion.write_colours(adjusted, result), numbers)


_programs = compiler.Variants(_build, (Path(conversion.__file__).read_bytes(),))
