"""Local tone mapping: a transmission decided on a thumbnail, and applied along the photo's edges.

A guided filter (He, Sun and Tang, 2010) splits the photo's log level into lighting and texture. The
transmission follows the lighting alone, so texture keeps its contrast and edges get no halo. All
three channels are divided by the same transmission, so no hue can change.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

THUMBNAIL = 256
METERED_SIDE = 64  # The exposure is decided on a copy this small.
GUIDE_GRID, LOCAL_GRID = 32, 16
STATISTICS, HIDDEN, LOCAL_WIDTH = 16, 22, 8
# The tone curve is piecewise linear in log level, and bends at these.
KNOTS = (-4.2, -3.2, -2.3, -1.5, -0.75)
# Exposure, slopes, black point, saturation, texture, and the local net's biases.
CURVE_PARTS = (1, len(KNOTS) + 1, 1, 1, 1, LOCAL_WIDTH)
FLARE = 0.006  # Added to a level before its log, so that noise in the blacks counts for little.
EDGE_VARIANCE = 0.06  # In log level: a window that varies more than this holds an edge.
MAX_SLOPE = 0.75  # With the local term's, it stays below 1, so tones keep their order.
MAX_LOG_GAIN = 4.0  # A gain of 55 already turns three 8-bit levels into a light grey.
# Beside lamps: the level that the darkest region may reach, and the most gain at two levels.
MAX_NIGHT_BLACK = 0.2
MAX_NIGHT_GAINS = ((0.3, 3.6), (0.05, 10.0))
MAX_VEIL = 0.18  # The level that the darkest region of any photo may reach.
BLACK_POINTS = (-0.04, 0.12)  # The range of what is taken off all levels; below 0, it is added.


class Toned(NamedTuple):
    image: Tensor
    transmission: Tensor
    log_gain: Tensor
    """Of the shadows at each place, before highlights are rolled off."""


def average(planes: Tensor) -> Tensor:
    return planes.mean((2, 3), keepdim=True)


def peak(image: Tensor) -> Tensor:
    """Each pixel's greatest channel."""
    return image.amax(1, keepdim=True)


def resize(maps: Tensor, size: Sequence[int]) -> Tensor:
    return functional.interpolate(maps, size=size, mode="bilinear")


def make_thumbnail(image: Tensor) -> Tensor:
    """A square copy of fixed size, so that decisions do not depend on the resolution."""
    quarter = functional.avg_pool2d(functional.avg_pool2d(image, 2), 2)
    return resize(quarter, (THUMBNAIL, THUMBNAIL))


def _shrink(maps: Tensor, side: int) -> Tensor:
    factor = int(maps.shape[2]) // side
    return functional.avg_pool2d(maps, factor) if factor > 1 else maps


def _blur(maps: Tensor) -> Tensor:
    return functional.avg_pool2d(maps, 3, 1, 1, count_include_pad=False)


def _log_level(image: Tensor) -> Tensor:
    return torch.log(peak(image) + FLARE)


def measure_tones(thumbnail: Tensor) -> Tensor:
    """Statistics [N,16,1,1] of a photo's tones, each of about unit size."""
    small = _shrink(thumbnail, METERED_SIDE)
    level, logs = peak(small), _log_level(small)
    cells = _shrink(logs, LOCAL_GRID)
    levels = [
        torch.log(average(level) + FLARE),
        average(logs),
        torch.log(average(level * level) + FLARE**2) / 2,
        cells.amax((2, 3), keepdim=True),
        cells.amin((2, 3), keepdim=True) + 1,
    ]
    # A soft cumulative histogram on a log scale.
    shares = [average((logs - edge).clamp(0, 1)) for edge in (-4.8, -3.8, -2.9, -2.1, -1.4)]
    shares.append(average(((level - 0.55) * 4).clamp(0, 1)).add(1e-4).sqrt())
    shares.append(average(small.mean(1, keepdim=True) / (level + FLARE)))
    # Lamplight is warm, and lamps are clipped: both tell a night from an underexposed day.
    shares.append(0.5 + average(small[:, :1] - small[:, 2:]) / (average(level) + FLARE))
    shares.append(average(((level - 0.9) * 10).clamp_min(0)).add(1e-5).sqrt().sqrt())
    texture = (_shrink(logs * logs, LOCAL_GRID) - cells * cells).clamp_min(0).add(1e-3).sqrt()
    shares += [average(texture), average((1 - 8 * texture).clamp_min(0))]
    return torch.cat([torch.cat(levels, 1) + 2, torch.cat(shares, 1) * 4 - 2], 1)


