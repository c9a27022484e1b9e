"""JPEG's blocks and colour blotches as array arithmetic, so that training can add them on a GPU."""

import math

from unmurk.datasets.random_generator import Array, RandomGenerator


def compress(pixels: Array, coarseness: Array, rng: RandomGenerator) -> Array:
    """Quantise photos [N,3,H,W] in 0..1 as JPEG does.

    `coarseness` [N,1,1,1] scales the quantisation steps: 1 is about quality 50, 0.2 quality 90.
    """
    red, green, blue = pixels[:, :1], pixels[:, 1:2], pixels[:, 2:]
    luma = 0.299 * red + 0.587 * green + 0.114 * blue
    chroma = rng.xp.concatenate([(red - luma) / 1.402, (blue - luma) / 1.772], axis=1)
    luma = _quantise(luma, 8, coarseness, rng)
    # The lowest 8×8 frequencies of a 16×16 block are what halving the chroma planes keeps.
    chroma = _quantise(chroma, 16, 2.2 * coarseness, rng)
    red, blue = luma + 1.402 * chroma[:, :1], luma + 1.772 * chroma[:, 1:]
    return rng.xp.concatenate([red, (luma - 0.299 * red - 0.114 * blue) / 0.587, blue], axis=1)


def _quantise(planes: Array, block: int, coarseness: Array, rng: RandomGenerator) -> Array:
    """Round the lowest 8×8 cosine coefficients of each block, and drop the rest."""
    count, channels, height, width = planes.shape
    if extra := -height % block:
        planes = rng.xp.concatenate([planes] + [planes[:, :, -1:]] * extra, axis=2)
    if extra := -width % block:
        planes = rng.xp.concatenate([planes] + [planes[..., -1:]] * extra, axis=3)
    rows, columns = planes.shape[2] // block, planes.shape[3] // block

    frequency, position = rng.ramp(8) * 7, rng.ramp(block)[:, None] * (block - 1)
    basis = rng.xp.cos((position + 0.5) * frequency * (math.pi / block))
    basis = basis / (basis**2).sum(axis=0) ** 0.5
    # A smooth stand-in for the standard table, which runs from about 14 up to 100.
    table = (14 + 1.1 * (frequency[:, None] + frequency) ** 2).clip(0, 100) / 255
    step = coarseness[..., None, None] * table

    blocks = planes.reshape(count, channels, rows, block, columns, block).swapaxes(3, 4)
    spectrum = (blocks @ basis).swapaxes(4, 5) @ basis
    blocks = ((spectrum / step).round() * step @ basis.T).swapaxes(4, 5) @ basis.T
    return blocks.swapaxes(3, 4).reshape(planes.shape)[:, :, :height, :width]
