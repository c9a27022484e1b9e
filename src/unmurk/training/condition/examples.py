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
# And between these values of `_shadow`, it may be called backlit or not.
SURELY_SHADOWED, SURELY_OPEN = 0.34, 0.315


class Example(NamedTuple):
    kind: str
    pixels: Rgb
    dark: float
    hazy: float
    backlit: float


def fine_examples(paths: Sequence[Path], random: Generator) -> Iterator[Example]:
    """Each photo as it is, darkened, shadowed, hazed, and worked into a lookalike."""
    rng = NumpyGenerator(int(random.integers(2**31)))
    for photo in map(read_rgb, paths):
        if _level(sample(photo)) < SURELY_DARK:
            continue
        for _ in range(3):
            view = _view(photo, random)
            yield Example(
                "fine", view, 0 if _level(view) > SURELY_DARK else EITHER, 0, _backlit(view)
            )

        # A close view is often smooth and pale, as a wall or a sky is.
        yield _by_level("close", _view(photo, random, 0.25, 0.5), hazy=0)

        square = resize(photo, lookalikes.SIDE, lookalikes.SIDE)
        maker = lookalikes.MAKERS[random.integers(len(lookalikes.MAKERS))]
        made = _to_bytes(maker(random, square / np.float32(255)))
        yield Example(maker.__name__, sample(made), 0, 0, 0)

        clear = sample(photo).transpose(2, 0, 1)[None] / np.float32(255)
        depth = resize(estimate_depth(square), SIDE, SIDE)[None, None]
        hazed = add_haze(clear.repeat(3, 0), depth.repeat(3, 0), rng, density=(0.2, 1))
        for picture in hazed[1:]:
            yield _by_level("hazed", _to_bytes(picture.transpose(1, 2, 0)), hazy=1)
        # In very little light, haze cannot be told from a camera's raised blacks.
        for source, stops, hazy in ((clear, (1.5, 6), 0), (hazed[:1], (1, 3), 1)):
            view = _to_bytes(darken(source, rng, stops=stops)[0].transpose(1, 2, 0))
            yield _by_level("darkened", view, hazy=hazy)
        yield _by_level("shadowed", _shadowed(_view(photo, random), random), hazy=0)


def dark_examples(paths: Sequence[Path], random: Generator) -> Iterator[Example]:
    """Views of photos that have no haze, labelled by how bright they are."""
    for photo in map(read_rgb, paths):
        for _ in range(4):
            view = _view(photo, random)
            yield _by_level("dark", view, hazy=0)
            yield _by_level("dimmed", _to_bytes(view * random.uniform(0.2, 0.7) / 255), hazy=0)


def hazy_examples(paths: Sequence[Path], random: Generator) -> Iterator[Example]:
    """Real haze is scarce, so each photo is seen in many variations."""
    photos = [shrink(read_rgb(path), 640) for path in paths]
    for photo in photos:
        for _ in range(56):
            view = _view(photo, random) / np.float32(255)
            other = _view(photos[random.integers(len(photos))], random) / np.float32(255)
            if random.random() < 0.3:
                view += (other - other.mean((0, 1))) * random.uniform(0.2, 0.6)
            if random.random() < 0.55:
                _add_near_things(view, random)
            if random.random() < 0.4:
                _clear_foreground(view, random)
            view *= 1 + random.uniform(0, 0.08) * random.standard_normal(3)
            grey = view.mean(2, keepdims=True)
            view = (grey + (view - grey) * random.uniform(0.4, 1.3)).clip(0)
            exposure = random.uniform(*((0.15, 0.6) if random.random() < 0.15 else (0.65, 1.08)))
            varied = _to_bytes(view ** random.uniform(0.75, 1.15) * exposure)
            yield _by_level("hazy", varied, hazy=1)


def _add_near_things(view: Map, random: Generator) -> None:
    """Cars, signs and lamps that are too near for the haze to veil."""
    for _ in range(random.integers(1, 7)):
        top, left = random.integers(SIDE - 4), random.integers(SIDE - 4)
        thing = view[top : top + random.integers(3, 20), left : left + random.integers(3, 20)]
        parts = random.random((3, 3, 1)) ** 2 + random.uniform(0, 0.2) * random.normal(
            size=(3, 3, 3)
        )
        thing += (resize(parts, *thing.shape[:2]) - thing) * random.uniform(0.5, 1)


def _clear_foreground(view: Map, random: Generator) -> None:
    """Thin fog shows only in the distance: the ground gets back its blacks and its contrast."""
    nearness = np.linspace(-random.uniform(0.5, 2), 1, SIDE).clip(0)[:, None, None]
    veil = np.quantile(view[SIDE // 2 :], 0.02) * random.uniform(0.4, 0.95)
    view += nearness * ((view - veil) * random.uniform(1, 1.6) - view)


def _shadowed(view: Rgb, random: Generator) -> Rgb:
    """The photo with its shadows deepened, or with lamps left in a night."""
    picture = view / np.float32(255)
    level = picture.max(2, keepdims=True)
    return _to_bytes(
        picture * (level + 0.02) ** random.uniform(0.3, 2.5) * random.uniform(0.8, 1.2)
    )


def _view(photo: Rgb, random: Generator, least: float = 0.6, most: float = 1.1) -> Rgb:
    """The sample of a random, maybe mirrored, part, with sides in this range of shares."""
    size = np.array(photo.shape[:2])
    extent = np.ceil(size * random.uniform(least, most, 2).clip(max=1)).astype(int)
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


def _shadow(view: Rgb) -> float:
    """The share that lies in deep shadow, with a debit for being dim all over."""
    level = view.max(2) / 255
    return float(((0.25 - level) / 0.15).clip(0, 1).mean() + 0.5 * (0.45 - level.mean()))


def _backlit(view: Rgb) -> float:
    shadow = _shadow(view)
    return 1 if shadow > SURELY_SHADOWED else 0 if shadow < SURELY_OPEN else EITHER


def _by_level(kind: str, view: Rgb, *, hazy: float) -> Example:
    level = _level(view)
    dark = 1 if level < SURELY_DARK else 0 if level > SURELY_LIT else EITHER
    return Example(kind, view, dark, hazy, _backlit(view))