def _lighting_coefficients(logs: Tensor, texture: Tensor) -> tuple[Tensor, Tensor]:
    """Slope and offset that turn a pixel's log level into that of its lighting."""
    mean, square = _blur(_shrink(torch.cat([logs, logs * logs], 1), GUIDE_GRID)).split(1, 1)
    variance = (square - mean * mean).clamp_min(0)
    smoothing = EDGE_VARIANCE / (variance + EDGE_VARIANCE)
    share, offset = (_blur(torch.cat([smoothing, smoothing * mean], 1)) * texture).split(1, 1)
    return 1 - share, offset


def _curve(logs: Tensor, slopes: Tensor) -> Tensor:
    """The log transmission at each log level, less that at white."""
    bends = slopes[:, :-1] - slopes[:, 1:]
    curve = slopes[:, -1:] * logs
    for bend, knot in zip(bends.split(1, 1), KNOTS, strict=True):
        curve = curve + bend * (logs - knot).clamp_max(0)
    return curve


def _divide(image: Tensor, log_transmission: Tensor, saturation: Tensor) -> tuple[Tensor, Tensor]:
    """The radiance J = I / t, and t. Saturation changes as far as a pixel is brightened.

    Only a pixel's greatest and least channels are divided. The third keeps its place between them,
    and so the pixel keeps its hue.
    """
    fourth = torch.exp(4 * log_transmission)

    def transmission_at(level: Tensor) -> Tensor:
        """t⁴ = t₀⁴·(1 − I⁴) + I⁴, so that t ≥ I: highlights roll off, and none is clipped."""
        square = level * level
        return (fourth + (1 - fourth) * (square * square)).sqrt().sqrt()

    high, low = peak(image), image.amin(1, keepdim=True)
    transmission = transmission_at(high)
    top = high / transmission
    stretch = (top - low / transmission_at(low) + 1e-4) / (high - low + 1e-4)
    stretch = stretch * (1 + saturation * (1 - transmission * transmission).clamp_min(0))
    return top + (image - high) * stretch, transmission


def _darkest(thumbnail: Tensor) -> Tensor:
    """The log level of the darkest region."""
    return _log_level(_shrink(thumbnail, GUIDE_GRID)).amin((2, 3), keepdim=True)


def _least_black_point(white: Tensor, slopes: Tensor, thumbnail: Tensor) -> Tensor:
    """What to take off all levels, so that a camera's raised blacks do not lift to a milky veil."""
    darkest = _darkest(thumbnail)
    lifted = (darkest.exp() - FLARE) * torch.exp(-white - _curve(darkest, slopes))
    return ((lifted - MAX_VEIL) / (1 - MAX_VEIL)).clamp(*BLACK_POINTS)


def _held_back_beside_lamps(
    white: Tensor, slopes: Tensor, black: Tensor, thumbnail: Tensor
) -> tuple[Tensor, Tensor]:
    """Where something is lit, limit the gain and lift no black, whatever the meter asked for.

    A night that is mostly black would otherwise have its lights blown out, or its sky turned grey.
    """
    level = peak(_shrink(thumbnail, 2 * METERED_SIDE))
    is_lit = ((level.amax((2, 3), keepdim=True) - 0.7) / 0.2).clamp(0, 1)
    black = black - is_lit * black.clamp_max(0)
    darkest = _darkest(thumbnail)
    least = darkest - torch.log(MAX_NIGHT_BLACK + black) - _curve(darkest, slopes)
    least = least.clamp_max(0)
    for at, gain in MAX_NIGHT_GAINS:
        least = torch.maximum(least, -math.log(gain) - _curve(black * 0 + math.log(at), slopes))
    return white + is_lit * (least - white).clamp_min(0), black


