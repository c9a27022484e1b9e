"""Labelled examples for the condition check, from folders of fine, dark and hazy photos."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from unmurk.datasets.darkness import darken
from unmurk.datasets.depth import estimate_depth
from unmurk.datasets.haze import add_haze
from unmurk.datasets.random_generator import NumpyGenerator
from unmurk.image.operations import resize, shrink
from unmurk.media.photos import read_rgb
from unmurk.restoration.condition import SIDE, sample
from unmurk.restoration.filters import Map
from unmurk.training.condition import lookalikes

Rgb: TypeAlias = NDArray[np.uint8]

EITHER = math.nan  # no loss: people would disagree
# Between these values of `_level`, a photo may be called dark or not.
SURELY_DARK, SURELY_LIT = 0.265, 0.335


class Example(NamedTuple):
    kind: str
    pixels: Rgb
    dark: float
    hazy: float


def fine_examples(paths: Sequence[Path], random: Generator) -> Iterator[Example]:
    """Each photo as it is, darkened, hazed, and worked into lookalikes."""
    rng = NumpyGenerator(int(random.integers(2**31)))
    for photo in map(_read, paths):
        if _level(sample(photo)) < SURELY_DARK:
            continue
        for _ in range(6):
            view = _view(photo, random)
            yield Example("fine", view, 0 if _level(view) > SURELY_DARK else EITHER, 0)

        square = resize(photo, lookalikes.SIDE, lookalikes.SIDE)
        for index in random.choice(len(lookalikes.MAKERS), 2, replace=False):
            maker = lookalikes.MAKERS[index]
            made = _to_bytes(maker(random, square / np.float32(255)))
            yield Example(maker.__name__, sample(made), 0, 0)

        clear = sample(photo).transpose(2, 0, 1)[None] / np.float32(255)
        depth = resize(estimate_depth(square), SIDE, SIDE)[None, None]
        hazed = [add_haze(clear, depth, rng, density=(0.2, 1)) for _ in range(4)]
        for picture in hazed[1:]:
            view = _to_bytes(picture[0].transpose(1, 2, 0))
            yield Example("hazed", view, _darkness_by_level(view), 1)
        # In very little light, haze cannot be told from a camera's raised blacks.
        for source, stops, hazy in ((clear, (1.5, 6), 0), (hazed[0], (1.5, 4), 1)):
            view = _to_bytes(darken(source, rng, stops=stops)[0].transpose(1, 2, 0))
            yield Example("darkened", view, _darkness_by_level(view) or EITHER, hazy)


def dark_examples(paths: Sequence[Path], random: Generator) -> Iterator[Example]:
    for photo in map(_read, paths):
        for _ in range(3):
            view = _view(photo, random)
            yield Example("dark", view, _darkness_by_level(view) or EITHER, 0)


def hazy_examples(paths: Sequence[Path], random: Generator) -> Iterator[Example]:
    """Real haze is scarce, so each photo is seen in many variations."""
    photos = [_read(path) for path in paths]
    for photo in photos:
        for _ in range(48):
            view = _view(photo, random) / np.float32(255)
            other = _view(photos[random.integers(len(photos))], random) / np.float32(255)
            if random.random() < 0.3:
                view += (other - other.mean((0, 1))) * random.uniform(0.2, 0.6)
            if random.random() < 0.4:
                _add_near_things(view, random)
            view *= 1 + 0.03 * random.standard_normal(3)
            grey = view.mean(2, keepdims=True)
            view = (grey + (view - grey) * random.uniform(0.4, 1.3)).clip(0)
            exposure = random.uniform(*((0.15, 0.6) if random.random() < 0.15 else (0.65, 1.08)))
            varied = _to_bytes(view ** random.uniform(0.75, 1.15) * exposure)
            yield Example("hazy", varied, _darkness_by_level(varied), 1)


def _add_near_things(view: Map, random: Generator) -> None:
    """Cars, signs and lamps that are too near for the haze to veil."""
    for _ in range(random.integers(1, 7)):
        top, left = random.integers(SIDE // 4, SIDE - 4), random.integers(SIDE - 4)
        thing = view[top : top + random.integers(3, 16), left : left + random.integers(3, 16)]
        parts = random.random((3, 3, 1)) ** 2 + random.uniform(0, 0.2) * random.normal(
            size=(3, 3, 3)
        )
        thing += (resize(parts, *thing.shape[:2]) - thing) * random.uniform(0.4, 0.9)


def _read(path: Path) -> Rgb:
    return shrink(read_rgb(path), 640)


def _view(photo: Rgb, random: Generator) -> Rgb:
    """The sample of a random, maybe mirrored, part."""
    size = np.array(photo.shape[:2])
    extent = np.ceil(size * random.uniform(0.6, 1.1, 2).clip(max=1)).astype(int)
    top, left = random.integers(size - extent + 1)
    return sample(
        photo[top : top + extent[0], left : left + extent[1]][:, :: random.choice([1, -1])]
    )


def _to_bytes(picture: Map) -> Rgb:
    return np.asarray(np.rint(picture.clip(0, 1) * 255), np.uint8)


def _level(view: Rgb) -> float:
    """Brightness, with credit for a well-lit subject and a debit for having no highlights."""
    grey = view.mean(2) / 255
    subject, highlights = np.quantile(grey, [0.88, 0.99])
    return float(min(0.75 * grey.mean() + 0.25 * subject, 0.3 * grey.mean() + 0.38 * highlights))


def _darkness_by_level(view: Rgb) -> float:
    level = _level(view)
    return 1 if level < SURELY_DARK else 0 if level > SURELY_LIT else EITHER
