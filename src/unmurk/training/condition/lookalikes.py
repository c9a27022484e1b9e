"""Good pictures that resemble haze or darkness: pale, flat or black, and to be left alone.

Each maker takes a random generator and a clear photo, float32 [SIDE,SIDE,3] in 0..1.
"""

import string
from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from unmurk.datasets.depth import estimate_depth
from unmurk.image.operations import resize
from unmurk.restoration.filters import Map

SIDE = 256


def document(random: Generator, photo: Map) -> Map:
    """A page of print, pencil or nothing: exported, scanned, or photographed in uneven light."""
    paper = 1.0 if random.random() < 0.4 else random.uniform(0.6, 1)
    page = np.full_like(photo, paper)
    margin = int(random.integers(5, 50))
    ink = np.full(3, paper * random.uniform(0, 0.65))
    if random.random() < 0.9:
        _write(random, page[margin : random.integers(110, SIDE), margin:-margin], ink)
    if random.random() < 0.3:
        _paste(random, page, photo * paper)
    if paper == 1:
        return page
    page *= _shading(random, 0.07) * _tint(random, 0.04)
    if random.random() < 0.3:
        rim = random.integers(1, 30, 4)
        desk = photo * random.uniform(0.4, 1)
        inside = np.s_[rim[0] : -rim[1], rim[2] : -rim[3]]
        desk[inside] = page[inside]
        page = desk
    return _grain(random, page)


def screenshot(random: Generator, photo: Map) -> Map:
    """Flat panels, text, plots and pictures, in a light or a dark theme."""
    theme = random.choice([1, random.uniform(0.7, 1), random.uniform(0, 0.25)], p=[0.2, 0.3, 0.5])
    screen = np.full_like(photo, theme) * _tint(random, random.choice([0, 0.03, 0.2]))
    ink = np.full(3, random.uniform(0, 0.5) if theme > 0.5 else random.uniform(0.55, 1))
    for _ in range(random.integers(1, 7)):
        panel = _panel(random, screen)
        if random.random() < 0.6:
            panel[:] = (
                random.random(3) if random.random() < 0.15 else theme + random.normal(0, 0.06)
            )
        _write(random, panel, random.random(3) if random.random() < 0.25 else ink)
    if random.random() < 0.2:
        curve = np.c_[np.linspace(20, SIDE - 20, 12), random.uniform(30, SIDE - 30, 12)]
        cv2.polylines(screen, [curve.astype(np.int32)], False, random.random(3).tolist())
    if random.random() < 0.3:
        _paste(random, screen, photo)
    return screen


def white_wall(random: Generator, photo: Map) -> Map:
    """A few things in full contrast before a pale wall or a studio backdrop."""
    wall = random.uniform(0.6, 1.05) * _shading(random, 0.06) * _tint(random, 0.035)
    for _ in range(random.integers(0, 4)):
        _panel(random, wall)[:] *= random.uniform(0.82, 1.08)
    for _ in range(random.integers(1, 4)):
        _paste(random, wall, photo)
    return _grain(random, wall)


def snow(random: Generator, photo: Map) -> Map:
    """Bright, bluish, softly shaded ground, with dark things standing out crisply."""
    drifts = 1 + random.uniform(0.01, 0.05) * _noise(random, 24) + 0.015 * _noise(random, 96)
    blue = 1 + random.uniform(0, 0.09) * np.array([-1, -0.3, 0.6])
    field = random.uniform(0.62, 0.95) * _shading(random, 0.05) * drifts * blue
    grey = photo.mean(2, keepdims=True)
    bare = (grey < np.quantile(grey, random.uniform(0.05, 0.4))) & (_noise(random, 4) > -0.3)
    scene = np.where(bare, photo, field).astype(np.float32)
    _paste(random, scene, photo)
    return _grain(random, scene)


def overcast(random: Generator, photo: Map) -> Map:
    """A drab but clear scene under a large, blank sky."""
    grey = photo.mean(2, keepdims=True)
    scene = (grey + (photo - grey) * random.uniform(0.4, 1)) * random.uniform(0.75, 1)
    horizon = int(random.uniform(0, 0.6) * SIDE)
    scene[horizon:] = resize(scene, SIDE - horizon, SIDE)
    skyline = horizon + random.uniform(3, 25) * np.abs(_noise(random, 16)[0, :, 0])
    is_sky = np.arange(SIDE)[:, None] < skyline
    is_sky |= estimate_depth((scene.clip(0, 1) * 255).astype(np.uint8)) > 0.9
    clouds = _shading(random, 0.04) + random.uniform(0, 0.04) * _noise(random, 12)
    sky = random.uniform(0.65, 1.05) * clouds * _tint(random, 0.025)
    return _grain(random, np.where(is_sky[..., None], sky, scene))


def low_key(random: Generator, photo: Map) -> Map:
    """A well-lit subject before a black backdrop."""
    ramp = np.linspace(-1, 1, SIDE, dtype=np.float32)
    across, down = ((ramp - random.uniform(-0.3, 0.3)) / random.uniform(0.4, 0.8) for _ in "xy")
    inside = 1 - np.hypot(across, down[:, None])[..., None] + 0.15 * _noise(random, 8)
    cover = (inside * random.uniform(8, 40)).clip(0, 1)
    subject = photo * max(1, 0.5 / max(photo[cover[..., 0] > 0].mean(), 0.1))
    backdrop = random.uniform(-0.03, 0.1) * _shading(random, 0.2)
    return _grain(random, backdrop + (subject - backdrop) * cover)


MAKERS: tuple[Callable[[Generator, Map], Map], ...] = (
    document,
    screenshot,
    white_wall,
    snow,
    overcast,
    low_key,
)


def _noise(random: Generator, cells: int) -> Map:
    coarse = random.standard_normal((cells, cells), np.float32)
    return np.asarray(cv2.resize(coarse, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC), np.float32)[
        ..., None
    ]


def _shading(random: Generator, most: float) -> Map:
    return 1 + random.uniform(0, most) * _noise(random, 3)


def _tint(random: Generator, spread: float) -> Map:
    warmth = random.normal() * np.array([1, 0, -1]) + 0.3 * random.normal(size=3)
    return np.asarray(1 + spread * warmth, np.float32)


def _grain(random: Generator, picture: Map) -> Map:
    return picture + random.uniform(0, 0.012) * _noise(random, SIDE)


def _panel(random: Generator, picture: Map, most: int = SIDE) -> Map:
    height, width = random.integers(20, most, 2)
    top, left = random.integers(SIDE - height), random.integers(SIDE - width)
    return picture[top : top + height, left : left + width]


def _paste(random: Generator, picture: Map, photo: Map) -> None:
    panel = _panel(random, picture, SIDE // 2)
    panel[:] = resize(photo, *panel.shape[:2])


def _write(random: Generator, panel: Map, ink: Map) -> None:
    """Lines of text, drawn larger and scaled down so that they are as soft as real ones."""
    zoom = random.uniform(1, 4)
    canvas = np.zeros([int(side * zoom) for side in panel.shape[:2]], np.uint8)
    letters = list(string.ascii_lowercase + " " * 6)
    for baseline in range(12, len(canvas), int(random.integers(14, 36))):
        line = "".join(random.choice(letters, random.integers(1, 140)))
        cv2.putText(canvas, line, (2, baseline), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255,))
    cover = resize(canvas, *panel.shape[:2])[..., None] / np.float32(255)
    panel += cover * (ink - panel)