class ToneMapper(nn.Module):
    """`decide` turns a photo's statistics into a curve, and calling the module applies one."""

    def __init__(self) -> None:
        super().__init__()
        head = nn.Conv2d(HIDDEN, sum(CURVE_PARTS), 1)
        head.weight.data *= 0.1
        self.meter = nn.Sequential(
            nn.Conv2d(STATISTICS, HIDDEN, 1),
            nn.SiLU(),
            nn.Conv2d(HIDDEN, HIDDEN, 1),
            nn.SiLU(),
            head,
        )
        self.local_features = nn.Conv2d(3, LOCAL_WIDTH, 1)
        self.local_head = nn.Conv2d(LOCAL_WIDTH, 1, 1)
        self.local_head.weight.data *= 0.1

    def decide(self, thumbnail: Tensor, jitter: Tensor | None = None) -> Tensor:
        """A curve's parameters [N,K,1,1]. `jitter` regularises the meter in training."""
        statistics = measure_tones(thumbnail)
        seen = statistics if jitter is None else statistics + jitter
        goal, slopes, black, saturation, texture, biases = self.meter(seen).split(CURVE_PARTS, 1)
        slopes = MAX_SLOPE * (slopes + 0.4).tanh()
        black, saturation = 0.15 * black.tanh(), 0.5 * saturation.tanh()

        # The meter names a mean level, and a few trials on a tiny copy find the gain for it.
        goal = 0.6 * torch.sigmoid(goal + 1)
        small = _shrink(thumbnail, GUIDE_GRID)
        curve = _curve(_log_level(small), slopes)
        mean = statistics[:, :1] - 2
        white = mean - goal.log() - _curve(mean, slopes)
        for _ in range(2):
            reached = average(_divide(small, white + curve, saturation)[0].mean(1, keepdim=True))
            shortfall = (reached.clamp_min(0) + 1e-3) * (1 + black) / (goal + black).clamp_min(0.02)
            white = white + (1.25 * shortfall.log()).clamp(-0.6, 0.6)
        if not self.training:
            white, black = _held_back_beside_lamps(white, slopes, black, thumbnail)
            black = torch.maximum(black, _least_black_point(white, slopes, thumbnail))
        return torch.cat([white, slopes, black, saturation, texture.sigmoid(), biases], 1)

    def forward(self, image: Tensor, thumbnail: Tensor, curve: Tensor, amount: Tensor) -> Toned:
        """`image` has even sides. An `amount` [N,1,1,1] of 0 changes nothing."""
        white, slopes, black, saturation, texture, biases = curve.split(CURVE_PARTS, 1)
        logs = _log_level(thumbnail)
        maps = torch.cat([*_lighting_coefficients(logs, texture), self._local(logs, biases)], 1)
        # In two steps, since the engine is faster where nothing is resampled at full size.
        maps = resize(maps, [side // 2 for side in image.shape[2:]])
        maps = functional.interpolate(maps, scale_factor=2, mode="bilinear")
        slope, offset, local = maps.split(1, 1)

        lighting = slope * _log_level(image) + offset
        # The local term vanishes towards white, where a sky would show it as a halo.
        log_transmission = white + _curve(lighting, slopes) + local * lighting.clamp(-2.5, 0)
        log_transmission = (log_transmission * amount).clamp_min(-MAX_LOG_GAIN)
        radiance, transmission = _divide(image, log_transmission, saturation)
        black = black * amount
        return Toned(radiance * (1 + black) - black, transmission, -log_transmission)

    def _local(self, logs: Tensor, biases: Tensor) -> Tensor:
        """How much more or less light each region gets than the curve gives it."""
        mean, square = _shrink(torch.cat([logs, logs * logs], 1), LOCAL_GRID).split(1, 1)
        spread = (square - mean * mean).clamp_min(0).add(1e-3).sqrt()
        cues = torch.cat([mean + 2, _blur(mean) + 2, 3 * spread - 1], 1)
        local = self.local_head(functional.silu(self.local_features(cues) + biases))
        return resize(_blur(0.24 * local.tanh()), (GUIDE_GRID, GUIDE_GRID))
